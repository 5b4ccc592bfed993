"""However a column is written, it is read as the typed column that it stands for."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

from banditune import BanditSearchCV, portfolio
from banditune.tables.encoding import TableEncoder

# An unambiguous column gets no message.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

N = 120
RNG = np.random.default_rng(0)
Y = RNG.normal(size=N)
MOMENTS = pd.Series(pd.date_range("1998-11-20", periods=N, freq="7013min")[RNG.permutation(N)])
DAYS = MOMENTS.dt.normalize()
BERLIN = MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
AMOUNTS = pd.Series((RNG.normal(size=N) * 10.0 ** RNG.integers(7, size=N)).round(2))
COUNTS = pd.Series(RNG.integers(10**7, size=N) // 10 ** RNG.integers(6, size=N))
FLAGS = pd.Series(RNG.random(N) < 0.5)
GAPS = np.arange(N) % 17 == 0


def table(column):
    return pd.DataFrame({"c": column})


def fitted(column):
    return TableEncoder(regression=True).fit(table(column), Y[: len(column)])


def encode(column, like=None):
    return fitted(column if like is None else like).transform(table(column))


def swap_marks(texts):
    return texts.str.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize("kind", [int, float, str])
def test_dates_written_as_eight_digits_are_dates(kind):
    column = DAYS.dt.strftime("%Y%m%d").astype(kind)
    assert_array_equal(encode(column), encode(DAYS))
    assert_array_equal(encode(DAYS, like=column), encode(DAYS))
    assert encode(column.astype(int) + 40).shape == (N, 1)


def test_a_short_year_that_stands_first_is_found():
    assert_array_equal(encode(DAYS.dt.strftime("%y-%m-%d")), encode(DAYS))
    later = DAYS + pd.DateOffset(years=24)
    with pytest.warns(UserWarning, match="year first"):
        assert_array_equal(encode(later.dt.strftime("%y-%m-%d")), encode(later))
    assert_array_equal(encode(later.dt.strftime("%d-%m-%y")), encode(later))


def test_numbers_that_share_a_unit_are_numbers():
    assert_array_equal(encode(AMOUNTS.map("{} kg".format)), encode(AMOUNTS))
    assert_array_equal(encode(AMOUNTS, like=AMOUNTS.map("{}kg".format)), encode(AMOUNTS))
    assert encode(AMOUNTS.astype(str) + np.where(FLAGS, " kg", " lb")).shape[1] > 1


def test_a_typed_number_among_texts_with_a_unit_keeps_its_point():
    trained = swap_marks(AMOUNTS.map("{} kg".format))
    assert_array_equal(encode(["1,5 kg", 2.125], like=trained), [[1.5], [2.125]])


def with_gaps(column, word):
    return column.astype(object).mask(GAPS, word)


DAY_FORMS = ["%m/%d/%Y", "%d/%m/%Y", "%d.%m.%y", "%m-%d-%y", "%Y/%m/%d", "%d-%b-%y", " %B %d, %Y "]
TIME_FORMS = ["%Y-%m-%dT%H:%M:%SZ", "%d/%m/%y %H:%M", "%m/%d/%Y %I:%M %p", "%a, %d %b %Y %H:%M GMT"]
MONTHS = DAYS.dt.to_period("M").dt.to_timestamp()
DAY_FIRST = DAYS.dt.strftime("%d/%m/%Y")
SPELLINGS = {
    **{form: (DAYS, DAYS.dt.strftime(form)) for form in DAY_FORMS},
    **{form: (MOMENTS, MOMENTS.dt.strftime(form)) for form in TIME_FORMS},
    "months": (MONTHS, MONTHS.dt.strftime("%b %Y")),
    "short months": (MONTHS, MONTHS.dt.strftime("%b-%y")),
    "spaced": (DAYS, DAYS.dt.strftime("%d. %m. %Y")),
    "one offset": (MOMENTS, MOMENTS.dt.strftime("%Y-%m-%d %H:%M:%S+09:00")),
    "two forms": (DAYS, DAY_FIRST.mask(GAPS, DAYS.dt.strftime("%Y-%m-%d"))),
    "declared dates": (DAYS, DAY_FIRST.astype("category")),
    **{
        f"dates and {word!r}": (DAYS.mask(GAPS), with_gaps(DAY_FIRST, word))
        for word in ["", "0000-00-00", "9999-12-31", "0001-01-01", "never", "now"]
    },
    "padded": (AMOUNTS, AMOUNTS.map("{:14.2f} ".format)),
    "thousands": (AMOUNTS, AMOUNTS.map("{:,.2f}".format)),
    "decimal comma": (AMOUNTS, swap_marks(AMOUNTS.astype(str))),
    "both swapped": (AMOUNTS, swap_marks(AMOUNTS.map("{:,.2f}".format))),
    "narrow spaces": (AMOUNTS, swap_marks(AMOUNTS.map("{:_}".format)).str.replace("_", "\u202f")),
    "whole thousands": (COUNTS, swap_marks(COUNTS.map("{:,}".format))),
    "accounting": (AMOUNTS, AMOUNTS.map(lambda v: f"(${-v:,})" if v < 0 else f"${v:,}")),
    "percent": (COUNTS / 100, COUNTS.map("{}%".format)),
    "three decimals": (COUNTS % 999 + 1.125, (COUNTS % 999 + 1.125).astype(str)),
    **{
        f"numbers and {word!r}": (AMOUNTS.mask(GAPS), with_gaps(AMOUNTS, word))
        for word in ["?", " ", "-", "N/A", "#DIV/0!", "refused"]
    },
    "truths": (FLAGS, FLAGS.map({True: "TRUE", False: "false"})),
    "truths and '?'": (FLAGS.astype(float).mask(GAPS), with_gaps(FLAGS.astype(str), "?")),
    "durations": (MOMENTS - MOMENTS.min(), (MOMENTS - MOMENTS.min()).astype(str)),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_text_is_read_as_its_typed_column_in_fit_and_in_predict(name):
    typed, text = SPELLINGS[name]
    expected, encoder = encode(typed), fitted(text)
    assert_allclose(encoder.transform(table(text)), expected)
    assert_allclose(encoder.transform(table(typed)), expected)
    rows = [encoder.transform(table(text[row : row + 1])) for row in range(6)]
    assert_allclose(np.vstack(rows), expected[:6])


@pytest.mark.parametrize("name", ["%d.%m.%y", "%m/%d/%Y", "both swapped", "truths", "durations"])
def test_a_column_that_was_typed_in_fit_may_be_text_in_predict(name):
    typed, text = SPELLINGS[name]
    assert_allclose(encode(text, like=typed), encode(typed))


def test_a_date_has_the_parts_that_a_calendar_gives():
    assert_allclose(
        encode(["13/02/1970 06:00", "31/12/1969 00:00"]), [[43.25, 43.25, 4, 6], [-1, 364, 2, 0]]
    )


@pytest.mark.parametrize("trained", [BERLIN, BERLIN.astype(str)], ids=["typed", "text"])
def test_a_moment_is_the_same_in_any_zone(trained):
    encoder = fitted(trained)
    expected = encoder.transform(table(BERLIN))
    winter = BERLIN.dt.month.isin([12, 1, 2])
    assert_allclose(expected[winter], encode(BERLIN.dt.tz_localize(None))[winter])
    utc = BERLIN.dt.tz_convert("UTC")
    mixed = BERLIN.astype(object).mask(GAPS, BERLIN.dt.tz_convert("Asia/Tokyo").astype(object))
    for same in (utc, BERLIN.astype(str), mixed, mixed.astype(str)):
        assert_allclose(encoder.transform(table(same)), expected)
    assert_allclose(encoder.transform(pl.DataFrame({"c": list(utc)})), expected)


@pytest.mark.parametrize(
    "levels",
    [
        ["007", "07", "7", "120"],
        ["1", "2", "3", "4+"],
        ["1.2.3", "1.2.4", "2.1.1"],
        ["1-50", "5-99", "10-60"],
        ["Jan", "May", "Sat"],
        ["4821-07", "7310-11", "5555-01"],
        ["(555) 123 456", "(555) 654 321"],
        ["1_2", "2_1", "3_3"],
        ["NA", "EU", None],
        ["+", "-", "?", None],
        ["10000000000000000001", "10000000000000000002"],
        [[1], [1, 2]],
    ],
    ids=str,
)
def test_codes_stay_levels(levels):
    encoded = encode(pd.Series(levels * 5, dtype=object))
    assert_array_equal(encoded.T @ encoded, 5 * np.eye(len(levels)))


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (pd.Categorical([7, 20, 300]), [7.0, 20.0, 300.0]),
        (pd.Categorical([7, 20, 300]), ["7.0", " 20", "300"]),
        (pd.Categorical(["7.0", "20.0", "300.0"]), [7, 20, 300]),
        (pd.Categorical([True, False, None]), ["TRUE", "false", ""]),
        (["007", "020", "300"], [7, 20, 300]),
        (["yes", "no", "NA"], [True, False, None]),
        (["a ", " b", None], ["a", "b", "NA"]),
    ],
)
def test_levels_are_known_again_in_another_type(trained, given):
    encoded = encode(trained)
    assert_array_equal(encoded.T @ encoded, np.eye(3))
    assert_array_equal(encode(given, like=trained), encoded)


@pytest.mark.parametrize(
    ("column", "message", "read_as"),
    [
        (
            ["01/02/2020", "03/04/2020"],
            "is ambiguous",
            pd.to_datetime(["2020-01-02", "2020-03-04"]),
        ),
        (["1,234", "56"], "is ambiguous", [1234, 56]),
        (["1.234", "56"], "is ambiguous", [1.234, 56]),
        (with_gaps(AMOUNTS, "<5"), "mixes numbers with '<5'", AMOUNTS.mask(GAPS)),
        (with_gaps(DAY_FIRST, "01/31/2020"), "mixes dates", DAYS.mask(GAPS)),
    ],
)
def test_an_ambiguous_column_is_named(column, message, read_as):
    with pytest.warns(UserWarning, match=f"'c' {message}") as caught:
        assert_allclose(encode(column), encode(read_as))
    assert len(caught) == 1


def test_a_column_of_numbers_and_many_codes_is_named_and_kept_as_levels():
    tickets = pd.Series([f"{'PC ' * (n % 4 == 0)}{n}" for n in range(N)])
    with pytest.warns(UserWarning, match="'c' mixes numbers with 'PC 4', so it is read as levels"):
        assert_array_equal(encode(tickets), encode(tickets.astype("category")))


def test_what_predict_cannot_be_sure_of_is_named():
    with pytest.warns(UserWarning, match="'c' is ambiguous"):
        encode(["01/02/2020"], like=DAYS)
    with pytest.warns(UserWarning, match="'c' held numbers.*'many'"):
        assert_array_equal(encode(["many", "3"], like=COUNTS), [[np.nan], [3]])
    with pytest.warns(UserWarning, match="'c' held levels"):
        encode(DAYS, like=["spring", "autumn"])
    for trained, given in [(DAYS, AMOUNTS), (AMOUNTS, DAYS)]:
        with pytest.raises(ValueError, match="'c' held"):
            encode(given, like=trained)


@pytest.mark.parametrize("nothing", [None, np.nan, "", pd.NaT], ids=repr)
def test_a_column_that_was_empty_in_fit_is_ignored(nothing):
    for given in (DAY_FIRST, AMOUNTS, ["red"] * N):
        assert_array_equal(encode(given, like=[nothing] * N), np.zeros((N, 1)))


def linear_search(**options):
    return BanditSearchCV({"linear": portfolio("regression")["linear"][0]}, cv=KFold(2), **options)


EARLY = (
    DAYS.iloc[np.argsort(DAYS.dt.day > 12)].where(lambda d: d.dt.day != 13).reset_index(drop=True)
)
EARLY[: N // 2] = EARLY[: N // 2].where(EARLY.dt.day <= 12)
SMALL = pd.Series(np.r_[np.arange(N // 2) * 1111 + 1000, np.arange(N // 2) + 0.5])
LATE = np.arange(N) >= N // 2


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        (EARLY, EARLY.dt.strftime("%d/%m/%Y")),
        (SMALL, swap_marks(SMALL.map("{:,g}".format))),
        (DAYS.where(LATE), DAY_FIRST.where(LATE)),
        (pd.Categorical(np.where(LATE, "07", "8")), np.where(LATE, "07", "8")),
        (pd.Categorical(np.where(LATE, "red", None)), np.where(LATE, "red", None)),
    ],
    ids=["no day above 12", "no decimal comma", "no date", "no leading zero", "no text"],
)
def test_a_fold_that_lacks_the_evidence_is_read_like_the_others(typed, text):
    search = linear_search().fit(table(text), Y)
    expected = cross_val_score(portfolio("regression")["linear"][0], table(typed), Y, cv=KFold(2))
    assert_allclose([search.cv_results_[f"split{k}_test_score"][0] for k in (0, 1)], expected)


def test_a_search_warns_once_and_leaves_no_format_behind():
    search = linear_search()
    with pytest.warns(UserWarning, match="'c' is ambiguous") as caught:
        search.fit(table(["01/02/2020", "03/04/2020"] * (N // 2)), Y)
    assert [warning.filename for warning in caught] == [__file__]
    for model in (
        clone(search.best_estimator_),
        search.best_estimator_,
        search.estimators["linear"],
    ):
        assert model.fit(table(Y), Y).score(table(Y), Y) > 0.99


def test_formats_are_no_part_of_a_journals_key(tmp_path, monkeypatch):
    linear_search(journal=tmp_path).fit(table(DAY_FIRST), Y)
    monkeypatch.setattr(
        "banditune.objectives.cv.problem.share_formats", lambda branches, X: branches
    )
    linear_search(journal=tmp_path).fit(table(DAY_FIRST), Y)
    assert len(list(tmp_path.glob("*.jsonl"))) == 1


SHEET = pd.DataFrame(
    {
        "day": DAYS.mask(GAPS),
        "amount": AMOUNTS.mask(GAPS[::-1]),
        "paid": FLAGS,
        "town": pd.Series(["Ayr", "Bath", "Cork", None] * (N // 4)),
    }
)
SAVES = {
    "plain": {},
    "R": {"na_rep": "NA", "quoting": 2},
    "database": {"na_rep": "NULL", "date_format": "%Y-%m-%dT%H:%M:%SZ"},
    "American": {"date_format": "%m/%d/%y", "float_format": "{:,.2f}".format, "na_rep": "#N/A"},
    "German": {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"},
}
READS = {
    "pandas": lambda file, sep: pd.read_csv(file, sep=sep),
    "pandas text": lambda file, sep: pd.read_csv(file, sep=sep, dtype=str, keep_default_na=False),
    "polars": lambda file, sep: pl.read_csv(file, separator=sep, infer_schema_length=None),
    "polars text": lambda file, sep: pl.read_csv(file, separator=sep, infer_schema=False),
}


@pytest.mark.parametrize("save", SAVES)
def test_a_saved_table_is_encoded_as_the_original_whoever_reads_it(save):
    saved = SHEET.to_csv(index=False, **SAVES[save]).encode()
    copies = [read(io.BytesIO(saved), SAVES[save].get("sep", ",")) for read in READS.values()]
    expected = TableEncoder(regression=True).fit_transform(SHEET, Y)
    for trained in copies:
        encoder = TableEncoder(regression=True).fit(trained, Y)
        for given in (SHEET, *copies):
            assert_allclose(encoder.transform(given), expected)


@pytest.mark.parametrize("n_rows", [5, N])
@pytest.mark.parametrize(
    ("zone", "hours"),
    [
        (" GMT+0900", 9),
        (" GMT +0900", 9),
        (" UTC+9", 9),
        ("UTC-3", -3),
        (" UTC−03:30", -3.5),
        (" (GMT+5:45)", 5.75),
        (" EST-0500", -5),
        (" GMT+0200 (Central European Summer Time)", 2),
        (" GMT-0300 (GMT-03:00)", -3),
    ],
)
def test_an_offset_after_a_zones_name_keeps_its_sign(zone, hours, n_rows):
    local = MOMENTS[:n_rows]
    utc = (local - pd.Timedelta(hours=hours)).dt.tz_localize("UTC")
    for layout in ("%a %b %d %Y %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f", "%d %b %Y %I:%M %p"):
        texts = local.dt.strftime(layout) + zone
        assert_array_equal(encode(texts, like=utc), encode(utc))
        assert_array_equal(encode(utc, like=texts), encode(local))


def test_a_model_from_version_0_2_reads_named_offsets_as_it_learnt_them():
    encoder = fitted(MOMENTS.dt.tz_localize("UTC"))
    del vars(encoder.reader_.readers_[0].format)["plain_offsets"]
    texts = table(["2020-03-01 10:00 GMT+0900"])
    assert pickle.loads(pickle.dumps(encoder)).transform(texts)[0, -1] == pytest.approx(19)
