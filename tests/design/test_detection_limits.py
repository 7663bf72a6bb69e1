"""Cells such as <0.05 and <LOD get half of their limit, in tables, files and new rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import plsformula as pf
from plsformula.design.condition import rows_where
from tests.rates import assert_mean, seeds


def study(seed, fold=8):
    """Return a table with cells below two limits, and the same with those cells filled."""
    rng = np.random.default_rng(seed)
    is_ill = rng.permutation(60) < 30
    x = np.exp(rng.normal(0, 0.5, (60, 4))).round(3)
    x[is_ill, 0] *= fold
    numbers = pd.DataFrame(x, columns=[*"abcd"]).assign(ill=is_ill)
    is_low = numbers.a < numbers.a.quantile(0.47)
    reported = numbers.assign(
        a=numbers.a.astype(object).mask(is_low, "<LOD"),
        b=numbers.b.astype(object).mask(numbers.b < 1.3, "<1.3"),
    )
    filled = numbers.assign(
        a=numbers.a.mask(is_low, numbers.a[~is_low].min() / 2),
        b=numbers.b.mask(numbers.b < 1.3, 0.65),
    )
    return reported, filled


def model(data, formula="ill ~ log10(.)", **options):
    return pf.PLS.from_formula(formula, data, groups=False, time=False, **options)


@pytest.mark.parametrize("formula", ["ill ~ .", "ill ~ log10(.)", "a ~ poly(b, 2) + b:c"])
@pytest.mark.parametrize("spelling", ["<LOD", " < loq ", "\u2264LLOQ", "BDL"])
def test_a_cell_gets_half_of_its_limit(formula, spelling):
    reported, filled = study(0)
    reported = reported.replace("<LOD", spelling)
    before = reported.copy()
    assert_allclose(model(reported, formula).exog, model(filled, formula).exog)
    assert_allclose(model(reported, formula).endog, model(filled, formula).endog)
    pd.testing.assert_frame_equal(reported, before)


def test_the_summary_counts_the_cells():
    reported, _ = study(0)
    summary = " ".join(str(model(reported).fit().summary()).split())
    assert "below a detection limit filled with half of it" in summary
    assert f"a ({(reported.a == '<LOD').sum()})" in summary


@pytest.mark.parametrize(("fold", "lowest", "highest"), [(8, 0.98, 1), (1, 0, 0.5)])
def test_a_marker_keeps_its_power_and_gains_none(fold, lowest, highest):
    results = (model(study(seed, fold)[0]).fit() for seed in seeds(12))
    assert_mean((res.performance["auc"] for res in results), lowest, highest)


def test_new_rows_get_the_training_rows_limit(tmp_path):
    reported, filled = study(0)
    model(reported).fit(2).save(tmp_path / "model.json")
    saved = pf.load(tmp_path / "model.json")
    row = {"a": "<LOD", "b": "<1", "c": "<0.2", "d": 1.0}
    expected = {"a": filled.a.min(), "b": 0.5, "c": 0.1, "d": 1.0}
    assert_allclose(saved.predict(row, which="score"), saved.predict(expected, which="score"))
    with pytest.raises(pf.DataError, match=r"'d' should hold numbers.*state that limit"):
        saved.predict(row | {"d": "<LOD"})


def test_rows_outside_the_subset_do_not_set_the_limit():
    data = pd.DataFrame({"x": ["<LOD", 4, 6, 8, 10, 1], "y": [1.0, 3, 2, 5, 4, 0]})
    assert model(data, "y ~ x", subset=data.index < 5).exog[0, 1] == 2


def test_labels_stay_labels():
    data = pd.DataFrame({"age": ["<18", "18-65", ">65"] * 5, "dose": ["<5", "5", "10"] * 5})
    names = model(data.assign(y=np.arange(15.0)), "y ~ age + C(dose)").exog_names
    assert {"age[<18]", "C(dose)[<5]"} <= set(names)


def test_other_text_or_logarithms_are_refused():
    reported, _ = study(0)
    reported.loc[3, "a"] = "lost"
    with pytest.raises(pf.DataError, match="'lost' in row 3"):
        model(reported, "ill ~ a")
    reported.loc[3, "a"] = -1.0
    with pytest.raises(pf.DataError, match="state that limit"):
        model(reported, "ill ~ a")


@pytest.mark.filterwarnings("ignore::plsformula.ReadingWarning")
@pytest.mark.parametrize("form", ["plain", "commas", "dashes", "codes", "workbook"])
def test_a_file_gives_what_its_table_does(form, tmp_path):
    reported, _ = study(0)
    reported = reported.astype({"c": object, "d": object})
    reported.loc[0, ["a", "c", "d"]] = "<LOD"  # This row must not be taken for units.
    reported.loc[7, "b"] = np.nan
    path = tmp_path / ("study.xlsx" if form == "workbook" else "study.csv")
    text = reported.to_csv(index=False, na_rep={"dashes": "-", "codes": "-9999"}.get(form, ""))
    if form == "workbook":
        reported.to_excel(path, index=False)
    else:
        path.write_text(text.replace(",", ";").replace(".", ",") if form == "commas" else text)
    assert_allclose(model(pf.read(path)).exog, model(reported).exog)


def test_a_condition_reads_such_cells_as_numbers_or_as_text():
    reported, filled = study(0)
    assert rows_where("a < 1.5", reported)[0].tolist() == (filled.a < 1.5).tolist()
    assert rows_where("a == '<LOD'", reported)[0].tolist() == (reported.a == "<LOD").tolist()
