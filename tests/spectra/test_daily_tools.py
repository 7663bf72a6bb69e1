import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA

import plsformula as pf
from plsformula.analysis.bias_and_slope import BiasAndSlope
from tests.rates import assert_rare, seeds
from tests.spectra.instruments import CHANNELS, independent, samples
from tests.tables import SEEDS, correlated, plain, prose

pytestmark = pytest.mark.filterwarnings("ignore::plsformula.PredictionWarning")


@settings(max_examples=10)
@given(SEEDS)
def test_the_training_rows_are_kennard_and_stones(seed):
    data = samples(24, seed).set_axis([f"s{i}" for i in range(24)])
    distances = cdist(data[CHANNELS], data[CHANNELS])
    chosen = list(np.unravel_index(distances.argmax(), distances.shape))
    while len(chosen) < 18:
        chosen.append(distances[:, chosen].min(axis=1).argmax())
    train, test = independent(pf.PLS, data).split()
    assert train.tolist() == data.index[sorted(chosen)].tolist()
    assert test.tolist() == data.index.drop(train).tolist()


def test_a_split_of_other_columns_ignores_their_units():
    data = plain()
    other = data.assign(a=1000 * data["a"])
    assert independent(pf.PLS, data).split().test.equals(independent(pf.PLS, other).split().test)


def test_a_split_keeps_groups_whole_and_has_every_class_on_both_sides():
    data = plain(60).assign(batch=np.arange(60) % 20)
    data["y"] = np.where(data["batch"] < 4, "rare", "common")
    train, test = pf.PLS.from_formula("y ~ .", data, groups="batch", time=False).split()
    assert set(data.loc[train, "batch"]).isdisjoint(data.loc[test, "batch"])
    assert data.loc[test, "y"].value_counts().to_dict() == {"common": 12, "rare": 3}


def test_a_series_is_tested_on_its_last_stretch():
    data = (
        plain().assign(day=pd.date_range("2024-01-01", periods=40)).sample(frac=1, random_state=0)
    )
    _, test = pf.PLS.from_formula("y ~ .", data, time="day").split(0.2)
    assert sorted(test) == list(range(32, 40))


def test_a_split_needs_labels_that_tell_rows_apart():
    with pytest.raises(pf.DataError, match="reset_index"):
        independent(pf.PLS, plain().set_axis([0, 1] * 20)).split()


@pytest.mark.parametrize(("data", "scaled"), [(correlated(0), True), (samples(30, 0), False)])
def test_principal_components_agree_with_scikit_learn(data, scaled):
    x = data.drop(columns="y")
    z = (x - x.mean()) / (x.std() if scaled else 1)
    theirs = PCA(3).fit(z)
    ours = independent(pf.PLS, data).pca(3)
    assert_allclose(ours.loadings, theirs.components_.T, atol=1e-9)
    assert_allclose(ours.scores, theirs.transform(z), atol=1e-9)
    assert_allclose(ours.transform(x[::-1]), ours.scores[::-1], atol=1e-9)
    assert_allclose(ours.explained_variance, theirs.explained_variance_ratio_)
    table = ours.diagnostics()
    assert_allclose(
        table["t2"], (theirs.transform(z) ** 2 / theirs.explained_variance_).sum(axis=1)
    )
    assert_allclose(
        table["q"], ((z - theirs.inverse_transform(theirs.transform(z))) ** 2).sum(axis=1)
    )


def test_principal_components_show_a_bad_scan():
    data = samples(50, 0).assign(kind=["a", "b"] * 25)
    data.loc[9, CHANNELS[20:25]] += 0.05
    pca = independent(pf.PLS, data, "y ~ . - kind").pca()
    assert pca.ncomp == 3
    assert pca.diagnostics()["q"].idxmax() == 9
    assert pca.diagnostics().loc[9, "outlier"]
    _, labels = pca.plot_scores(color="kind").get_legend_handles_labels()
    assert {"a", "b"} <= set(map(str.strip, labels))
    assert "Q" in pca.plot_diagnostics().get_ylabel()
    assert "Wavelength" in pca.plot_loadings().get_xlabel()
    with pytest.raises(pf.OptionError, match="49 at most"):
        independent(pf.PLS, data, "y ~ . - kind").pca(50)


