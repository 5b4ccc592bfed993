"""Columns that could be identifiers are used, dropped or named by what the rows show."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from banditune.tables.reading import TableReader

pytestmark = pytest.mark.filterwarnings("error")

N = 300
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=N)
AMOUNTS = RNG.choice(np.arange(1000, 90_000), N, replace=False)
PRICED = AMOUNTS / AMOUNTS.std() + RNG.normal(size=N)
COUNT = np.arange(1, N + 1)
SHUFFLED = RNG.permutation(N)[:220]


def read(values, y, name="c"):
    """Return the column's kind, its features, and the reader."""
    reader = TableReader()
    table = reader.fit_transform(pd.DataFrame({name: values, "x": NOISE[: len(y)]}), y)
    return reader.columns_[name], table.values[:, :-1], reader


def written(form, numbers=AMOUNTS):
    return [form.format(number) for number in numbers]


@pytest.mark.parametrize("form", ["USD {}", "R$ {},00", "{} m2", "about {} sq ft", "{:07}"])
def test_a_number_that_the_target_depends_on_is_read_from_any_text(form):
    kind, features, reader = read(written(form), PRICED)
    assert kind == "number"
    assert_array_equal(features[:, 0], AMOUNTS)
    new = pd.DataFrame({"c": [form.format(7), None, 12.0], "x": 0})
    assert_array_equal(
        pickle.loads(pickle.dumps(reader)).transform(new).values[:, 0], [7, np.nan, 12]
    )


def test_signs_and_fractions_are_no_identifiers():
    assert_allclose(read(written("CHF {:.4f}", NOISE), PRICED)[1][:, 0], NOISE, atol=1e-4)


def test_a_quantity_named_as_an_index_is_kept():
    assert read(AMOUNTS, NOISE, "price_index")[0] == "number"


def test_recurring_values_give_their_number_beside_their_level():
    sizes = AMOUNTS // 500
    kind, features, reader = read(written("{} m2", sizes), PRICED)
    assert kind == "category"
    assert_array_equal(features[:, 0], sizes)
    assert list(reader.levels_) == [0, len(set(sizes)) + 1, 0]
    assert np.isnan(reader.transform(pd.DataFrame({"c": ["large"], "x": 0})).values[0, 0])
    assert read(written("{} m2", sizes), NOISE)[1].shape == (N, 1)


@pytest.mark.parametrize("code", [written("C{}X"), written("{:x}q"), COUNT])
def test_a_code_that_only_one_class_has_tells_the_class(code):
    y = NOISE > 0
    assert_array_equal(read(pd.Series(code).where(y), y)[1][:, 0], y)


def test_vectors_give_a_feature_for_each_entry():
    vectors = np.random.default_rng(1).normal(size=(N, 3))
    dicts = [dict(zip("abc", vector, strict=True)) for vector in vectors]
    for cells in (list(vectors), vectors.tolist(), dicts):
        _, features, reader = read([None, *cells[1:]], NOISE)
        assert_array_equal(features, [[np.nan] * 3, *vectors[1:]])
        assert_array_equal(
            reader.transform(pl.DataFrame({"c": cells, "x": NOISE})).values[:, :3], vectors
        )
        with pytest.raises(ValueError, match="'c' held 3 numbers"):
            reader.transform(pd.DataFrame({"c": [[1, 2]] * 3, "x": 0}))


