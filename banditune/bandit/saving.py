"""A bandit as JSON. The tables below define the format: to change one, raise `VERSION`.

Loading builds a new bandit from the saved settings, which checks them, and then fills in its
state. Each saved value must have the shape and kind of the one that it replaces.
"""

import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from banditune import beliefs, policies
from banditune.bandit.strata import SOURCES
from banditune.beliefs.checks import check_count
from banditune.beliefs.record import RecordChance

# A pickled bandit carries the same version.
FORMAT, VERSION = "banditune.Bandit", 2

# The attributes that hold state. They are saved without their leading underscore.
TALLIES = ("_costs", "_failures", "_streaks", "_retired", "_fractional")
BANDIT = (*TALLIES, "_has_unasked", "_belief_is_default", "_n_added")
LEARNER = (
    *("step", "n_rewards", "count", "pending", "seen", "average", "scatter"),
    *("_total_mean", "_total_scatter", "_residual", "_dof", "_low", "_high"),
)
BELIEFS: dict[type, tuple[str, ...]] = {
    beliefs.RunningMean: ("estimate",),
    beliefs.MovingAverage: ("estimate", "_last_seen"),
    beliefs.BetaBernoulli: ("estimate", "_wins", "_losses"),
    beliefs.Gaussian: ("estimate",),
    beliefs.Discrete: ("estimate", "_evidence", "_chances"),
    beliefs.Linear: ("_weights", "_root", "_context_sum", "_errors"),
    RecordChance: (
        *("estimate", "_tops", "_threshold", "_excess", "_above"),
        *("_spent", "_priced", "_log_hits", "_log_price"),
    ),
}
POLICIES: dict[type, tuple[str, ...]] = {
    **{type(policies.as_policy(name)): () for name in policies.NAMES},
    policies.Softmax: ("_preferences", "_mean_reward", "_n_rewards"),
}
# JSON has no infinity, so the one kind that state can hold is saved as this string.
MINUS_INFINITY = "-Infinity"
GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


def dump(state: dict[str, Any]) -> str:
    """Return a bandit's state, as its `__getstate__` gives it."""
    arms, policy, belief = state["arms"], state["policy"], state["belief"]
    shape, generator = state["_context_shape"], state["_rng"].bit_generator
    for kind, part, known in [
        ("policy", policy, type(policy) in POLICIES),
        ("belief", belief, type(belief) in BELIEFS),
        ("random generator", generator, type(generator).__name__ in GENERATORS),
    ]:
        if not known:
            raise TypeError(
                f"The {kind} {type(part).__name__} cannot be saved as JSON, which holds no code "
                "and no fitted model. Save this bandit with pickle."
            )
    saved = {
        "format": FORMAT,
        "version": VERSION,
        "arms": _saved_name(arms),
        "objective": state["objective"],
        "max_failures": _plain(state["max_failures"]),
        "n_features": shape and shape[0],
        "features": _saved_name(state["_features"]),
        "policy": _described(policy, {}, POLICIES[type(policy)]),
        "belief": _described(belief, belief.arm_settings(arms), _learned(belief, shape)),
        "state": {name.lstrip("_"): _plain(state[name]) for name in BANDIT},
        "chosen_from": _plain(state["_chosen_from"]),
        "block": _plain(state["_block"]),
        "in_flight": _plain(state["_in_flight"]),
        "strata": {source: _plain(strata) for source, strata in state["_strata"].items()},
        # The generator's integers are written as strings, since other programs round large ones.
        "random": json.loads(json.dumps(generator.state, default=_plain), parse_int=str),
    }
    return json.dumps(saved, allow_nan=False)