def test_predictions_and_errors_by_component_agree_with_scikit_learn():
    data, test = correlated(0), correlated(1)
    folds = np.arange(50) % 5
    res = independent(pf.PLS, data).fit(max_ncomp=5, cv=folds)
    errors = res.errors_by_component(test)
    assert errors.index.tolist() == [0, 1, 2, 3, 4, 5]

    def residuals(ncomp, training, new):
        theirs = PLSRegression(ncomp).fit(training.drop(columns="y"), training["y"])
        return new["y"] - theirs.predict(new.drop(columns="y"))

    for ncomp in (1, 5):
        held_out = pd.concat(residuals(ncomp, data[folds != k], data[folds == k]) for k in range(5))
        parts = (residuals(ncomp, data, data), held_out, residuals(ncomp, data, test))
        assert errors.loc[ncomp].to_dict() == pytest.approx(
            dict(
                zip(
                    ["RMSEC", "RMSECV", "RMSEP"], [(e**2).mean() ** 0.5 for e in parts], strict=True
                )
            )
        )
    assert_allclose(test["y"] - res.predict(test, ncomp=7), residuals(7, data, test))
    assert_allclose(res.predict(test, ncomp=0), data["y"].mean())
    with pytest.raises(pf.OptionError, match="8 at most"):
        res.predict(test, ncomp=9)


@pytest.mark.parametrize("formula", ["I(y > 0) ~ . - x1", "y + x1 ~ ."])
def test_another_number_of_components_is_the_fit_with_that_many(formula):
    model = independent(pf.PLS, correlated(0), formula, adjust=["x2"])
    which = "probability" if "I(" in formula else "response"
    assert_allclose(model.fit(1).predict(which=which, ncomp=3), model.fit(3).predict(which=which))


def test_a_selections_rmsecv_selects_again_in_each_fold():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 300))).add_prefix("x").assign(y=rng.normal(size=40))
    errors = independent(pf.PLS, data).fit(2).select("beta", n_select=15).errors_by_component()
    assert errors.loc[2, "RMSEC"] < 0.6 * errors.loc[0, "RMSEC"]
    assert errors.loc[2, "RMSECV"] > 0.9 * errors.loc[0, "RMSECV"]


def test_bias_and_slope_have_the_classical_t_tests():
    res, test = independent(pf.PLS, plain()).fit(3), plain(30, 1)
    test["y"] = 0.9 * test["y"] + 0.5
    predicted = res.predict(test)
    line = stats.linregress(predicted, test["y"])
    figures = res.evaluate(test)
    assert figures["bias_p"] == pytest.approx(stats.ttest_rel(predicted, test["y"]).pvalue)
    assert figures["slope_p"] == pytest.approx(2 * stats.t.sf((1 - line.slope) / line.stderr, 28))
    said = prose(res.test_summary(test))
    assert "too low on average" in said
    assert f"has a slope of {line.slope:.3f}" in said


@pytest.mark.parametrize("autocorrelation", [0, 0.8])
def test_those_tests_hold_their_level_if_errors_wander(autocorrelation):
    tests = []
    for seed in seeds(400):
        noise = np.random.default_rng(seed).normal(size=(2, 200))
        predicted, errors = lfilter([1], [1, -autocorrelation], noise)
        tests.append(BiasAndSlope.of(predicted + errors, predicted))
    assert_rare((each.bias_p < 0.05 for each in tests), 0.06)
    assert_rare((each.slope_p < 0.05 for each in tests), 0.06)


def test_standards_span_the_spectra_even_in_a_time_series():
    data = samples(40, 0)
    as_series = pf.PLS.from_formula("y ~ .", data, time=True)
    assert as_series.split(0.75).train.tolist() == list(range(10))
    assert as_series.standards(10).equals(independent(pf.PLS, data).split(0.75).train)
    with pytest.raises(pf.OptionError, match="more than the 40 rows"):
        as_series.standards(41)
