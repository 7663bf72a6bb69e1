"""Lags follow the clock however it is written, and counters are no candidates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plsformula as pf
from tests.rates import holds
from tests.structure.tables import FILES, compare, random, walks
from tests.tables import fit, noise, prose

HOURS = pd.date_range("2024-01-28 05:30", periods=150, freq="h")
SPELLINGS = [
    "%d.%m.%Y %H.%M.%S",
    "%d.%m.%Y %H.%M",
    "%Y%m%d:%H%M",
    "%Y%m%d_%H%M%S",
    "%Y-%m-%d %H:%M:%S CET",
    "%m/%d/%Y %I:%M %p EST",
    "%d%b%Y:%H:%M:%S",
    "%Y-%m-%d-%H.%M.%S",
    "%d/%m/%Y %H:%M",
]
PARTS = {"Year": HOURS.year, "Month": HOURS.month, "Day": HOURS.day, "Hour": HOURS.hour}


def lagged(data, **model):
    model = pf.PLS.from_formula("y ~ lag(x0, 1)", data, **model)
    return pd.Series(model.exog[:, 1], model.dataset.index).sort_index()


@pytest.mark.parametrize(
    "stamps",
    [
        *({"stamp": HOURS.strftime(spelling)} for spelling in SPELLINGS),
        PARTS,
        {"date": HOURS.strftime("%d.%m.%Y"), "hour": HOURS.hour},
        {"date": HOURS.strftime("%d.%m.%Y"), "clock": HOURS.strftime("%H.%M.%S")},
    ],
    ids=lambda stamps: "-".join(str(own[0]) for own in stamps.values()),
)
@pytest.mark.parametrize("order", ["newest first", "shuffled"])
def test_lags_follow_the_clock(stamps, order):
    data = noise(150, 1, 0).assign(**stamps)
    moved = data[::-1] if order == "newest first" else data.sample(frac=1, random_state=0)
    assert_array_equal(lagged(moved), data.x0[:-1])


@pytest.mark.parametrize("spelling", ["%H:%M", "%d-%H:%M", "%Y-%m-%d"])
@pytest.mark.parametrize("step", [1, -1])
def test_stamps_that_start_again_or_repeat_give_the_tables_direction(spelling, step):
    data = noise(150, 1, 0).assign(stamp=HOURS.strftime(spelling))
    assert_array_equal(lagged(data[::step]), data.x0[:-1])


@pytest.mark.parametrize("step", [1, -1])
def test_the_end_of_summer_time_does_not_shuffle_an_hour(step):
    times = pd.date_range("2024-10-26", periods=300, freq="10min", tz="Europe/Paris")
    data = noise(300, 1, 0).assign(stamp=times.strftime("%Y-%m-%d %H:%M %Z"))
    assert_array_equal(lagged(data[::step]), data.x0[:-1])


@pytest.mark.parametrize("name", ["dates-sorted-as-text.csv", "stamp-newest-first.csv"])
def test_files_whose_rows_are_out_of_order(name):
    res = compare(pf.read(FILES / name), formula="y ~ lags(., 5)", methods=["lasso"])
    assert sorted(zip(res.drivers["tag"], res.drivers["lag"], strict=True)) == [("a", 3), ("c", 0)]
    assert res.performance["q2"]["lasso"] > 0.98


@pytest.mark.parametrize(
    ("name", "stamps", "fault"),
    [
        ("logged", HOURS.strftime("wk%W/%a/%Hh%M"), "cannot be read as one"),
        ("timestamp", [f"T{k}Z" for k in range(150)], "cannot be read as one"),
        ("logged", random(0).permutation(HOURS.strftime("%H:%M")), "which row is the older"),
    ],
)
def test_stamps_that_give_no_order_are_an_error_only_where_lags_need_them(name, stamps, fault):
    data = noise(150, 1, 0).assign(**{name: stamps})
    with pytest.raises(pf.DataError, match=f"{name!r} looks like times.*{fault}.*time=True"):
        lagged(data)
    assert_array_equal(lagged(data, time=True), data.x0[:-1])
    assert fit("pls", data).nobs == 150


@pytest.mark.parametrize(
    "counter",
    [np.arange(80) + 1, np.arange(80) + 1001.0, np.delete(np.arange(90), range(0, 90, 9))[::-1]],
)
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ log10(.)", "y ~ lags(., 1)"])
def test_a_counter_is_no_candidate(counter, formula):
    data = np.exp(noise(80, 5, 0)).assign(y=np.arange(80) < 40, Count=counter)
    res = fit("pls", data if "lags" in formula else data.sample(frac=1, random_state=0), formula)
    assert not [name for name in res.model.term_names if "Count" in name]
    assert "just counts the rows (to use it, add it to the formula by name): Count" in prose(
        res.summary()
    )


def test_a_counter_is_kept_if_it_is_asked_for_or_alone_or_counts_years():
    data = noise(40, 1, 0).assign(Idx=np.arange(40))

    def terms(formula, table=data):
        return pf.PLS.from_formula(formula, table).term_names

    assert terms("y ~ .") == pf.PLS(data.y, data[["x0", "Idx"]]).term_names == ["x0"]
    assert terms("y ~ . + Idx") == ["x0", "Idx"]
    assert terms("y ~ . - x0") == ["Idx"]
    assert terms("y ~ .", data.assign(Idx=7 * data.Idx**2)) == ["x0"]
    assert terms("y ~ .", data.assign(year=data.Idx + 1960)) == ["x0", "year"]
    assert "counts the rows" not in prose(fit("pls", data, "y ~ . - Idx").summary())


@pytest.mark.parametrize(
    ("spelling", "step"),
    [
        ("%b-%y", "MS"),
        ("%b %d", "D"),
        ("%y/%m/%d", "D"),
        ("%y.%m.%d", "D"),
        ("%d.%m.%y", "D"),
        ("%d.%m.%y", "MS"),
        ("%Y%m%d", "D"),
        ("%Y%m%d%H%M", "h"),
    ],
)
@pytest.mark.parametrize("direction", [1, -1])
def test_short_and_compact_dates(spelling, step, direction):
    dates = pd.date_range("2012-01-01", periods=150, freq=step).strftime(spelling)
    data = noise(150, 1, 0).assign(date=dates)
    assert_array_equal(lagged(data[::direction]), data.x0[:-1])


@pytest.mark.parametrize(
    "numbers",
    [
        HOURS.strftime("%Y%m%d%H%M").astype(int),
        (HOURS - pd.Timestamp("1970")).total_seconds(),
        (HOURS - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"),
    ],
)
def test_dates_kept_as_numbers_order_a_sorted_table(numbers):
    data = noise(150, 1, 0).assign(timestamp=numbers)
    assert_array_equal(lagged(data.sort_values("y")), data.x0[:-1])


def test_the_reader_takes_twelve_digits_for_a_date_and_a_time(tmp_path):
    noise(150, 1, 0).assign(stamp=HOURS.strftime("%Y%m%d%H%M")).to_csv(
        tmp_path / "a.csv", index=False
    )
    with pytest.warns(pf.ReadingWarning, match="stamp"):
        assert list(pf.read(tmp_path / "a.csv")["stamp"]) == list(HOURS)


@holds()
def test_dates_that_are_not_those_of_the_measurements_are_passed_over(seed):
    due = pd.Timestamp("2025") + pd.to_timedelta(random(seed).integers(300, size=150), "D")
    data = walks(seed, 150, 3, 0.9).assign(due=due)
    assert_array_equal(lagged(data), data.x0[:-1])
    res = fit("pls", data, "y ~ lag(x0, 1)", ncomp=1)
    assert "not in the order of due" in prose(res.summary())
    assert_allclose(res.predict(data[:4])[1:], res.fittedvalues[:3])


def test_lags_do_not_count_the_rows_in_which_two_exports_overlap():
    data = noise(150, 1, 0).assign(time=HOURS)
    found = lagged(pd.concat([data[:100], data[60:]]))
    assert_array_equal(found, data.x0.shift(1)[found.index])
    assert len(found) == 189


def test_machines_that_log_minutes_apart_keep_their_own_history():
    parts = [
        noise(150, 1, k).assign(time=HOURS + pd.Timedelta(minutes=7 * k), machine=name)
        for k, name in enumerate("ABC")
    ]
    data = pd.concat(parts, ignore_index=True)
    assert_array_equal(lagged(data), data.groupby("machine").x0.shift(1).dropna())
