"""Whatever 0.2.0 pickled still opens, and gives the answers that it gave then."""

import json
import pickle
import zipfile

import pytest

from tests.stored.write_pickles import ARCHIVE, LABEL, NUMBERS, answers

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning", "ignore:.*serialized model"
)
NAMES = zipfile.ZipFile(ARCHIVE).namelist() if ARCHIVE.exists() else []


def load(name):
    if not NAMES:
        pytest.skip(f"There is no {ARCHIVE.name}; see write_pickles.py.")
    with zipfile.ZipFile(ARCHIVE) as archive:
        return pickle.loads(archive.read(f"{name}.pickle")), json.loads(
            archive.read(f"{name}.json")
        )


@pytest.mark.parametrize("name", [name.removesuffix(".json") for name in NAMES[1::2]])
def test_a_sample_answers_as_before_also_when_pickled_again(name):
    sample, expected = load(name)
    for copy in (pickle.loads(pickle.dumps(sample)), sample):
        for found, wanted in zip(answers(name, copy), expected, strict=True):
            assert found == wanted or found == pytest.approx(wanted, rel=1e-5, nan_ok=True)


def test_a_stored_search_goes_on_from_its_pulls():
    search, _ = load("warm")
    before = [(row["score"], row["fit_time"]) for row in search.history_]
    search.set_params(max_fits=26).fit(NUMBERS, LABEL)
    assert [(row["score"], row["fit_time"]) for row in search.history_[: len(before)]] == before
    assert len(before) < search.n_fits_ <= 26
