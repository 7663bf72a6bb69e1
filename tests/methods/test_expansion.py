"""A fit that derives its own columns predicts, flags rows and is saved by the common code."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.special import expit

import plsformula as pf
from plsformula.saving.file import checksum
from tests.methods.expanding import fit_with
from tests.saving.cases import SPAN, table
from tests.tables import SEEDS

FORMULA = "y ~ a + g + b + idle + c"


def bent(n=300, seed=0):
    """y bends in b, and the slope of a grows once c is above its median."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 5)), columns=["a", "b", "idle", "c", "z"])
    data["g"] = rng.choice(list("uvw"), n)
    b, c = (np.maximum(data[name] - data[name].median(), 0) for name in "bc")
    return data.assign(y=3 * b + 2 * data.a * c + data.z + 0.3 * rng.normal(size=n))


def fitted(name, formula, data, **model):
    model = pf.VariableSelection.from_formula(formula, data, groups=False, time=False, **model)
    return fit_with(name, model)


def reloaded(res, tmp_path):
    res.save(tmp_path / "model.json")
    return pf.load(tmp_path / "model.json")


def derived_by_hand(data, train):
    b, c = (np.maximum(data[name] - train[name].median(), 0) for name in "bc")
    return data.assign(bend=b, pair=data.a * c)


@given(SEEDS)
@settings(max_examples=5)
def test_it_is_least_squares_on_the_derived_columns(seed):
    data, new = bent(seed=seed), bent(20, seed + 1)
    res = fitted("bends", FORMULA, data, adjust=["z"])
    peer = smf.ols("y ~ z + bend + pair", derived_by_hand(data, data)).fit()
    assert res.selected == ["a", "b", "c"]
    assert_allclose(res.params[res.params != 0], peer.params)
    assert_allclose(res.fittedvalues, peer.fittedvalues)
    assert_allclose(
        res.predict(new[["a", "b", "c", "z"]]), peer.predict(derived_by_hand(new, data))
    )


def test_the_knots_are_learnt_again_in_each_fold():
    data = bent()
    held_out = fitted("bends", FORMULA, data, adjust=["z"]).held_out
    for _, test in held_out.groupby("fold"):
        train = data.drop(test.index)
        peer = smf.ols("y ~ z + bend + pair", derived_by_hand(train, train)).fit()
        assert_allclose(
            test["predicted"], peer.predict(derived_by_hand(data.loc[test.index], train))
        )


def test_classes_get_logistic_regression_on_the_derived_columns(tmp_path):
    data = bent(1500)
    data["y"] = np.random.default_rng(1).random(len(data)) < expit(data.y - data.z - 1)
    res = fitted("bends", FORMULA, data)
    peer = smf.logit("I(1 * y) ~ bend + pair", derived_by_hand(data, data)).fit(disp=0)
    for model in (res, reloaded(res, tmp_path)):
        assert_allclose(model.predict(data, which="probability")[True], peer.predict(), atol=1e-8)


@pytest.mark.parametrize("response", ["y", "grade", "g"])
def test_a_chosen_preprocessing_equals_the_same_one_in_the_formula(response, tmp_path):
    data, new = table(60, 0), table(8, 1)
    res = fitted("corrected", f"{response} ~ {SPAN}", data)
    formula = f"{response} ~ savgol(msc({SPAN}), 5, 2, deriv=1)"
    peer = pf.PLS.from_formula(formula, data, groups=False, time=False).fit(2)
    saved = reloaded(res, tmp_path)
    assert_allclose(saved.predict(new, which="score"), peer.predict(new, which="score"))
    assert res.performance["rmse"] == pytest.approx(peer.performance["rmse"])
    frames = (model.get_prediction(new).summary_frame() for model in (res, saved))
    pd.testing.assert_frame_equal(*frames)


def test_a_variable_that_acts_only_through_a_bend_is_ranked_by_its_slopes():
    data = bent().assign(y=lambda d: d.y + 20 * np.maximum(d.b - d.b.median(), 0))
    assert "the strongest first: b, " in fitted("bends", "y ~ . - g", data).summary().findings


def test_summaries_of_a_chosen_preprocessing_show_no_effect_of_zero(tmp_path):
    res = fitted("corrected", f"y ~ {SPAN}", table(60, 0))
    assert re.search(r"^\S.* derived\b", str(res.summary()), re.MULTILINE)
    assert "Coefficient" not in str(reloaded(res, tmp_path).summary())


def test_a_saved_model_predicts_flags_and_prints_as_its_result_does(tmp_path):
    data, new = bent(), bent(30, 1)
    data.loc[::9, "idle"] = np.nan
    new.loc[0, "b"] = 40.0
    res = fitted("bends", FORMULA, data, adjust=["z"], missing="impute")
    saved = reloaded(res, tmp_path)
    frame = saved.get_prediction(new).summary_frame()
    pd.testing.assert_frame_equal(frame, res.get_prediction(new).summary_frame())
    assert frame["reason"][0].startswith("out of range: b = 40")
    assert saved.inputs == ["a", "b", "c", "z"]
    for model in (res, saved):
        assert "Derived columns" in str(model.summary())
        assert "a * max(c " in str(model.summary())
        right_side = model.equation().partition(" = ")[2]
        assert_allclose(eval(right_side, {"np": np}, new), frame["mean"])
    assert "MAX((B2" in saved.equation(sheet=new.columns)
    assert "Derived columns" in res.report_html(n_resamples=2)


