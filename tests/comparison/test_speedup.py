"""The speed-up, on curves small enough to work out by hand."""

import math

import numpy as np

from banditune.comparison.speedup import Progress, speedup, speedup_interval

PEER = Progress.of([[(2, 0.5), (8, 0.7)], [(3, 0.6), (4, 0.1), (6, 0.9)]])


def test_progress_holds_the_best_so_far():
    np.testing.assert_array_equal(PEER.at(2.5), [0.5, -math.inf])
    np.testing.assert_array_equal(PEER.at(5), [0.5, 0.6])
    np.testing.assert_array_equal(PEER.at(100), [0.7, 0.9])


def test_it_is_the_mean_that_must_reach_the_peers_final_mean():
    ours = Progress.of([[(1, 1.0)], [(1, 0.5), (2, 0.6)]])
    assert speedup(ours, PEER) == 8 / 2
    assert speedup(ours, PEER, budget=10) == 10 / 2


def test_a_strategy_is_as_fast_as_itself():
    assert speedup(PEER, PEER) == 1
    assert speedup_interval(PEER, PEER) == (1, 1)


def test_not_reached_is_zero():
    assert speedup(Progress.of([[(1, 0.7)], [(1, 0.8)]]), PEER) == 0
    assert speedup(Progress.of([[(1, 5.0)], []]), PEER) == 0


def test_a_peer_with_no_score_gives_no_speedup():
    empty = Progress.of([[(1, 0.5)], []])
    assert math.isnan(speedup(PEER, empty))
    assert np.isnan(speedup_interval(PEER, empty)).all()


def test_the_interval_spans_the_repeats():
    ours = Progress.of([[(1, 0.7)], [(3, 0.9)]])
    assert speedup_interval(ours, PEER) == (6 / 3, 8 / 1)
