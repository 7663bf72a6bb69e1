"""A model that is saved and loaded predicts as it did, whichever release wrote its file."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy import tanh
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import plsformula as pf
from tests.saving.cases import CASES, NEW, NEW_SPECTRA, SPECTRAL_CASES, STORED, TRAIN, predictions
from tests.tables import SEEDS, cement, correlated, plain, prose

pytestmark = pytest.mark.filterwarnings("ignore::plsformula.PredictionWarning")


def reloaded(res, folder):
    res.save(folder / "model.json")
    return pf.load(folder / "model.json")


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_does_what_the_result_does(name, tmp_path):
    res = CASES[name]()
    model = reloaded(res, tmp_path)
    assert_frame_equal(predictions(model), predictions(res), rtol=1e-11)
    saved, fitted = (pd.DataFrame(fit.params).replace(0, np.nan) for fit in (model, res))
    assert_frame_equal(saved.dropna(how="all"), fitted.dropna(how="all"), rtol=1e-11)
    assert_allclose(model.evaluate(NEW), res.evaluate(NEW), rtol=1e-9)
    assert (model.selected, model.method) == (res.selected, res.method)
    assert len(model.equation()) == pytest.approx(len(res.equation()), abs=6)
    assert max(map(len, str(model.summary()).splitlines())) <= 80


@pytest.mark.parametrize("name", SPECTRAL_CASES)
def test_a_loaded_model_of_spectra_predicts_and_flags_alike(name, tmp_path):
    res = SPECTRAL_CASES[name]()
    model = reloaded(res, tmp_path)
    assert_frame_equal(predictions(model, NEW_SPECTRA), predictions(res, NEW_SPECTRA), rtol=1e-9)


@pytest.mark.parametrize("path", sorted(STORED.glob("*.json")), ids=lambda path: path.stem)
def test_a_stored_file_predicts_as_it_did_when_it_was_written(path):
    then = pd.read_csv(path.with_suffix(".csv"), dtype={"reason": str}).fillna({"reason": ""})
    now = predictions(pf.load(path), then)
    if json.loads(path.read_text())["version"] == 1 and "class" in then:  # It had scores.
        now = now.filter(regex="^(?!probability)").assign(
            mean=pf.load(path).predict(then, which="score")
        )
    for name, column in now.items():
        if column.dtype.kind == "f":
            assert_allclose(column, then[name], rtol=1e-9)
        else:
            assert column.dropna().tolist() == then[name].dropna().tolist()


def test_two_classes_of_version_1_get_probabilities_close_to_a_refits():
    old, new = (pf.load(STORED / f"{name}.json") for name in ("two-classes", "pls-da"))
    probabilities = [model.predict(TRAIN, which="probability") for model in (old, new)]
    assert_allclose(probabilities[0].sum(axis=1), 1)
    assert (probabilities[0] - probabilities[1]).abs().mean().max() < 0.05


def test_every_case_is_stored():
    assert {*CASES, *SPECTRAL_CASES} <= {path.stem for path in STORED.glob("*.json")}


def test_the_documented_sum_gives_the_published_model():
    """Hald's cement: y = 52.57735 + 1.46831 x1 + 0.66225 x2."""
    res = pf.Stepwise.from_formula("y ~ .", cement()).fit(0.10, alpha_remove=0.15)
    saved = json.loads(res.to_json(source="cement.csv"))
    columns = {column["name"]: column for column in saved["columns"]}
    intercept = saved["responses"][0]["mean"] - sum(
        c["coef"][0] * c["mean"] for c in columns.values()
    )
    coefficients = [intercept, columns["x1"]["coef"][0], columns["x2"]["coef"][0]]
    assert_allclose(coefficients, [52.57735, 1.46831, 0.66225], atol=5e-6)
    assert (saved["version"], saved["about"]["source"]) == (3, "cement.csv")


