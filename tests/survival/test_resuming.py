"""A search with a journal repeats no saved fit and loses none, whatever befalls it."""

import itertools
import json
import math
import os
import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cues import FOLDS, Cued, X, begun, grid_search, output_of, results, search, y
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import banditune
from banditune import BanditSearchCV
from banditune.journal import code, resuming
from banditune.journal.file import Journal
from banditune.scheduling.pulls import Outcome, Pull, Record, Score
from banditune.scheduling.settings import Settings
from banditune.tables.encoding import TableEncoder
from tests.programs import needs_posix, run_script

# `Cued` is the user's own code, so each resumption checks the winner's folds and one other fit.
CHECK = FOLDS + 1
FIXTURE = Path(__file__).with_name("version_1.jsonl")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "journal"


def only_file(folder):
    [path] = folder.glob("*.jsonl")
    return path


def strict_lines(path):
    return [json.loads(line, parse_constant=pytest.fail) for line in path.read_text().splitlines()]


def stop_after(pulls):
    seen = iter(range(pulls - 1))
    return lambda row: next(seen, None) is None


@needs_posix
def test_kills_at_random_moments(tmp_path):
    source = Path(__file__).with_name("random_kills.py").read_text()
    assert run_script(source, tmp_path) == "survived 20 kills\n"


def test_another_process_finds_the_records_but_is_refused_meanwhile(script, folder, log):
    source = f"""
from cues import *
try:
    grid_search({log!r}, journal="journal").fit(X, y)
except RuntimeError as error:
    print(error, flush=True)
wait_until(lambda: os.path.exists("released"))
print(grid_search({log!r}, journal="journal").fit(X, y).n_fits_)
"""
    others = []

    def meanwhile(row):
        if not others:
            others.append(script(source))
            assert "already running this very search" in others[0].stdout.readline()

    fitted = grid_search(log, journal=folder, callback=meanwhile).fit(X, y)
    (folder.parent / "released").touch()
    assert int(output_of(others[0])) == fitted.n_fits_ == len(begun(log)) - CHECK


def test_a_search_stopped_by_its_callback_goes_on(folder, log):
    grid_search(log, journal=folder, callback=stop_after(15)).fit(X, y)
    fitted = grid_search(log, journal=folder).fit(X, y)
    assert len(set(begun(log))) == len(begun(log)) - CHECK
    assert results(fitted) == results(grid_search().fit(X, y))


@pytest.mark.parametrize("cap", ["max_fits", "n_iter"])
def test_a_cap_is_a_total_and_may_be_raised(cap, folder, log):
    checks = itertools.count(step=CHECK)

    def spent(limit):
        options = {cap: limit, "journal": folder}
        fitted = search(Cued(log=log), {"quality": stats.uniform()}, **options).fit(X, y)
        assert len(set(begun(log))) == len(begun(log)) - next(checks) == fitted.n_fits_
        return fitted.n_fits_ if cap == "max_fits" else len(fitted.cv_results_["params"])

    assert spent(15) == spent(15) <= 15 < spent(30) <= 30


@pytest.mark.filterwarnings("ignore:.*time_budget")
def test_time_budget_is_a_total(folder, log):
    def run():
        options = {"time_budget": 0.5, "journal": folder, "n_jobs": 2}
        return search(Cued(seconds=0.01), {"quality": stats.uniform()}, **options).fit(X, y)

    first, second = run(), run()
    assert second.history_[: first.n_fits_] == first.history_
    assert second.n_fits_ < first.n_fits_ + 10


@pytest.mark.parametrize("options", [{"random_state": None}, {"cv": KFold(3, shuffle=True)}])
def test_an_unseeded_search_resumes(options, folder, log):
    first = grid_search(log, journal=folder, **options).fit(X, y)
    second = grid_search(log, journal=folder, **options).fit(X, y)
    assert results(second) == results(first)
    assert len(begun(log)) == first.n_fits_ + CHECK


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
def test_a_failure_is_saved_and_not_repeated(folder, log):
    for _ in range(2):
        fitted = search([Cued(9, "raise", log=log), Cued()], journal=folder).fit(X, y)
    assert "ZeroDivisionError" in fitted.history_[0]["error"]
    assert len(begun(log)) == 1
    assert strict_lines(only_file(folder))[0] == {"format": "banditune-journal", "version": 1}


