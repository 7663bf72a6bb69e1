import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import plsformula as pf
from benchmarks.plant_tables import tags_and_lab
from tests.rates import holds
from tests.tables import SEEDS


def exports(seed=0):
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-02-01", periods=3000, freq="min")
    tags = pd.DataFrame({"time": times, "a": rng.normal(size=3000), "b": rng.normal(size=3000)})
    seconds = 60 * rng.choice(3000, 20, replace=False) + rng.integers(0, 60, 20)
    lab = pd.DataFrame({"time": times[0] + pd.to_timedelta(seconds, unit="s")})
    return lab.assign(y=rng.normal(size=20)), tags


def joined(lab, tags, note, **options):
    with pytest.warns(pf.ReadingWarning, match=note):
        return pf.join_by_time(lab, tags, **options)


@given(SEEDS)
@settings(max_examples=15)
def test_each_result_stands_beside_the_last_row_at_or_before_it(seed):
    lab, tags = exports(seed)
    tags = tags.sample(frac=1, random_state=np.random.default_rng(seed))
    before = lab.copy(), tags.copy()
    data = pf.join_by_time(lab, tags)
    assert_frame_equal(data.drop(columns="y"), tags)
    expected = lab.set_index(lab.time.dt.floor("min")).y
    assert_array_equal(data.y, expected.reindex(tags.time))
    assert lab.equals(before[0])
    assert tags.equals(before[1])


@holds(runs=5)
def test_the_dead_times_and_gains_are_found(seed):
    tags, lab = tags_and_lab(np.random.default_rng(seed))
    model = pf.SpikeSlab.from_formula("y ~ lags(., '2h')", pf.join_by_time(lab, tags))
    drivers = model.fit().drivers.set_index("tag")
    minutes = drivers[["lag_lower", "lag_upper"]] / pd.Timedelta(minutes=1)
    assert set(drivers.index) == {"temp", "feed"}
    assert np.abs(minutes.loc[["temp", "feed"]].to_numpy() - [[30, 90], [20, 20]]).max() <= 10
    assert np.abs(drivers.slope[["temp", "feed"]] - [1, -0.5]).max() < 0.08


def test_times_may_be_written_in_any_way():
    lab, tags = exports()
    expected = pf.join_by_time(lab, tags).y
    day_first = lab.assign(time=lab.time.dt.strftime("%d/%m/%Y %H:%M:%S"))
    apart = lab.assign(day=lab.time.dt.strftime("%Y-%m-%d"), time=lab.time.dt.strftime("%H:%M:%S"))
    for each in (day_first, apart, lab.set_index("time"), lab.rename(columns={"time": "taken"})):
        assert_array_equal(pf.join_by_time(each, tags).y, expected)
    assert_array_equal(pf.join_by_time(lab, tags.set_index("time")).y, expected)

    in_utc = lab.assign(time=lab.time.dt.tz_localize("CET").dt.tz_convert("UTC"))
    zoned = tags.assign(time=tags.time.dt.tz_localize("CET"))
    assert_array_equal(pf.join_by_time(in_utc, zoned).y, expected)
    assert_array_equal(joined(lab, zoned, "Only the tags table has a time zone").y, expected)

    def in_hours(table, name):
        hours = (table.time - tags.time[0]).dt.total_seconds() / 3600
        return table.drop(columns="time").assign(**{name: hours})

    numbered = pf.join_by_time(in_hours(lab, "t"), in_hours(tags, "u"), on=("t", "u"))
    assert_array_equal(numbered.y, expected)


def test_results_without_a_row_of_their_own_are_accounted_for():
    _, tags = exports()
    times = ["2024-01-31 23:00", "2024-02-01 02:30", "2024-02-01 05:00", "2024-02-01 05:00", None]
    lab = pd.DataFrame({"time": pd.to_datetime(times), "y": [1.0, 2.0, 3.0, 5.0, 6.0]})
    data = joined(lab, tags.drop(range(120, 200)), "in a hole of it: rows 0 and 1")
    assert data.y.dropna().to_dict() == {300: 4.0}
    notes = " ".join(data.attrs["reading_notes"])
    assert "have no time: row 4" in notes
    assert "were averaged: rows 2 and 3" in notes
    joined(lab.assign(y=[1, np.nan, 3, 5, 6]), tags, "have no result: row 1")


def test_long_tables():
    lab, tags = exports()
    lab["z"] = -lab.y
    expected = pf.join_by_time(lab, tags)
    long_tags = (
        tags.melt("time", var_name="Tag").assign(Status="Good").sample(frac=1, random_state=0)
    )
    long_lab = lab.melt("time", var_name="Analysis", value_name="Result")
    data = joined(long_lab, long_tags, "left out for it: Status")
    assert_frame_equal(data[expected.columns], expected, check_dtype=False)