def shapes_by_hand(data, train):
    """The columns of the method "shapes", with the parabola written piece by piece."""
    low, high = train.c.quantile([0.25, 0.75])
    half = (high - low) / 2
    distance = (data.c - (low + high) / 2).abs()
    return data.assign(
        step=1.0 * (data.b > train.b.quantile(0.4, interpolation="lower")),
        curve=np.where(distance <= half, distance**2, half**2 + 2 * half * (distance - half)),
        pair=(data.b - train.b.mean()) * (data.c - train.c.mean()),
    )


@given(SEEDS)
@settings(max_examples=5)
def test_steps_parabolas_and_centred_products_are_predicted_saved_and_written(
    tmp_path_factory, seed
):
    data = bent(seed=seed)
    # The training rows include the one that lies exactly on the step.
    new = pd.concat([data, bent(20, seed + 1)], ignore_index=True)
    res = fitted("shapes", "y ~ a + g + idle + b + c", data)
    formula = "y ~ step + curve + pair + a:step + step:curve"
    peer = smf.ols(formula, shapes_by_hand(data, data)).fit()
    expected = peer.predict(shapes_by_hand(new, data))
    for model in (res, reloaded(res, tmp_path_factory.mktemp("shapes"))):
        assert_allclose(model.get_prediction(new).summary_frame()["mean"], expected, atol=1e-9)
        right_side = model.equation().partition(" = ")[2]
        assert_allclose(eval(right_side, {"np": np}, new), expected, atol=1e-9)


def test_a_step_keeps_its_knot_when_the_coefficients_are_rounded():
    data = bent()
    knot = data.b.quantile(0.4, interpolation="lower")
    res = fitted("shapes", "y ~ a + b + c", data)
    assert f"(b > {knot})" in res.equation(digits=2)
    assert f"((1*B2)>(-{-knot}))" in res.equation(sheet=data.columns, digits=2)


def test_a_name_inside_a_shape_stays_text():
    data = bent().rename(columns={"b": "<b>=1+1</b>", "c": "flow (t/h)"})
    res = fitted("shapes", "y ~ a + `<b>=1+1</b>` + `flow (t/h)`", data)
    assert "(`<b>=1+1</b>` > " in res.equation()
    assert "np.maximum(`flow (t/h)`, " in res.equation()
    assert "1+1" not in res.equation(sheet=data.columns)
    assert "<b>=1+1" not in res.summary().as_html()


def test_a_parabola_is_explained_only_where_one_is_shown(tmp_path):
    res = fitted("shapes", "y ~ a + b + c", bent())
    for model in (res, reloaded(res, tmp_path)):
        assert re.search(r"^parabola\(x, low, high\) is .*\.$", str(model.summary()), re.MULTILINE)
        assert re.search(r"^c +derived\b", str(model.summary()), re.MULTILINE)
        # Only the step is then left.
        assert "parabola" not in str(model.summary(max_rows=1))
    assert "parabola" not in str(fitted("bends", FORMULA, bent()).summary())


def test_the_report_gives_the_equation_of_a_model_that_has_only_derived_columns():
    page = fitted("shapes", "y ~ a + b + c", bent()).report_html(n_resamples=2)
    assert "uses no variable" not in page
    assert "np.minimum(np.maximum(c, " in page


def test_a_parabola_whose_range_is_reversed_is_refused(tmp_path):
    content = json.loads(fitted("shapes", FORMULA, bent()).to_json())
    content["expansion"]["functions"][1].update(low=1.0, high=0.0)
    content["checksum"] = checksum(json.dumps(content))
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(pf.ModelFileError, match="is damaged"):
        pf.load(tmp_path / "model.json")


def test_an_imputed_value_widens_the_interval_through_a_bend():
    """b acts only through its hinge. At its mean, the chord across the kink has half the slope."""
    data = bent(2000)
    res = fitted("bends", FORMULA, data, adjust=["z"], missing="mean")
    frame = res.get_prediction(pd.DataFrame({"a": 0, "b": [0, np.nan], "c": 0, "z": 0}))
    known, imputed = (frame.summary_frame().eval("obs_ci_upper - mean") / 1.96) ** 2
    assert imputed - known == pytest.approx((3 / 2) ** 2, rel=0.15)


def test_a_row_that_cannot_be_preprocessed_is_named():
    data, new = table(60, 0), table(3, 1)
    channels = data.filter(like=" nm").columns
    res = fitted("corrected", f"y ~ {SPAN}", data)
    new.loc[1, channels] = 1.0
    with pytest.raises(pf.DataError, match=r"row 1.*no value"):
        res.predict(new)
    frame = res.get_prediction(new).summary_frame()
    assert frame["mean"].isna().tolist() == [False, True, False]
    assert frame["reason"][1].startswith("no prediction: the model's own preprocessing")
    data.loc[5, channels] = 1.0
    with pytest.raises(pf.DataError, match="no value in 1 of the training rows"):
        fitted("corrected", f"y ~ {SPAN}", data)


@pytest.mark.parametrize(
    "damage",
    [
        lambda expansion: expansion["functions"][0]["of"].update(column=99),
        lambda expansion: expansion["functions"][0].update(kind="eval"),
        lambda expansion: expansion["mean"].pop(),
        lambda expansion: expansion["coef"][0].append(1.0),
    ],
)
def test_a_damaged_expansion_is_refused(damage, tmp_path):
    content = json.loads(fitted("bends", FORMULA, bent()).to_json())
    damage(content["expansion"])
    content["checksum"] = checksum(json.dumps(content))
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(pf.ModelFileError, match="is damaged"):
        pf.load(tmp_path / "model.json")