@pytest.mark.filterwarnings("ignore:The search starts over")
@pytest.mark.parametrize(
    ("changes", "data"),
    [
        ({}, (X, y + 1)),
        ({}, (np.c_[X, X], y)),
        ({"cv": KFold(3, shuffle=True, random_state=0)}, (X, y)),
        ({"scoring": lambda model, X, y: -model.quality}, (X, y)),
        ({"estimators__seconds": 1e-6}, (X, y)),
        ({"param_distributions": {"quality": [0.3, 0.4]}}, (X, y)),
        ({"return_train_score": True}, (X, y)),
    ],
)
def test_a_changed_search_reuses_and_touches_nothing(changes, data, folder, log):
    base = grid_search(log, arms=2, journal=folder, scoring=lambda model, X, y: model.quality)
    before = base.fit(X, y).n_fits_
    path = only_file(folder)
    saved = path.read_bytes()
    after = base.set_params(**changes).fit(*data).n_fits_
    assert len(begun(log)) == before + after
    assert path.read_bytes() == saved


def test_nested_clones_keep_records_of_their_own(folder, log):
    nested = grid_search(log, arms=3, journal=folder, refit=True)
    first = cross_val_score(nested, X, y, cv=2)
    fits = len(begun(log))
    assert cross_val_score(nested, X, y, cv=2).tolist() == first.tolist()
    assert len(begun(log)) == fits + 2 * (1 + CHECK)
    assert len(list(folder.glob("*.jsonl"))) == 2


@pytest.mark.parametrize(("torn", "repeated"), [(1, 0), (2, 1), (40, 1)])
def test_a_torn_last_line_costs_that_line_alone(torn, repeated, folder, log):
    grid_search(log, journal=folder, policy="uniform", callback=stop_after(6)).fit(X, y)
    path = only_file(folder)
    path.write_bytes(path.read_bytes()[:-torn])
    for runs in (1, 2):
        fitted = grid_search(log, journal=folder, policy="uniform").fit(X, y)
        assert len(begun(log)) == fitted.n_fits_ + repeated + runs * CHECK
    assert sum("scores" in line for line in strict_lines(path)) == fitted.n_fits_


@pytest.mark.filterwarnings("error")
def test_blank_lines_are_no_damage(folder, log):
    first = grid_search(log, arms=2, journal=folder).fit(X, y)
    path = only_file(folder)
    path.write_bytes(b"\n" + path.read_bytes().replace(b"\n", b"\r\n \r\n\n"))
    assert grid_search(log, arms=2, journal=folder).fit(X, y).history_ == first.history_


@needs_posix
def test_a_new_file_and_new_folders_are_synced_into_their_folders(tmp_path, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda handle: synced.add(os.fstat(handle).st_ino))
    folder = tmp_path / "a" / "b"
    grid_search(arms=2, journal=folder).fit(X, y)
    assert synced >= {p.stat().st_ino for p in (tmp_path, folder.parent, folder, only_file(folder))}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize(
    ("limit", "winner"), [(9, "quick"), (100 / 3, "quick"), (34, "slow"), (None, "slow")]
)
def test_a_timed_out_arm_is_tried_again_with_more_time(limit, winner, folder):
    def run(**options):
        return search({"slow": Cued(9), "quick": Cued()}, journal=folder, **options).fit(X, y)

    run(policy="uniform")
    header, seed, *fits = strict_lines(only_file(folder))
    slow = next(fit for fit in fits if fit["branch"] == 0)
    error = "The fit was ended at its time limit of 33.3333 s."
    slow["scores"][0] |= {"value": "NaN", "test": {}, "error": error}
    lines = [header, seed, slow, *(fit for fit in fits if fit["branch"] == 1)]
    only_file(folder).write_text("\n".join(map(json.dumps, lines)))
    assert run(fit_timeout=limit).best_name_ == winner
    assert run(fit_timeout=9).best_name_ == winner


def test_a_damaged_line_is_reported_and_costs_that_line_alone(folder, log):
    first = grid_search(log, journal=folder).fit(X, y)
    lines = only_file(folder).read_bytes().split(b"\n")
    lines[5] = b"\0\xff" * 20
    only_file(folder).write_bytes(b"\n".join(lines))
    with pytest.warns(UserWarning, match="line 6"):
        second = grid_search(log, journal=folder).fit(X, y)
    assert results(second) == results(first)
    assert len(begun(log)) == first.n_fits_ + 1 + CHECK


