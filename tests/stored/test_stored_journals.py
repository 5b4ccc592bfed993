"""Journals that releases wrote are found under their own names, which pins the keys."""

import json
import sys
import zipfile

import pytest

from tests.stored.write_journals import ARCHIVE, ENVIRONMENT, RELEASES, SEARCHES

pytestmark = pytest.mark.filterwarnings("error:.*(starts over|damaged)")
SAMPLES = [(release, name) for release, searches in RELEASES.items() for name in searches]
# These keys hold Python's bytecode, but no library's version.
TUNING = ("tune", "repeats", "generator")


def unpack(release, name, folder):
    archive = ARCHIVE
    if name in TUNING:
        python = f"journals_python{sys.version_info.major}.{sys.version_info.minor}_*.zip"
        archive = next(ARCHIVE.parent.glob(python), ARCHIVE)
    if not archive.exists():
        pytest.skip(f"Keys hold versions, and none is stored for {ENVIRONMENT}: write_journals.py.")
    with zipfile.ZipFile(archive) as files:
        files.extractall(
            folder, [n for n in files.namelist() if n.startswith(f"{release}/{name}/")]
        )
    return folder / release / name


@pytest.mark.parametrize(("release", "name"), SAMPLES)
def test_every_saved_score_is_taken_up(release, name, tmp_path):
    folder = unpack(release, name, tmp_path)
    [path] = folder.glob("*.jsonl")
    sample = path.read_bytes()
    fits = [line for line in map(json.loads, sample.splitlines()) if "scores" in line]
    # No fit that was made again would take the very same time.
    saved = {(fit["fold"], s["value"], s["fit_time"]) for fit in fits for s in fit["scores"]}
    for _ in range(2):
        result = SEARCHES[name](folder)
        history = result.history if name in TUNING else result.history_
        # The key of the portfolio has changed since 0.1.0, whose journals are copied.
        is_copied = release == "0.1.0" and name in ("classification", "regression")
        assert len(list(folder.glob("*.jsonl"))) == (2 if is_copied else 1)
        assert {(row["fold"], row["score"], row["fit_time"]) for row in history} >= saved
        assert path.read_bytes().startswith(sample)


def test_a_saved_c_is_taken_up_as_its_alpha(tmp_path):
    search = SEARCHES["classification"](unpack("0.1.0", "classification", tmp_path))
    assert search.cv_results_["param_model__alpha"].compressed()[0] == 1 / 0.5


def test_stored_predictions_are_those_of_a_fresh_search(tmp_path):
    resumed = SEARCHES["kept"](unpack("0.2.0", "kept", tmp_path))
    fresh = SEARCHES["kept"](None)
    for arm in range(2):
        assert resumed.oof_predictions(arm) == pytest.approx(fresh.oof_predictions(arm))