def load(kind: type, text: str | bytes) -> Any:
    """Return the bandit, of this class, that `dump` saved."""
    if not isinstance(text, str | bytes | bytearray):
        raise TypeError(
            f"from_json takes the text that to_json returned, got {type(text).__name__}. Read a "
            "file with path.read_text()."
        )
    try:
        saved = json.loads(text.lstrip("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The text is not valid JSON, or is cut short: {error}") from None
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise ValueError("This JSON is not a saved bandit. Pass the text that to_json returned.")
    if (version := saved.get("version")) not in range(1, VERSION + 1):
        raise ValueError(
            f"This bandit was saved in format version {version!r}, and this banditune reads "
            f"versions 1 to {VERSION}. To open a newer one, upgrade banditune."
        )
    try:
        return _restored(kind, saved)
    except (AttributeError, LookupError, ArithmeticError, TypeError, ValueError) as error:
        cause = f"{error} is missing." if isinstance(error, KeyError) else error
        raise ValueError(f"The saved bandit is damaged: {cause} Use an earlier copy.") from None


def _restored(kind: type, saved: dict[str, Any]) -> Any:
    policy, belief = _built(saved["policy"], POLICIES), _built(saved["belief"], BELIEFS)
    bandit = kind(
        [*_read_name(saved["arms"])],
        policy,
        belief=None if isinstance(belief, RecordChance) else belief,
        objective=saved["objective"],
        max_failures=saved["max_failures"],
        random_state=_generator(saved["random"]),
    )
    if (n_features := saved["n_features"]) is not None:
        # The saved weights bound the size, so a wrong number cannot ask for much memory.
        if n_features + 1 != len(saved["belief"]["state"]["context_sum"]):
            raise ValueError("n_features does not match the belief.")
        bandit._context_shape = (n_features,)
        bandit.belief.observe(np.zeros(n_features))
    bandit._features = _read_name(saved["features"])
    if bandit._features is not None and len(set(bandit._features)) != n_features:
        raise ValueError("features does not match n_features.")
    _fill(bandit, BANDIT, saved["state"])
    _fill(bandit.policy, POLICIES[type(policy)], saved["policy"]["state"])
    _fill(bandit.belief, _learned(belief, bandit._context_shape), saved["belief"]["state"])
    check_count("The number of first arms", len(bandit.arms) - bandit._n_added)
    bandit._chosen_from = {arm: _integers(rivals) for arm, rivals in saved["chosen_from"]}
    if any(arm not in rivals for arm, rivals in bandit._chosen_from.items()):
        raise ValueError("chosen_from lists an arm that was not eligible.")
    learner = bandit.belief
    if (learner.seen.sum(), learner.count.sum()) != (learner.n_rewards, learner.step):
        raise ValueError("The arms' counts do not add up to the totals.")
    if saved["version"] > 1:
        bandit._block = dict(map(_integers, saved["block"]))
        bandit._in_flight = frozenset(_integers(saved["in_flight"]))
        bandit._strata = {
            source: {
                frozenset(_integers(eligible)): dict(_arm_summary(*entry) for entry in stratum)
                for eligible, stratum in saved["strata"][source]
            }
            for source in SOURCES
        }
    bandit.__setstate__(vars(bandit) | {"version": saved["version"]})
    return bandit


def _arm_summary(arm: Any, summary: Any) -> tuple[int, Any]:
    arm, n = _integers([arm, summary[0]])
    return arm, (n, *_read("strata", summary[1:], np.zeros(2)).tolist())


def _integers(value: Any) -> Any:
    return _read("A list of arms or counts", value, np.zeros(0, int)).tolist()


def _learned(belief: Any, context_shape: tuple[int, ...] | None) -> tuple[str, ...]:
    """Return a belief's attributes of state. `Linear` has its own only after its first context."""
    return LEARNER + (() if belief.contextual and not context_shape else BELIEFS[type(belief)])


def _settings(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.init] if is_dataclass(kind) else []


def _described(part: Any, by_arm: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    settings = {name: by_arm.get(name) or _plain(getattr(part, name)) for name in _settings(part)}
    state = {name.lstrip("_"): _plain(getattr(part, name)) for name in names}
    return {"kind": type(part).__name__, "settings": settings, "state": state}


def _built(described: dict[str, Any], known: dict[type, Any]) -> Any:
    settings = described["settings"]
    for kind in known:
        if kind.__name__ == described["kind"]:
            return kind(**{name: settings[name] for name in _settings(kind)})
    raise ValueError(f"{described['kind']!r} is no policy or belief of banditune.")


def _fill(part: Any, names: tuple[str, ...], state: dict[str, Any]) -> None:
    for name in names:
        key, blank = name.lstrip("_"), getattr(part, name)
        value = state[key]
        if isinstance(blank, list):
            # A list for each arm, of any length.
            value = [
                _read(key, row, np.zeros(0)).tolist() for row, _ in zip(value, blank, strict=True)
            ]
        else:
            value = _read(key, value, np.asarray(blank))
        setattr(part, name, value.item() if np.isscalar(blank) else value)


def _read(key: str, value: Any, blank: Any) -> Any:
    """Return a saved array. A `blank` that is empty stands for a row of any length."""
    entries = np.array(value, dtype=object)
    kinds = {"b": (bool,), "i": (int,), "f": (int, float)}[blank.dtype.kind]
    fits = entries.shape == blank.shape if blank.size else entries.ndim == 1
    if fits and all(type(entry) in kinds or entry == MINUS_INFINITY for entry in entries.flat):
        array = entries.astype(blank.dtype)
        if (array < np.inf if float in kinds else array >= 0).all():
            return array
    raise ValueError(f"{key} has the wrong shape, or an impossible entry.")


def _plain(value: Any) -> Any:
    """Return numbers, alone or in any container, as JSON holds them. A dict becomes its pairs."""
    if isinstance(value, dict):
        return sorted(map(_plain, value.items()))
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if np.iterable(value):
        return [_plain(entry) for entry in value]
    if value is None or isinstance(value, int):
        return value
    return MINUS_INFINITY if value == -np.inf else float(value)


def _saved_name(name: Any) -> Any:
    """Return an arm or a label as JSON holds it; raise unless it would come back the same."""
    if isinstance(name, np.number | np.bool_ | np.str_):
        name = name.item()
    if type(name) is tuple:
        return [_saved_name(part) for part in name]
    if (
        name is None
        or type(name) in (str, int, bool)
        or (type(name) is float and np.isfinite(name))
    ):
        return name
    raise TypeError(
        f"The name {name!r} cannot be saved as JSON. Name arms and features with strings, finite "
        "numbers or tuples of those, or save this bandit with pickle."
    )


def _read_name(name: Any) -> Any:
    return tuple(map(_read_name, name)) if isinstance(name, list) else name


def _generator(saved: dict[str, Any]) -> np.random.Generator:
    def numbers(text: Any) -> Any:
        if isinstance(text, dict):
            return {key: numbers(value) for key, value in text.items()}
        return [*map(int, text)] if isinstance(text, list) else int(text)

    name = saved.pop("bit_generator")
    if name not in GENERATORS:
        raise ValueError(f"{name!r} is no random generator of NumPy.")
    generator = getattr(np.random, name)(0)
    generator.state = numbers(saved) | {"bit_generator": name}
    return np.random.Generator(generator)