@pytest.mark.parametrize(
    ("header", "message"),
    [('{"format":"banditune-journal","version":2}', "Upgrade"), ("a,b", "Move it away")],
)
def test_a_newer_or_foreign_file_is_refused_untouched(header, message, folder):
    grid_search(journal=folder).fit(X, y)
    content = f'{header}\n{{"torn'
    only_file(folder).write_text(content)
    with pytest.raises(ValueError, match=message):
        grid_search(journal=folder).fit(X, y)
    assert only_file(folder).read_text() == content


@needs_posix
def test_a_full_disk_is_explained_and_damages_nothing(folder):
    import resource

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    # The kernel then takes part of a write and fails the next, as it does on a full disk.
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, usual[1]))
    try:
        with pytest.raises(OSError, match=r"Cannot write the journal.*free space"):
            grid_search(journal=folder).fit(X, y)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert len(strict_lines(only_file(folder))) > 3
    assert results(grid_search(journal=folder).fit(X, y)) == results(grid_search().fit(X, y))


@contextmanager
def read_only(folder):
    user = os.geteuid()
    for path in [*folder.iterdir(), folder]:
        path.chmod(0o555)
    # Root may write anywhere.
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o755)


@needs_posix
def test_a_read_only_folder_is_explained_and_damages_nothing(folder):
    grid_search(journal=folder, callback=stop_after(3)).fit(X, y)
    saved = only_file(folder).read_bytes()
    with read_only(folder), pytest.raises(PermissionError, match="writable folder"):
        grid_search(journal=folder).fit(X, y)
    assert only_file(folder).read_bytes() == saved


def test_a_record_comes_back_exactly(folder):
    metrics = {"a": math.inf, "b": -math.inf, "é": 0.1 + 0.2}
    scores = Score(math.nan, metrics, {"a": 1.0}, 0.5, 0.25, "two\nlines", 7), Score(-0.0)
    fit = Pull.of(1, ((1e-300, 2.0), (1e-300, 3.0)), 2, lazy=True)
    record = Record(3, replace(fit, reason="race"), Outcome(scores, 1.5), 9.0, seen=2, plan="plan")
    folder.mkdir()
    journal = Journal(folder / "key.jsonl")
    with journal.opened(0, {}):
        journal.append(record)
    assert repr(Journal(only_file(folder)).records) == repr([record])
    assert len(strict_lines(only_file(folder))) == 3


def test_a_release_that_decides_otherwise_keeps_every_saved_fit(folder, monkeypatch):
    def run():
        space = {"alpha": stats.loguniform(1e-3, 1e3)}
        options = {"max_fits": 30, "journal": folder, "random_state": 0}
        return BanditSearchCV(Ridge(), space, **options).fit(*load_diabetes(return_X_y=True))

    with monkeypatch.context() as earlier:
        earlier.setattr(resuming, "_own_source", list)
        earlier.setattr(BanditSearchCV, "_settings", Settings(candidates=4))
        saved = run().history_
    assert run().history_ == saved


def test_the_version_is_no_part_of_the_key(folder, monkeypatch):
    def run():
        code._release.cache_clear()
        model = make_pipeline(TableEncoder(), Ridge())
        return search([model], journal=folder).fit(X, y).history_

    saved = run()
    monkeypatch.setattr(banditune, "__version__", "99.0")
    assert run() == saved
    assert only_file(folder)


def test_a_version_1_journal_still_opens(folder, log):
    """The fixture is never regenerated. Its name is replaced, as keys hold library versions."""
    options = {"arms": 4, "journal": folder, "policy": "uniform"}
    fresh = grid_search(log, **options).fit(X, y)
    shutil.copy(FIXTURE, only_file(folder))
    resumed = grid_search(log, **options).fit(X, y)
    saved = [line["scores"][0]["fit_time"] for line in strict_lines(FIXTURE) if "scores" in line]
    assert [row["fit_time"] for row in resumed.history_[: len(saved)]] == saved
    assert len(begun(log)) == 2 * fresh.n_fits_ - len(saved) + CHECK
    assert resumed.best_params_ == fresh.best_params_
    assert resumed.best_score_ == pytest.approx(fresh.best_score_)
