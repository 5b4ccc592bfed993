"""A record as a line of strict JSON, and back. docs/journal-format.md describes the fields."""

import json
import math
from dataclasses import replace
from typing import Any

from banditune.scheduling.pulls import Outcome, Pull, Record, Score, Status


def to_line(content: dict[str, Any]) -> bytes:
    """Return one line of JSON."""
    return json.dumps(content, allow_nan=False, separators=(",", ":")).encode() + b"\n"


def from_record(record: Record, arrays: Any) -> dict[str, Any]:
    """Return a record as values that JSON can hold, saving what it kept in `arrays`."""
    pull = record.pull
    points = [[_number(code) for code in point] for point in pull.points]
    reached = len(points) - record.outcome.unreached
    return {
        "ticket": int(record.ticket),
        "seen": int(record.seen),
        "plan": record.plan,
        "branch": int(pull.branch),
        "points": points[:reached],
        **({"unreached": points[reached:]} if points[reached:] else {}),
        "fold": int(pull.fold if pull.step is None else pull.step),
        "rows": _count(pull.rows),
        "lazy": bool(pull.lazy),
        "reason": pull.reason,
        "scores": [_from_score(score, arrays) for score in record.outcome.scores],
        "seconds": _number(record.outcome.seconds),
        "elapsed": _number(record.elapsed),
    }


def to_record(content: dict[str, Any], arrays: Any) -> Record:
    """Undo `from_record`."""
    unreached = content.get("unreached", [])
    points = tuple(tuple(map(float, point)) for point in content["points"] + unreached)
    branch, fold, rows = int(content["branch"]), int(content["fold"]), _count(content["rows"])
    pull = Pull.of(branch, points, fold, rows, bool(content["lazy"]))
    pull = replace(pull, reason=str(content.get("reason", "journal")))
    scores = tuple(_to_score(score, arrays) for score in content["scores"])
    outcome = Outcome(scores, float(content["seconds"]), len(unreached))
    ticket, seen, plan = int(content["ticket"]), int(content["seen"]), str(content["plan"])
    return Record(ticket, pull, outcome, float(content["elapsed"]), seen, plan)


def _from_score(score: Score, arrays: Any) -> dict[str, Any]:
    return {
        "value": _number(score.value),
        "test": {name: _number(value) for name, value in score.test.items()},
        "train": {name: _number(value) for name, value in score.train.items()},
        "fit_time": _number(score.fit_time),
        "score_time": _number(score.score_time),
        "error": score.error,
        "rounds": _count(score.rounds),
        **({} if score.status in (Status.SCORED, Status.FAILED) else {"status": score.status}),
        **({"kept": arrays.save(score.kept)} if isinstance(score.kept, dict) else {}),
    }


def _to_score(content: dict[str, Any], arrays: Any) -> Score:
    return Score(
        value=float(content["value"]),
        test={name: float(value) for name, value in content["test"].items()},
        train={name: float(value) for name, value in content["train"].items()},
        fit_time=float(content["fit_time"]),
        score_time=float(content["score_time"]),
        error=content["error"],
        rounds=_count(content["rounds"]),
        kept=arrays.load(content["kept"]) if "kept" in content else None,
        status=Status(content.get("status", Status.SCORED)),
    )


def as_step(record: Record) -> Record:
    """Return a training loop's record as it was saved: a line has its step in place of a fold."""
    [score] = record.outcome.scores
    # Version 0.2 marked the end of a loop by setting the rounds.
    score = score if score.rounds is None else Score(math.nan, status=Status.ENDED)
    pull = replace(record.pull, fold=0, step=record.pull.fold)
    return replace(record, pull=pull, outcome=replace(record.outcome, scores=(score,)))


def _number(value: float) -> float | str:
    """JSON has no NaN or infinity, so they become strings that `float` reads."""
    return float(value) if math.isfinite(value) else json.dumps(float(value))


def _count(value: int | None) -> int | None:
    return None if value is None else int(value)
