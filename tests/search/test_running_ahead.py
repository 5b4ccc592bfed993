"""What a user sees of the fits that idle workers run ahead."""

import time
from contextlib import nullcontext

import joblib
import pytest

from tests.search.fakes import Log, Scripted, X, ids, pulls, qualities, search, y


class Picky(Scripted):
    """Raises on each fit that is not among the `cues`."""

    def fit(self, X, y=None):
        self.cue_ = None
        self.log.append(fit := (self.quality, tuple(ids(X))))
        if self.cues is not None and fit not in self.cues:
            raise ZeroDivisionError("never asked for")
        time.sleep(0.002)
        return self


def run(n_jobs, allowed=None, **options):
    model = Picky(noise=0.1, cues=allowed, log=(log := Log()))
    with joblib.parallel_config("threading"):
        return search(model, qualities(12), n_jobs=n_jobs, refit=False, **options).fit(X, y), log


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("error_score", ["raise", 0])
def test_a_failure_that_was_never_asked_for_shows_only_in_the_count(error_score):
    alone, asked = run(1)
    many, log = run(32, set(asked), error_score=error_score)
    assert pulls(many) == pulls(alone)
    assert len(log) > many.n_fits_ == alone.n_fits_


@pytest.mark.parametrize("error_score", ["raise", 0])
def test_a_failure_that_was_run_ahead_counts_once_it_is_asked_for(error_score):
    allowed, outcomes = set(run(1)[1][:-1]), []
    for n_jobs in (1, 32):
        expected = pytest.warns(match="arms failed") if error_score == 0 else nullcontext()
        try:
            with expected:
                outcomes.append(pulls(run(n_jobs, allowed, error_score=error_score)[0]))
        except ZeroDivisionError:
            outcomes.append("raised")
    assert outcomes[0] == outcomes[1]
    assert (outcomes[0] == "raised") == (error_score == "raise")


def test_an_unseeded_search_uses_every_fit():
    fitted, log = run(32, random_state=None)
    assert fitted.n_fits_ == len(log) == len(fitted.history_)
    assert "ahead" in {row["reason"] for row in fitted.history_}
