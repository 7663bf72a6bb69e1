"""What must hold for every method in the table, and for one added as the manual shows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import plsformula as pf
from plsformula.cli import main
from plsformula.models import table
from tests.examples import ROOT, run_examples
from tests.tables import METHODS, plain, prose
from validation.problems import confounded


@pytest.fixture
def added():
    list(run_examples(ROOT / "docs" / "architecture.md"))


@pytest.fixture(params=[*METHODS, "strongest"])
def method(request):
    if request.param not in METHODS:
        request.getfixturevalue("added")
    return table.METHODS[request.param]


def fit(method, data, formula="y ~ .", options=None, **model):
    built = pf.PLS.from_formula(formula, data, **model)
    (run,) = built.fit_procedures({method.name: method.build(options or {})}, "auto", 0)
    return method.results(built, run)


def without_curvature(method):
    return {"curvature": False} if method.name == "calibration" else {}


def test_it_finds_plain_effects_and_its_parts_agree(method):
    data, new = plain(60), plain(5, seed=1)
    res = fit(method, data, options=without_curvature(method))
    assert (res.method, res.nobs) == (method.name, 60)
    assert "a" in res.selected
    assert res.performance["q2"] > 0.5
    assert_allclose(
        res.predict(new), res.params["Intercept"] + new[[*"abc"]] @ res.params[[*"abc"]]
    )
    assert_allclose(res.predict(data), res.fittedvalues)
    assert_allclose(res.fittedvalues + res.resid, data["y"])
    assert (res.params[[name for name in "abc" if name not in res.selected]] == 0).all()
    assert list(res.summary_frame().query("selected").index) == res.selected
    assert max(map(len, str(res.summary()).splitlines())) <= 80


def test_units_and_the_order_of_columns_do_not_matter(method):
    data = plain(60)
    other = data.assign(a=1000 * data["a"] + 5, y=data["y"] / 100)[[*"cbay"]]
    tolerance = 1e-3 if method.name == "spikeslab" else 1e-8
    assert_allclose(
        100 * fit(method, other).predict(), fit(method, data).predict(), atol=tolerance * 50
    )


def test_its_predictor_holds_no_training_row(method):
    formula = "y ~ a + scale(b) + bs(c, df=4) + cr(d, df=3) + standardize(e)"
    data = plain(300).join(plain(300, seed=1)[["a", "b"]].set_axis(["d", "e"], axis=1))
    data.loc[::5, "a"] = np.nan
    res = fit(method, data, formula)
    stored = pickle.dumps(res.run.predictor)
    # The extremes and the knots are values of some rows.
    assert sum(value.tobytes() in stored for value in data.dropna().to_numpy().ravel()) <= 16
    predictor = pickle.loads(stored)
    assert_allclose(predictor.predict(predictor.read(data)).scores[0], res.predict(data))
    assert_allclose(res.predict(data), res.fittedvalues)


@pytest.mark.parametrize("formula", ["y + c ~ a + b", "I(y > 0) ~ a + b"])
def test_it_takes_a_response_or_says_what_would(method, formula):
    takes_any = method.is_based_on_pls or method.name == "calibration"
    if takes_any or (method.name in ("lasso", "stepwise") and "I(" in formula):
        assert "a" in fit(method, plain(), formula).selected
    else:
        with pytest.raises(
            pf.DataError,
            match=f"{method.title} cannot take .* 'beta', 'wold', 'sr', 'interval'",
        ):
            fit(method, plain(), formula)


def test_it_keeps_covariates_and_drops_what_matters_only_through_them(method):
    data, new = confounded(), confounded(5, seed=1)
    res = fit(method, data, options=without_curvature(method), adjust=["age", "site"])
    assert "cause" in res.selected
    assert abs(res.params["proxy"]) < 0.25 < fit(method, data, "y ~ . - age").params["proxy"]
    assert res.params[["age", "site[b]", "site[c]"]].tolist() == pytest.approx([3, 2, -2], abs=0.5)
    assert not {"age", "site"} & {*res.selected, *res.summary_frame().index}
    columns = new.join(pd.get_dummies(new["site"]).rename(columns="site[{}]".format))
    design = columns.reindex(columns=res.params.index, fill_value=0).assign(Intercept=1.0)
    assert_allclose(res.predict(new), design.astype(float) @ res.params)
    assert_allclose(res.predict(data), res.fittedvalues)
    assert "Adjusted for: age and site" in prose(res.summary())


def test_it_refuses_an_option_that_it_does_not_have(method):
    with pytest.raises(pf.OptionError, match=f"'{method.name}' has no option 'colour'"):
        method.build({"colour": 1})


def test_the_command_line_runs_it_and_no_other(method, tmp_path):
    plain().to_csv(tmp_path / "plain.csv", index=False)
    done = CliRunner().invoke(
        main, ["fit", f"{tmp_path}/plain.csv", "y ~ .", "--method", method.name]
    )
    assert done.stdout.strip() == str(fit(method, plain()).summary()).strip()


def test_an_added_method_joins_the_comparison_its_report_and_stability(added, tmp_path):
    model = pf.VariableSelection.from_formula("y ~ .", plain(60))
    res = model.fit(["lasso", "strongest"], options={"strongest": {"count": 1}})
    assert res["strongest"].selected == ["a"]
    assert res.performance.loc["strongest", "q2"] == pytest.approx(9 / 13, abs=0.15)
    assert "Lasso Strongest" in prose(res.summary())
    assert res.stability(10)["strongest"].to_dict() == pytest.approx(
        {"a": 1, "b": 0, "c": 0}, abs=0.2
    )
    for result in (res, res["strongest"]):
        result.save_report(tmp_path / "page.html", n_resamples=2)
        assert "count=1" in (tmp_path / "page.html").read_text("utf-8")
    assert "Strongest" in prose(model.simulate(methods=["strongest"], replications=2).summary())
    with pytest.raises(pf.OptionError, match="Strongest has no counterpart in R"):
        res["strongest"].to_r()


def test_an_unknown_method_is_refused():
    with pytest.raises(pf.OptionError, match="'strongest' is not allowed"):
        pf.VariableSelection.from_formula("y ~ .", plain()).fit(["strongest"])
    assert (
        "'strongest' is not one of"
        in CliRunner().invoke(main, ["study", "--method", "strongest"]).stderr
    )
