"""Every tuned number of the scheduler, so that an ablation can set any of them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """How a search decides. Users never see these; the benchmarks and tests vary them."""

    # The planner's rules to leave out, by name.
    without: tuple[str, ...] = ()

    # ---- The budget
    # With no cap, grids of up to this many arms are tried in full, and other spaces get this many
    # fits. The manual states both.
    max_listed: int = 10_000
    default_fits: int = 200
    # After this many failed arms and no finished one, the fault is in the data, not in the arms.
    max_failures: int = 50
    # A fit on another fold, or on a busier machine, may take this much longer than the last.
    slack: float = 1.15
    # Replacing a worker takes about this long, so ending a fit any sooner saves nothing.
    restart_seconds: float = 1.0
    # With no deadline, a search decides without its latest results, so that this share of its fits
    # can run at once, and at least this many. A longer lag costs extra fits.
    window_share: float = 0.04
    least_window: int = 4
    # Under a cap on arms alone, this share of them may be proposed at once. Fewer would learn more
    # from each other, but on many workers would take longer than scikit-learn's searches.
    wave_share: float = 1 / 3

    # ---- The race over folds
    # An arm is a contender while it has this chance to beat the leader by a margin. The margin is
    # this share of the noise or of the leader's standard error, whichever is less.
    chance: float = 0.02
    margin: float = 0.5
    # An arm has lost a fold to the leader only if it is behind by this share of its own spread.
    clear_loss: float = 0.25
    # A search cannot settle until each fold has been played by this many different arms.
    least_witnesses: int = 3

    # ---- The choices of family, and of old or new
    # Tuning one parameter of a family may gain about this share of the gap between families.
    room: float = 0.05
    # A forecast of gain that rests on one pull is off by about this much, in natural logarithms.
    doubt: float = 0.5
    # A new arm is expected to gain this share of the noise. The surrogate's own forecast, tried in
    # its place, was no better.
    novelty: float = 0.15

    # ---- Proposals
    # Candidates for each proposal, and how many of the best and latest arms the surrogate sees.
    # Both bound the time that a proposal takes.
    candidates: int = 128
    modelled: int = 50
    # How many starts are tried at once, and how many of the best arms candidates step away from.
    parents: int = 3
    # A step moves about this many parameters, each by about this share of its range.
    moved: float = 4.5
    step: float = 0.22
    # On few rows, an arm that wins far from a known start owes more to luck than one near it. So
    # there the steps, and the surrogate's hopes for distant arms, shrink by this factor.
    caution: float = 0.65
    # With no known start, this many arms a parameter are first spread over the region.
    spread_out: float = 1.2
    # Gain is divided by cost to this power. The power is doubled for an unknown estimator, whose
    # cheap arms show the lie of the land, and halved without a clock, when cost is only a guess.
    thrift: float = 0.5
    # Scores beyond this quantile of the gaps to the best are squeezed, so that one disaster does
    # not flatten the rest. A lower one makes the best arm a spike, around which proposals creep.
    squeeze: float = 0.8
    # The first arms are best compared on one fold. Later ones begin on each fold in turn, or the
    # proposals would be tuned to that one.
    rotate_after: float = 8

    # ---- The surrogate, on the unit cube and for standardised scores
    # Log-normal priors. A few dozen noisy scores say little, so these do much of the work.
    length_per_root_dimension: float = 0.27
    nugget: float = 0.01
    prior_width: float = 0.7
    # The weight of a quadratic trend, which finds ridges such as that of rate against rounds.
    trend: float = 0.3
    # The share of an arm's luck with a fold that its close neighbours have too.
    shared_luck: float = 0.6
    # The length scales are fitted again whenever the arms have grown by this factor.
    retune_growth: float = 1.6

    # ---- Fidelity
    # The rounds scored in one pull differ by this factor: the peak is flat, and scoring costs.
    level_ratio: float = 1.55
    # An arm climbs to this many times its rounds if they are expected to gain this many spreads.
    climb: float = 2.5
    least_gain: float = 0.5
    # Rounds are free where only fits are counted, or with `long_fits`. A pull then gets this many
    # times the rounds that it should need, which saves a climb. A start's rate is this much lower.
    long_fits: bool = False
    headroom: float = 2.4
    start_slowdown: float = 2
    # Even a quadratic model is quick on this many rows, so large data is first sampled down to it.
    sample_rows: float = 2500
    # On many rows, a booster's settings are first compared at this rate, where a fit is short.
    # Such drafts get this share of the budget, and each of them about this share of theirs.
    draft_rate: float = 0.25
    draft_share: float = 0.4
    draft_fit_share: float = 0.2
    # The best is then fitted at a rate up to this many times lower, beyond which little is gained.
    # There, its score peaks at about this many times the product of rate and rounds.
    slowdown: float = 8
    later_peak: float = 1.3
