import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import plsformula as pf
from tests.saving.cases import CASES, TRAIN
from tests.tables import METHODS, cement, fit, plain, prose


def test_the_figures_of_a_test_set_follow_their_definitions():
    res, test = fit("pls", plain(100)), plain(50, 1)
    test.loc[0, "y"] = np.nan
    y, frame = test.y[1:], res.get_prediction(test[1:]).summary_frame()
    errors = frame["mean"] - y
    expected = {
        "n": 49,
        "rmse": metrics.root_mean_squared_error(y, frame["mean"]),
        "bias": errors.mean(),
        "sep": errors.std(),
        "slope": np.polyfit(frame["mean"], y, 1)[0],
        "q2": metrics.r2_score(y, frame["mean"]),
        "rpd": y.std() / errors.std(),
        "coverage": y.between(frame["obs_ci_lower"], frame["obs_ci_upper"]).mean(),
    }
    assert res.evaluate(test).drop(["bias_p", "slope_p"]).to_dict() == pytest.approx(expected)
    assert "No reading of the response, so not tested: row 0." in prose(res.test_summary(test))


def test_the_figures_of_two_classes():
    data = plain(300).assign(y=lambda d: np.where(d.y + 3 * d.pop("b") > 2, "fail", "ok"))
    res, test = fit("pls", data[:150]), data[150:]
    expected = {
        "n": 150,
        "accuracy": metrics.accuracy_score(test.y, res.predict(test)),
        "balanced_accuracy": metrics.balanced_accuracy_score(test.y, res.predict(test)),
        "auc": metrics.roc_auc_score(test.y, res.predict(test, which="score")),
    }
    assert res.evaluate(test)[list(expected)].to_dict() == pytest.approx(expected)
    with pytest.warns(pf.PredictionWarning, match="worse .* balanced accuracy"):
        res.evaluate(test.assign(y=test.y.to_numpy()[::-1]))


def test_a_clearly_worse_test_is_said_and_an_ordinary_one_is_not():
    alarms = 0
    for seed in range(40):
        res, test = fit("pls", plain(60, seed), ncomp=3), plain(15, 100 + seed)
        with warnings.catch_warnings(record=True, action="always") as caught:
            res.evaluate(test)
        alarms += len(caught)
        with pytest.warns(pf.PredictionWarning, match="clearly worse than was promised"):
            res.evaluate(test.assign(y=test.y + 1))
    assert alarms <= 2


def test_a_test_summary_says_what_is_wrong_whatever_was_promised():
    res, test = fit("pls", plain(100)), plain(60, 1)
    said = prose(res.test_summary(test.assign(y=test.y - 5)))
    assert re.search(
        r"no better than by the test rows' own mean, is predicted [45]\.\d+ too high", said
    )
    assert "is inside only 0% of its 95% intervals" in said
    assert "too high" not in prose(res.test_summary(test))


def test_rows_that_cannot_be_tested():
    res, test = fit("pls", plain()), plain(20, 1)
    with pytest.warns(pf.PredictionWarning, match="for want of a prediction: row 3"):
        assert res.evaluate(test.assign(a=test.a.mask(test.index == 3)))["n"] == 19
    with pytest.raises(pf.DataError, match="no column 'y', which holds the response"):
        res.evaluate(test.drop(columns="y"))
    with pytest.raises(pf.DataError, match="nothing to test"):
        res.evaluate(test.assign(y=np.nan))


def test_held_out_rows_are_predicted_by_a_fit_without_their_fold():
    data = plain().set_axis([f"r{i}" for i in range(40)])
    res = fit("pls", data, ncomp=2)
    held = res.held_out
    assert held["observed"].equals(data.y)
    for _, rows in held.groupby("fold"):
        refit = fit("pls", data.drop(rows.index), ncomp=2)
        assert_allclose(rows["predicted"], refit.predict(data.loc[rows.index]))
    assert (held.predicted - held.observed).pow(2).mean() == pytest.approx(res.performance.rmse**2)


def test_a_comparison_passes_everything_to_its_best_method():
    res, new = (
        pf.VariableSelection.from_formula("y ~ .", plain(80)).fit(["vip", "stepwise"]),
        plain(9, 1),
    )
    best = res["stepwise"]
    assert res.predict(new).equals(best.predict(new))
    assert res.held_out.equals(best.held_out)
    assert res.evaluate(new).equals(best.evaluate(new))
    assert res.equation() == best.equation()
    with pytest.raises(pf.OptionError, match="Stepwise, has no scores"):
        res.transform(new)


@pytest.mark.parametrize("method", [m for m in METHODS if m in ("pls", "vip", "beta")])
def test_transform_gives_scores_that_reproduce_the_predictions(method):
    res, new = fit(method, plain(), ncomp=2), plain(5, 1)
    assert_allclose(res.transform(plain()), res.scores, atol=1e-12)
    slopes = np.linalg.lstsq(res.scores, plain().y - plain().y.mean())[0]
    assert_allclose(res.transform(new) @ slopes + plain().y.mean(), res.predict(new))
    assert res.transform(new.assign(a=np.nan)).isna().all(axis=None)


