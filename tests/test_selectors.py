import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import plsformula as pf
from plsformula import selectors
from tests.tables import correlated, fit, noise, plain

SELECTORS = {
    "vip": selectors.VIPSelector,
    "beta": selectors.BetaSelector,
    "lasso": selectors.LassoSelector,
    "stepwise": selectors.StepwiseSelector,
    "spikeslab": selectors.SpikeSlabSelector,
}


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize("method", SELECTORS)
def test_scikit_learns_checks(method):
    outcomes = check_estimator(SELECTORS[method](), on_skip=None)
    not_passed = {check["check_name"] for check in outcomes if check["status"] != "passed"}
    assert not_passed <= {"check_array_api_input"}  # It runs only under SCIPY_ARRAY_API.


@pytest.mark.parametrize("method", SELECTORS)
def test_same_selection_as_the_model_after_preprocessing(method):
    data = correlated(0)
    pipeline = make_pipeline(StandardScaler(), SELECTORS[method]()).set_output(transform="pandas")
    kept = pipeline.fit_transform(data.drop(columns="y"), data.y)
    assert list(kept) == list(pipeline.get_feature_names_out()) == fit(method, data).selected


@pytest.mark.parametrize(
    ("method", "model", "selection"),
    [
        ("vip", pf.PLS, {"cutoff": 1.0}),
        ("beta", pf.PLS, {"n_select": None}),
        ("lasso", pf.Lasso, {}),
        ("stepwise", pf.Stepwise, {}),
        ("spikeslab", pf.SpikeSlab, {}),
    ],
)
def test_a_selector_has_its_models_options_and_defaults(method, model, selection):
    _, *parameters = inspect.signature(model.fit).parameters.values()
    expected = {parameter.name: parameter.default for parameter in parameters}
    expected |= {"cv": None, "random_state": expected["rng"], **selection}
    del expected["rng"]
    expected |= {"adjust": ()} | ({} if method == "spikeslab" else {"classes": "auto"})
    expected |= {"family": None} if model is not pf.PLS else {}
    assert SELECTORS[method]().get_params() == expected


def test_options_reach_the_model():
    x, y = plain()[["a", "b", "c"]], plain().y
    lasso = selectors.LassoSelector(tune="fraction").fit(x, y).result_
    assert lasso.cv_results.index.name == "fraction"
    stepwise = selectors.StepwiseSelector([0.02, 0.3]).fit(x, y).result_
    assert list(stepwise.cv_results.index) == [0.02, 0.3]
    slab = selectors.SpikeSlabSelector(mc_error=0.002).fit(x, y).result_
    assert slab.mc_error == fit("spikeslab", plain(), mc_error=0.002).mc_error


def test_grid_search():
    data = plain()
    pipeline = make_pipeline(selectors.BetaSelector(), LinearRegression())
    search = GridSearchCV(pipeline, {"betaselector__n_select": [1, 2]})
    assert search.fit(data[["a", "b", "c"]], data.y).best_params_ == {"betaselector__n_select": 2}


def test_cross_val_score_does_not_flatter_noise():
    data = noise(50, 500, 0)
    pipeline = make_pipeline(selectors.VIPSelector(ncomp=2), LinearRegression())
    assert cross_val_score(pipeline, data.drop(columns="y"), data.y).mean() < 0


def test_classes_and_groups():
    data, groups = plain(80), np.arange(80) % 8
    labels = np.where(data.y > 0, "high", "low")
    pipeline = make_pipeline(selectors.VIPSelector(), LogisticRegression())
    pipeline.fit(data[["a", "b", "c"]], labels, vipselector__groups=groups)
    assert "a" in pipeline[0].get_feature_names_out()
    assert sum(len(set(groups[fold])) for fold in pipeline[0].result_.folds) == 8


@pytest.mark.parametrize("wrap", [pd.Categorical, lambda y: pd.Series(y, dtype="category")])
def test_a_categorical_response_holds_classes_whatever_its_labels(wrap):
    x, y = load_iris(return_X_y=True)
    assert selectors.VIPSelector().fit(x, wrap(y + 1)).result_.confusion().index.tolist() == [
        1,
        2,
        3,
    ]
    assert "auc" in selectors.VIPSelector(classes=np.True_).fit(x, y + 1).result_.performance
    assert "auc" not in selectors.VIPSelector(classes=False).fit(x, wrap(y + 1)).result_.performance