@given(SEEDS)
@settings(max_examples=10)
def test_missing_values_are_imputed_alike_after_loading(tmp_path_factory, seed):
    data = correlated(seed, 80, 12)
    is_missing = np.random.default_rng(seed).random(data.shape) < 0.25
    data = data.mask(is_missing & (data.columns != "y"))
    res = pf.Stepwise.from_formula("y ~ .", data[:60], missing="impute").fit(0.01)
    model = reloaded(res, tmp_path_factory.mktemp("model"))
    assert_frame_equal(predictions(model, data[60:]), predictions(res, data[60:]), rtol=1e-10)


AWKWARD = {
    "six rows": plain(6),
    "an exact fit": plain().assign(y=lambda d: d.a),
    "a constant, a flag and a copy": plain().assign(
        k=1.0, f=lambda d: d.index < 2, d=lambda d: d.a
    ),
    "a column with one value and the rest missing": plain().assign(
        k=lambda d: (0 * d.a + 5).where(d.index < 25)
    ),
    "mostly zeros": plain().assign(k=lambda d: d.a.clip(1) - 1),
    "huge and tiny": plain() * [1e90, 1e-90, 1, 1e90],
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("model", [pf.PLS, pf.Lasso])
def test_awkward_tables_save_and_find_their_own_rows_ordinary(name, model, tmp_path):
    res = model.from_formula("y ~ .", AWKWARD[name]).fit()
    frame = reloaded(res, tmp_path).get_prediction(AWKWARD[name]).summary_frame()
    assert_allclose(frame["mean"], res.fittedvalues)
    assert not frame["unusual"].any()


def test_the_file_does_not_grow_with_the_rows_or_hold_them():
    small, large = (pf.PLS.from_formula("y ~ .", plain(n)).fit().to_json() for n in (500, 10_000))
    assert len(large) < 1.1 * len(small) < 20_000
    cells = plain(500).to_numpy().ravel()
    assert sum(f"{cell:.12f}"[:-1] in small for cell in cells) == 0


def test_names_that_are_numbers_stay_numbers(tmp_path):
    data = plain().rename(columns={"a": 900, "b": 902.5})
    res = pf.PLS.from_formula("y ~ .", data).fit()
    assert reloaded(res, tmp_path).selected == [900, 902.5, "c"]


def test_the_callers_constants_and_numpy_travel(tmp_path):
    power = 2
    knots = np.array([2.0, 3.0])
    scale = -1.5
    formula = (
        "y ~ I(scale^power * a^power) + bs(a, knots=knots) + scale(tanh(b)) + poly(k, power + 0)"
    )
    res = pf.PLS.from_formula(formula, TRAIN).fit()
    assert (power, len(knots), scale, tanh(0)) == (2, 2, -1.5, 0)
    assert_allclose(reloaded(res, tmp_path).predict(NEW), res.predict(NEW), rtol=1e-12)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ double(a)", "your own function double"),
        ("y ~ sqrt(a)", "your own function sqrt"),
        ("double(y) ~ a", "your own function double"),
        ("y ~ a.clip(2)", "a.clip"),
        ("y ~ round(a)", "round"),
    ],
)
def test_saving_refuses_what_loading_would_not_run(formula, cause, tmp_path):
    double = sqrt = lambda x: 2 * x  # noqa: F841
    res = pf.PLS.from_formula(formula, TRAIN).fit()
    path = tmp_path / "model.json"
    path.write_text("before")
    with pytest.raises(pf.FormulaError, match=f"cannot be saved, because .* uses {cause}"):
        res.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["before"]


def test_a_comparison_saves_its_best_method(tmp_path):
    res = pf.VariableSelection.from_formula("y ~ .", plain(80)).fit()
    model = reloaded(res, tmp_path)
    assert model.method == res.best
    assert "It needs a" in prose(model.summary())
    with pytest.raises(pf.OptionError, match="no training rows"):
        model.predict()