def test_predictions_of_a_logarithm_say_so_and_come_with_the_way_back():
    data = plain().assign(y=lambda d: 10**d.y)
    res = fit("pls", data, "log10(y) ~ .")
    frame = res.get_prediction(data).summary_frame()
    assert res.predict(data).name == frame.columns.name == res.evaluate(data).name == "log10(y)"
    assert res.equation().startswith("log10(y) = ")
    assert_allclose(
        frame[["median[y]", "obs_ci_lower[y]", "obs_ci_upper[y]"]], 10 ** frame.iloc[:, :3]
    )


def test_the_equation_of_halds_cement():
    res = pf.Stepwise.from_formula("y ~ .", cement()).fit(0.10, alpha_remove=0.15)
    assert re.fullmatch(r"y = 52\.5773\d+ \+ 1\.4683\d+ \* x1 \+ 0\.66225\d+ \* x2", res.equation())
    assert re.sub(r"\d+\.\d+", "b", res.equation(["y", "x2", "x1"])) == "=b + b * C2 + b * B2"


def as_word(name):
    return f"_{name.replace(' ', '_')}" if " " in name else name


def assert_same(value, expected):
    assert value == (pytest.approx(expected, rel=1e-10) if isinstance(value, float) else expected)


NEED_MORE = (
    "splines",
    "tensor",
    "spectra",
    "baselines",
    "derived-spectrum",
    "interval",
    "lags",
    "lags-in-groups",
    "lags-by-declared-time",
    "lags-by-clock",
    "covariates",
    "dates",
    "matched-sets",
)
# The tests of classes have these.
MANY_CLASSES = ("three-classes", "multinomial-lasso", "discriminant-rule")
WRITTEN_OUT = [name for name in CASES if name not in NEED_MORE + MANY_CLASSES]


@pytest.mark.parametrize("name", WRITTEN_OUT)
def test_the_equation_gives_the_predictions(name):
    res, rows = CASES[name](), TRAIN.rename(columns=as_word)
    functions = {"np": np, "exp": np.exp, "ifelse": np.where, "c": lambda *items: list(items)}
    functions["log"] = lambda x, base=np.e: np.log(x) / np.log(base)
    expected = pd.DataFrame(res.predict(TRAIN))
    for line, (_, column) in zip(res.equation().splitlines(), expected.items(), strict=True):
        code = re.sub("`(.*?)`", lambda name: as_word(name[1]), line.partition(" = ")[2])
        for i in range(10):
            value = eval(code, functions, {key: cells.iloc[i] for key, cells in rows.items()})
            assert_same(value, column.iloc[i])


@pytest.mark.parametrize("name", [name for name in WRITTEN_OUT if name != "scalings"])
def test_the_spreadsheets_formula_gives_the_predictions(name):
    """It has brackets round every operation, so Python can read it after a change of signs."""
    res = CASES[name]()
    functions = {
        "EXP": np.exp,
        "LN": np.log,
        "LOG": lambda x, base: np.log(x) / np.log(base),
        "NOT": np.logical_not,
    }
    functions |= {"IF": np.where, "AND": lambda *x: all(x), "OR": lambda *x: any(x)}
    functions |= {"EXACT": str.__eq__, "TRIM": str.strip, "MAX": max, "MIN": min}
    code = res.equation(TRAIN.columns).splitlines()[0][1:].replace("^", "**").replace("=", "==")
    for i, expected in enumerate(pd.DataFrame(res.predict(TRAIN)).iloc[:10, 0]):
        cells = {
            f"{letter}2": cell
            for letter, cell in zip("ABCDEFGHIJKLMNOPQR", TRAIN.iloc[i], strict=True)
        }
        value = eval(code, functions | {"TRUE": True, "FALSE": False}, cells)
        assert_same(np.asarray(value).item(), expected)


def test_a_spreadsheet_keeps_levels_as_text_and_refuses_what_it_lacks():
    data = plain().assign(g=['")+EVIL("', "u"] * 20)
    assert '(TRIM(E2),""")+EVIL(""")' in fit("pls", data, "y ~ a:g").equation(data.columns)
    with pytest.raises(pf.OptionError, match=r"bs\(a, df=4\)\[1\] cannot be written"):
        CASES["splines"]().equation(TRAIN.columns)


def test_test_rows_are_drawn_over_the_training_rows():
    res, test = fit("pls", plain()), plain(7, 1)
    points = res.plot_predictions(data=test).collections[-1].get_offsets()
    assert_allclose(points, np.column_stack([res.predict(test), test.y]))


def test_scores_are_coloured_by_any_column():
    data = plain().assign(site=["n", "s", "e", None] * 10, day=pd.date_range("2024", periods=40))
    data.loc[5, "y"] = np.nan
    res = fit("pls", data, "y ~ a + b + c", ncomp=2)
    ax = res.plot_scores(color="site")
    assert [(c.get_label().strip(), len(c.get_offsets())) for c in ax.collections] == [
        *(("e", 10), ("n", 10), ("s", 9), ("Missing", 10))
    ]
    for color in ("b", data.b, data.b.to_numpy(), data.b.drop(5).to_numpy()):
        assert_allclose(res.plot_scores(color=color).collections[0].get_array(), data.b.drop(5))
    assert res.plot_scores(color="day").figure.axes[1].get_ylabel() == "day"
    with pytest.raises(pf.OptionError, match="closest is 'site'"):
        res.plot_scores(color="sight")