UNREADABLE = {
    "ragged": [[a, 1.5, 2.5][: 1 + a % 3] for a in AMOUNTS],
    "mixed dicts": [{"price": a, "shop": "main"} for a in AMOUNTS],
    "lists as text": written("[0.5, {}]"),
    "currencies": [f"{['USD', 'EUR'][a % 2]} {a}" for a in AMOUNTS],
    "units": [f"{a} sq {['ft', 'm'][a % 2]}" for a in AMOUNTS],
    "two marks": written("USD {:,}"),
    "one stray": ["EUR 5", *written("USD {}")[1:]],
    "sizes": [f"{n}x{a}" for n, a in enumerate(AMOUNTS)],
    "part of a code": [f"{n}-{'SL'[int(p > 2)]}-{n}" for n, p in enumerate(PRICED)],
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_what_cannot_be_read_is_named(case):
    with pytest.warns(UserWarning, match="Column 'c'.*(of its own|Convert it)"):
        read(UNREADABLE[case], PRICED)


def test_dropping_every_column_is_reported():
    X = pd.DataFrame({"id": AMOUNTS, "shop": "main"})
    with pytest.warns(UserWarning, match="Every column.*'id', 'shop'"):
        reader = TableReader().fit(X, NOISE)
    for new in (X, X.to_numpy(), pl.DataFrame({"other": NOISE})):
        assert reader.transform(new).shape == (N, 0)


ROW_NUMBERS = {
    "plain": COUNT,
    "descending": COUNT[::-1],
    "tens": 5000 + 10 * COUNT,
    "gaps": np.cumsum(AMOUNTS % 3 + 1),
    "blanks": np.where(COUNT % 9, COUNT, np.nan),
    "one copy": np.maximum(COUNT, 2),
    "digits": written("{}", COUNT),
    "padded": written("{:05}", COUNT),
    "prefixed": written("case no {}", COUNT),
}
SORTED_TARGETS = {
    "two classes": COUNT > 200,
    "rare class": COUNT > 292,
    "many classes": RNG.permutation(40)[COUNT // 8],
    "two batches": COUNT % 150 > 75,
    "quantity": np.sort(PRICED),
    "even quantity": np.sort(AMOUNTS)[::-1].astype(float),
    "rounded quantity": np.sort(PRICED).round(1),
}


@pytest.mark.parametrize("rows", [slice(None), SHUFFLED], ids=["in order", "shuffled"])
@pytest.mark.parametrize("target", SORTED_TARGETS)
def test_the_row_number_of_a_sorted_file_is_dropped_and_named(target, rows):
    for numbers in ROW_NUMBERS.values():
        with pytest.warns(UserWarning, match="'c' is dropped.*sorted by the target"):
            assert read(np.array(numbers)[rows], SORTED_TARGETS[target][rows])[0] == "dropped"


def test_scattered_identifiers_of_a_sorted_file_are_dropped_if_in_order_or_so_named():
    ids, y = np.sort(AMOUNTS), COUNT > 100
    for name, rows in [
        ("c", slice(None)),
        ("caseId", SHUFFLED),
        ("case_id", np.arange(N) // 3 * 3),
    ]:
        with pytest.warns(UserWarning, match="is dropped"):
            assert read(ids[rows], y[rows], name)[0] == "dropped"
    with pytest.warns(UserWarning, match="could be an identifier"):
        assert read(ids[SHUFFLED], y[SHUFFLED])[0] == "number"


@pytest.mark.parametrize(
    "y", [COUNT / 100 + NOISE, np.sqrt(COUNT), np.sin(COUNT / 2), NOISE < COUNT / 99 - 1]
)
def test_a_step_in_time_is_used_and_named_unless_it_is_called_so(y):
    assert read(COUNT, y, "year")[0] == "number"
    with pytest.warns(UserWarning, match="'c' could be an identifier"):
        assert read(COUNT, y)[0] == "number"
    with pytest.warns(UserWarning, match="'order_id' is dropped"):
        assert read(COUNT, y, "order_id")[0] == "dropped"


@pytest.mark.parametrize("n_rows", [30, 400])
def test_identifiers_that_tell_nothing_are_dropped_without_a_word(n_rows):
    rng = np.random.default_rng(0)
    X = {"x": rng.normal(size=n_rows)}
    for n in range(10):
        ids = pd.Series(rng.choice(10**8, n_rows, replace=False))
        X |= {
            f"{n}_id": ids,
            f"row{n}": rng.permutation(n_rows),
            f"hex{n}": ids.map("z{:x}".format),
        }
        X[f"code{n}"] = ids.map("C-{}".format).mask(rng.random(n_rows) < 0.05)
    for y in (
        rng.lognormal(size=n_rows),
        rng.permutation(n_rows) < 3,
        rng.integers(12, size=n_rows),
    ):
        assert list(TableReader().fit(pd.DataFrame(X), y).names_) == ["x"]
