"""What the user says of groups and time is followed, and what was assumed is said."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import plsformula as pf
from benchmarks import structure
from benchmarks.structure import frame
from plsformula.cli import main
from plsformula.selectors import LassoSelector
from tests.rates import assert_rare, seeds
from tests.structure.tables import (
    TIMES,
    compare,
    fold_sets,
    historian,
    kept_whole,
    named,
    random,
    scans,
    structure_of,
    walks,
)
from tests.tables import fit, noise, prose

FIFTHS = [set(range(start, start + 20)) for start in range(0, 100, 20)]


@pytest.mark.parametrize("times", [TIMES, TIMES.strftime("%d.%m.%Y %H.%M.%S"), np.arange(100) ** 2])
def test_a_declared_column_orders_the_rows_though_nothing_drifts(times):
    data = noise(100, 3, 0).assign(at=times).sample(frac=1, random_state=0)
    for table, time in ((data, "at"), (data.drop(columns="at"), data["at"])):
        res = fit("pls", table, model={"time": time})
        assert fold_sets(res) == FIFTHS
        assert res.model.term_names == ["x0", "x1", "x2"]
        assert "in the order of at, as declared" in prose(res.summary())
    assert fold_sets(fit("pls", data.set_index("at", append=True), model={"time": "at"}))[0] == {
        (row, times[row]) for row in range(20)
    }


def test_true_is_the_tables_order_whatever_its_dates_say():
    data = noise(100, 3, 0).assign(when=TIMES[::-1])
    assert fold_sets(fit("pls", data, model={"time": True})) == FIFTHS
    model = pf.PLS.from_formula("y ~ lag(x0, 1)", data, time=True)
    assert_array_equal(model.exog[:, 1], data.x0[:-1])
    assert fold_sets(pf.PLS(data.y, data[["x0", "x1"]], time=True).fit()) == FIFTHS


def test_false_turns_each_search_off_alone():
    data = walks(0, 40, 10).loc[np.arange(40).repeat(3)].reset_index(drop=True)
    found = {
        name: (own.groups is not None, own.order is not None)
        for name, own in {
            "both": structure_of(data),
            "no groups": structure_of(data, groups=False),
            "no time": structure_of(data, time=False),
            "neither": structure_of(data, groups=False, time=False),
        }.items()
    }
    assert list(found.values()) == [(True, True), (False, True), (True, False), (False, False)]
    assert "independent" not in prose(
        fit("pls", data, model={"groups": False, "time": False}).summary()
    )


def test_without_groups_a_column_of_names_is_a_factor_and_lags_cross_units():
    assert "vial" in pf.PLS.from_formula("y ~ .", named(scans(0)), groups=False).term_names
    data = historian(0, 4, dated=True)
    model = pf.PLS.from_formula("y ~ lag(x0, 1)", data, groups=False)
    assert_array_equal(model.exog[:, 1], data.x0[:-1])


def test_lags_without_time_keep_shuffled_folds():
    res = fit("pls", walks(0, p=2), "y ~ lags(., 2)", {"time": False})
    assert "Folds: 5 shuffled folds" in prose(res.summary())


def test_with_groups_each_is_a_series_in_its_own_time():
    data = historian(0, 6, dated=True).sample(frac=1, random_state=0)
    res = fit("pls", data, "y ~ lag(x0, 2)", {"groups": "unit", "time": "when"}, ncomp=1)
    expected = data.sort_values("when").groupby("unit").x0.shift(2)
    assert_array_equal(res.model.exog[:, 1], expected[data.index].dropna())
    assert sum(data.unit[fold].nunique() for fold in res.folds) == 6


def test_the_drivers_follow_the_time_within_groups():
    data = historian(0, 6, dated=True).assign(y=lambda d: d.y + 2 * d.x3)
    model = {"groups": "unit", "time": "when"}
    first, second = (
        compare(table, model, methods=["vip"], outer_cv=None).drivers
        for table in (data, data.sample(frac=1, random_state=0))
    )
    assert list(second["terms"]) == list(first["terms"])
    # The groups come in another order, so the two differ by Monte Carlo error.
    width = (first["effect_upper"] - first["effect_lower"]).max()
    assert_allclose(second["effect"], first["effect"], atol=width / 10)


def test_declared_groups_are_not_joined_by_copies():
    data = pd.concat([noise(30, 5, 0)] * 2, ignore_index=True)
    assert structure_of(data, groups=np.arange(60)).groups.nunique() == 60


def test_scattered_batches_do_not_break_up_a_declared_series_but_replicates_do():
    data = frame(*structure.batches(random(0), 20, 5))
    assert fold_sets(fit("pls", data, "y ~ . - batch", {"time": True})) == FIFTHS
    assert kept_whole(fit("pls", scans(0), model={"time": True}))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"time": "wehn"}, "no column 'wehn', which time names.*'when'"),
        ({"time": "note"}, "'late' in row 3 cannot be read as a date"),
        ({"time": "nothing"}, "'nothing', which is empty"),
        ({"time": [1, 2]}, "time has 2 entries, but the data has 100 rows"),
        ({"groups": True}, "groups=True is not allowed"),
    ],
)
def test_mistakes_are_explained(model, message):
    note = pd.Series(TIMES.astype(str)).mask(np.arange(100) == 3, "late")
    data = noise(100, 2, 0).assign(when=TIMES, note=note, nothing=np.nan)
    with pytest.raises(pf.InputError, match=message):
        pf.PLS.from_formula("y ~ x0", data, **model)


@pytest.mark.parametrize("time", ["tick", True, False])
def test_a_saved_model_orders_new_rows_as_it_was_told(time, tmp_path):
    data = noise(60, 1, 0).assign(tick=np.arange(60) ** 2, date=TIMES[:60][::-1])
    data["y"] = 2 * data.x0.shift(1)
    pf.PLS.from_formula("y ~ lag(x0, 1)", data, time=time).fit(1).save(tmp_path / "m.json")
    model = pf.load(tmp_path / "m.json")
    new = data.sample(frac=1, random_state=0) if time == "tick" else data
    assert_allclose(model.predict(new), new.y, atol=1e-9)
    assert model.inputs == ["x0", "tick"][: 1 + (time == "tick")]
    if time == "tick":
        with pytest.raises(pf.DataError, match="'tick', which gives the order of the model's lags"):
            model.predict(data.drop(columns="tick"))


def test_the_structure_prints_its_evidence_and_how_to_overrule_it():
    data = frame(*structure.batches(random(0)))
    found = structure_of(data, "y ~ . - batch")
    row = found.evidence.set_index("candidate").loc["batch"]
    within = data.groupby("batch").y.var().mean()
    assert row["response"] == pytest.approx(1 - within / data.y.var(), abs=0.1)
    assert (row["kind"], row["outcome"]) == ("groups", "accepted")
    assert f"Groups: batch {row['predictors']:.2f}* {row['response']:.2f}*" in prose(found)
    assert "groups=False" in prose(found)
    declared = prose(structure_of(data, groups="batch", time=False))
    assert "15 groups by batch, as declared" in declared
    assert "no order in time, as declared" in declared


def test_a_label_stays_text_in_the_structures_html():
    data = frame(*structure.batches(random(0))).rename(columns={"batch": "<b>"})
    html = structure_of(data, "y ~ . - `<b>`")._repr_html_()
    assert "&lt;b&gt;" in html
    assert "<b>" not in html


def test_independence_is_said_to_be_assumed():
    assert "taken to be independent, as the table shows nothing else" in prose(
        fit("pls", noise(50, 3, 1)).summary()
    )


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--time", "at"], "in the order of at, as declared"),
        (["--time", "order"], "in the table's order, as declared"),
        (["--time", "None"], "Folds: 5 grouped folds"),
        (["--time", "none", "--groups", "none"], "Folds: 5 shuffled folds"),
    ],
)
def test_the_command_line_takes_the_same(options, said, tmp_path):
    data = walks(0, 40, 5).loc[np.arange(40).repeat(3)]
    data.assign(at=data.index * 2.5).to_csv(tmp_path / "log.csv", index=False)
    command = ["fit", str(tmp_path / "log.csv"), "y ~ .", "--method", "pls", *options]
    assert said in prose(CliRunner().invoke(main, command, catch_exceptions=False).stdout)


def test_a_selector_takes_the_same():
    data = walks(0, p=3)
    x, y = data.drop(columns="y"), data.y
    assert LassoSelector().fit(x, y, groups=False, time=False).result_.model.structure.order is None
    backwards = LassoSelector().fit(x, y, time=-np.arange(100)).result_
    assert fold_sets(backwards) == FIFTHS[::-1]


@pytest.mark.slow
@pytest.mark.parametrize("time", [None, "when"])
def test_groups_scattered_through_a_series_do_not_hide_its_drift(time):
    def search(seed):
        data = walks(seed, p=10, phi=0.95).assign(
            when=TIMES, lot=random(seed).integers(8, size=100)
        )
        return compare(data, {"groups": "lot", "time": time}, methods=["vip"], outer_cv=None)

    results = [search(seed) for seed in seeds(20)]
    assert_rare((len(res.drivers) > 0 for res in results), 0.1)
    assert_rare(
        ("scattered through one time" not in prose(r.model.structure) for r in results), 0.05
    )


def test_without_groups_no_series_take_turns():
    assert "interleaved" not in prose(structure_of(historian(0, 4), groups=False))
