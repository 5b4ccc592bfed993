"""Every tuned number of the scheduler. `benchmarks/constants.py` measures each against others."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """How a search decides. Users never see these; the benchmarks and tests vary them."""

    # The rules to leave out, by name.
    without: tuple[str, ...] = ()

    # ---- The budget
    # With no cap, grids of up to this many arms are tried in full.
    max_listed: int = 10_000
    # Any other space then gets this many fits, or the folds of so many arms if that is more.
    default_fits: int = 200
    default_arms: int = 10
    # After this many failed arms and no finished one, the fault is in the data, not in the arms.
    max_failures: int = 50
    # A fit on another fold, or on a busier machine, may take this much longer than the last.
    slack: float = 1.15
    # Under a deadline, each estimator as configured is tried by this share of the time.
    defaults_by: float = 0.25
    # Replacing a worker takes about this long, so ending a fit any sooner saves nothing.
    restart_seconds: float = 1.0
    # Proposing and dispatching a pull take this long, which is more than the quickest fits do.
    overhead_seconds: float = 0.003
    # With no deadline, a search decides without its latest results, so that this share of its fits
    # can run at once, and at least this many. A longer lag costs extra fits.
    window_share: float = 0.04
    least_window: int = 4
    # Under a cap on arms alone, they are proposed in this many waves. More would learn more from
    # each other, but on many workers would take longer than scikit-learn's searches.
    waves: int = 3

    # ---- The belief about folds
    # Each fold is measured on this many good arms: enough for a variance, few enough to be alike.
    witnesses: int = 15
    # Until arms have been compared, their luck is taken as this share of the spread between folds.
    guessed_luck: float = 0.5
    # The folds are measured again when their scores have grown by this factor.
    refit_growth: float = 1.06

    # ---- The race
    # An arm is a contender while it has this chance to beat the leader by half its standard error.
    chance: float = 0.02
    # An arm has lost a fold to the leader only if it is behind by this share of its own spread.
    clear_loss: float = 0.25
    # A search cannot settle until each fold has been played by this many different arms.
    least_witnesses: int = 3
    # A training loop is first judged after this share of its steps, and then at each doubling.
    # Earlier looks favour fast starters, and later ones leave too few steps for other arms.
    first_look: float = 1 / 12

    # ---- The choices of family, and of old or new
    # Tuning one parameter of a family may gain about this share of the gap between families.
    room: float = 0.1
    # A forecast of gain that rests on one pull is off by about this much, in natural logarithms.
    doubt: float = 0.5
    # A new arm is expected to gain this share of the noise between folds.
    novelty: float = 0.08

    # ---- Proposals
    # With no start known, this many arms are first spread over this share of each range.
    spread_arms: int = 2
    spread_width: float = 0.8
    # A run's first look is cheap, so training loops spread more.
    spread_runs: int = 6
    # Candidates for each proposal, and the arms that the surrogate sees. Both bound its time.
    candidates: int = 128
    modelled: int = 50
    # Where a fit takes this long, a proposal is thorough: the surrogate sees twice the arms and is
    # tuned every time, and the best candidates are refined this often.
    dear_seconds: float = 0.1
    refinements: int = 3
    # How many starts are tried at once, and how many of the best arms candidates step away from.
    parents: int = 3
    # A step's length lies between these shares of a range, on a log scale.
    shortest_step: float = 0.008
    longest_step: float = 0.4
    # Good arms lie near a known start. The logarithm of a candidate's worth falls by this much for
    # each squared range between them, divided by the number of arms tried.
    trust: float = 15
    # Gain is divided by cost to this power. The power is doubled for an unknown estimator, whose
    # cheap arms show the lie of the land, and halved without a clock, when cost is only a guess.
    thrift: float = 0.5
    # The first arms are best compared on one fold. Later ones begin on each fold in turn, or the
    # proposals would be tuned to that one.
    rotate_after: float = 8

    # ---- The surrogate, on the unit cube and for standardised scores
    # Gaps to the best score beyond this quantile are put on a log scale, so that one disaster does
    # not flatten the rest. Among steps most scores are early ones, and the median serves.
    squeeze: float = 0.8
    # The medians of standard log-normal priors. A few dozen noisy scores say little, so these do
    # much of the work. A length is multiplied by the root of the number of parameters.
    length: float = 0.38
    noise: float = 0.02
    step_noise: float = 0.1
    # The size of the quadratic trend, which finds ridges such as that of rate against rounds.
    trend: float = 0.3
    # An arm far from all others is expected to score this much below their mean.
    pessimism: float = 0.5
    # A new arm's forecast is lowered by this much for each parameter at an end of its range. Early
    # scores leave the ends more unsure, so training loops need more.
    edge_penalty: float = 0.03
    step_edge_penalty: float = 0.1
    # The share of an arm's luck with a fold that its close neighbours have too.
    shared_luck: float = 0.6

    # ---- Growth
    # The sizes that one pull scores differ by this factor: the peak is flat, and scoring costs.
    level_ratio: float = 1.55
    # An arm that still gains gets this many times its rounds. So does every pull where rounds are
    # free, as they are where only fits are counted, or with `long_fits`.
    headroom: float = 2
    long_fits: bool = False
    # A fit could gain about this many times its latest stage's gain.
    catch_up: float = 4
    # A stage that gains less than this share of the first score is a plateau.
    plateau: float = 2e-4
    # No open-ended fit is judged before this many rounds, since some start slowly.
    least_rounds: int = 30
    # Even a quadratic model is quick on this many rows, so large data is first sampled down to it.
    sample_rows: float = 2500
    # On many rows, a booster's settings are first compared at this rate, where a fit is short.
    # Such drafts get this share of the budget, and none of them more than this share of theirs.
    draft_rate: float = 0.25
    draft_share: float = 0.4
    # At a low rate, the score peaks at about this many times the product of rate and rounds.
    later_peak: float = 1.3