def test_tags_with_their_own_times_take_their_last_reading():
    lab, tags = exports()
    long = tags.melt("time", var_name="tag")
    long["time"] -= pd.to_timedelta(np.where(long.tag == "a", 7, 31), unit="s")
    data = joined(lab, long, "at steps of 1 minute")
    assert_frame_equal(data, pf.join_by_time(lab, tags), check_dtype=False)


def test_an_analyst_beside_one_result_is_no_long_table():
    lab, tags = exports()
    lab = lab.rename(columns={"y": "result"}).assign(analyst=["P", "Q"] * 10)
    assert list(pf.join_by_time(lab, tags)) == ["time", "a", "b", "result", "analyst"]


def test_a_shared_label_must_match():
    lab, tags = exports()
    both = pd.concat([tags.assign(line="N"), tags.assign(line="S", a=-tags.a)], ignore_index=True)
    data = pf.join_by_time(lab.assign(line="s"), both.rename_axis("line"))
    assert data.dropna().line.tolist() == ["S"] * 20
    seldom = pd.concat([tags.assign(line="N"), tags[::20].assign(line="S")], ignore_index=True)
    assert set(pf.join_by_time(lab[:3].assign(line="S"), seldom).dropna().line) == {"S"}
    two_lines = lab.assign(line=["N", "S"] * 10)
    assert joined(two_lines, tags.assign(line="N"), "log of their line").y.count() == 10
    with pytest.raises(pf.DataError, match="which line a result is for"):
        pf.join_by_time(lab, both)


def test_a_shared_grade_is_that_of_the_tags():
    lab, tags = exports()
    tags["grade"] = np.repeat(["A", "B"], 1500)
    data = joined(lab.assign(grade="a"), tags, "Both tables have grade")
    assert data.y.count() == 20
    assert data.grade.equals(tags.grade)


def test_a_zone_may_be_written_as_z():
    lab, tags = exports()
    in_utc = tags.assign(time=tags.time.dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    local = lab.assign(time=(lab.time + pd.Timedelta("1h")).dt.strftime("%Y-%m-%d %H:%M:%S+01:00"))
    assert_array_equal(pf.join_by_time(local, in_utc).y, pf.join_by_time(lab, tags).y)


def test_the_earliest_of_a_labs_times_is_that_of_the_sample():
    lab, tags = exports()
    expected = pf.join_by_time(lab, tags)
    lab.insert(0, "reported", lab.time + pd.Timedelta("3h"))
    assert_frame_equal(joined(lab, tags, "date from time, which is earlier"), expected)


def test_a_set_point_that_is_logged_on_change_holds():
    lab, tags = exports()
    rows = [0, 10, 20, 30, 2900]
    changes = pd.DataFrame({"time": tags.time[rows], "Punkt": "set", "Wert": [1.0, 2, 3, 4, 5]})
    long = pd.concat([tags.melt("time", var_name="Punkt", value_name="Wert"), changes])
    # A sensor that falls silent is not held.
    long = long[(long.Punkt != "b") | (long.time < tags.time[1000])]
    data = joined(lab, long, "each Punkt became a column")
    assert_array_equal(data["set"], np.repeat(changes.Wert, np.diff([*rows, 3000])))
    assert data.b.count() == 1000


def test_two_sample_points_are_not_averaged():
    lab, tags = exports()
    both = pd.concat([lab.assign(point="in"), lab.assign(point="out", y=lab.y + 30)])
    with pytest.raises(pf.DataError, match="a result for each point at one time"):
        pf.join_by_time(both, tags)


def test_the_labs_other_results_are_candidates_only_by_name():
    lab, tags = exports()
    data = pf.join_by_time(lab.assign(impurity=lab.y**3), tags)
    model = pf.SpikeSlab.from_formula("y ~ .", data)
    assert list(model.exog_names) == ["Intercept", "a", "b"]
    assert "comes from the lab too" in model.dataset.excluded_columns["impurity"]
    assert "impurity" in pf.SpikeSlab.from_formula("y ~ . + impurity", data).exog_names


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lab: lab.assign(a=1.5), "Both tables have a column 'a'"),
        (lambda lab: lab.drop(columns="time"), "lab table has no column of times"),
        (lambda lab: lab.drop(columns="y"), "no column of results"),
        (lambda lab: lab[:0], "no rows"),
        (lambda lab: lab.assign(time=lab.time + pd.Timedelta(days=365)), "No result falls within"),
        (lambda lab: lab.assign(time=np.arange(20.0)), "plain numbers"),
        (
            lambda lab: lab.assign(time=lab.time.sort_values().dt.strftime("%H:%M").array),
            "full dates",
        ),
    ],
)
def test_mistakes(spoil, message):
    lab, tags = exports()
    with pytest.raises(pf.DataError, match=message):
        pf.join_by_time(spoil(lab), tags)
