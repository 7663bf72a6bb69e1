"""Lags follow the clock however it is written, and counters are no candidates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import plsformula as pf
from tests.structure.tables import FILES, compare, random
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
