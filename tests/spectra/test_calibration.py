import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import plsformula as pf
from plsformula.methods.calibration.stacking import stacking_weights
from plsformula.numerics.arrays import blocks
from tests.rates import assert_mean, assert_rare, holds, seeds
from tests.spectra.instruments import CHANNELS, NM, independent, rmse, samples
from tests.tables import SEEDS, plain, prose


def calibrate(data, formula="y ~ .", model=None, **options):
    return independent(pf.Calibration, data, formula, **(model or {})).fit(**options)


def over_plain_pls(training, test, **options):
    plain_pls = independent(pf.PLS, training).fit()
    return rmse(calibrate(training, **options), test) / rmse(plain_pls, test)


@holds(runs=5)
def test_it_removes_scatter(seed):
    training, test = samples(50, seed, scatter=0.3), samples(200, seed + 1, scatter=0.3)
    assert over_plain_pls(training, test, curvature=False) < 0.4
    assert "SNV" in calibrate(training).recipe.partition(";")[0]


@holds(runs=5)
def test_it_follows_a_curve_that_no_line_can(seed):
    def curved(data):
        return data.assign(y=data["y"] + 0.2 * data["y"] ** 2)

    training, test = curved(samples(80, seed)), curved(samples(200, seed + 1))
    assert over_plain_pls(training, test) < 0.25
    assert over_plain_pls(training, test, curvature=False) > 0.5


@holds(runs=5)
def test_it_finds_the_analytes_band_and_leaves_a_noisy_end(seed):
    def noisy(data, seed):
        noise = np.random.default_rng(seed).normal(0, 2, (len(data), 20))
        return data.assign(**(data[CHANNELS[-20:]] + noise))

    training, test = noisy(samples(40, seed), seed), noisy(samples(200, seed + 1), seed + 1)
    res = calibrate(training)
    first, last = (int(name[:4]) for name in res.regions.loc[0, ["first", "last"]])
    assert first < 1070
    assert 1045 < last < 1110
    assert rmse(res, test) < 0.15
    assert res.regions.loc[0, "first"] in prose(res.summary())


def test_on_a_small_table_that_plain_pls_suits_the_search_costs_little():
    ratios = [
        over_plain_pls(samples(20, seed, noise=0.03), samples(200, seed + 1, noise=0.03))
        for seed in seeds(15)
    ]
    assert_mean(np.log(ratios), at_most=np.log(1.03))


@pytest.mark.slow
def test_on_noise_its_held_out_error_is_honest():
    results = []
    for seed in seeds(10):
        y = np.random.default_rng([seed, 1]).normal(size=30)
        results.append(calibrate(samples(30, seed, noise=0.05).assign(y=y), max_ncomp=6))
    assert_mean((res.performance["q2"] for res in results), at_most=0)
    claims = ("may be chance" not in prose(res.summary()) and res.selected for res in results)
    assert_rare(map(bool, claims), 0.05)


def test_held_out_rows_have_no_part_in_their_own_predictions():
    data = samples(36, 0, scatter=0.2).mask(np.random.default_rng(0).random((36, 51)) < 0.002)
    data = data.dropna(subset="y")
    folds = pd.Series(np.arange(len(data)) % 3, data.index)
    model = {"missing": "impute"}
    held_out = calibrate(data, model=model, cv=folds).held_out
    rest = folds != 0
    refit = calibrate(data[rest], model=model, cv=folds[rest])
    assert_allclose(held_out["predicted"][~rest], refit.predict(data[~rest]), rtol=1e-6)


@pytest.mark.parametrize("adjust", [None, ["temp"]])
def test_one_model_alone_is_the_pls_that_its_row_describes(adjust):
    data = samples(40, 1, scatter=0.2).assign(temp=np.random.default_rng(0).normal(size=40))
    data["y"] += data["temp"] * bool(adjust)
    spectrum = "span(`1000 nm`, `1196 nm`)"
    options = {"combine": False, "regions": False, "curvature": False}
    res = calibrate(data, f"y ~ {spectrum}", {"adjust": adjust}, **options)
    (member,) = res.members.itertuples()
    formula = f"y ~ {member.preprocessing.replace('X', spectrum)}"
    pls = independent(pf.PLS, data, formula, adjust=adjust).fit(member.ncomp, scale=member.scale)
    assert_allclose(res.predict(data), pls.predict(data), rtol=1e-8)
    assert member.rmsecv == pytest.approx(pls.cv_results["rmse"].iloc[-1])
    assert f"PLS with {member.ncomp} components" in res.recipe


def test_a_tall_table_gives_the_same_model_from_its_cross_products(monkeypatch):
    data = samples(130, 2, scatter=0.2)
    from_cross_products = calibrate(data, max_ncomp=8)
    monkeypatch.setattr(blocks, "TALL", 100)
    assert_allclose(
        calibrate(data, max_ncomp=8).predict(), from_cross_products.predict(), rtol=1e-6
    )


def test_units_do_not_matter():
    data = samples(40, 3, scatter=0.2).assign(temp=np.random.default_rng(0).normal(size=40))
    other = data.assign(**(1000 * data[CHANNELS]), temp=data["temp"] / 50 + 9, y=data["y"] / 7 + 3)
    assert_allclose(7 * (calibrate(other).predict() - 3), calibrate(data).predict(), atol=1e-5)


@holds(runs=5)
def test_other_columns_and_covariates_keep_their_effects(seed):
    def table(n, seed):
        rng = np.random.default_rng([seed, 2])
        data = samples(n, seed, scatter=0.2)
        data = data.assign(temp=rng.normal(300, 50, n), site=rng.choice(["a", "b"], n))
        return data.assign(y=data["y"] + data["temp"] / 25 + 3 * (data["site"] == "b"))

    res = calibrate(table(80, seed), model={"adjust": ["site"]})
    assert rmse(res, table(200, seed + 1)) < 0.2
    assert res.summary_frame().loc["temp", "coef"] == pytest.approx(1 / 25, rel=0.1)


def test_its_slopes_are_those_of_its_predictions():
    data = samples(60, 4, scatter=0.2).assign(temp=np.random.default_rng(0).normal(size=60))
    res = calibrate(data.assign(y=data["y"] ** 2 + data["temp"]))
    assert res.members["curved"].any()
    mean = data.drop(columns="y").mean()
    steps = 1e-6 * pd.DataFrame(np.eye(len(mean)), columns=mean.index)
    slopes = (res.predict(mean + steps) - res.predict(mean - steps)) / 2e-6
    assert_allclose(res.summary_frame()["coef"], slopes, atol=1e-5 * slopes.abs().max())


def test_each_of_several_responses_gets_the_model_that_it_would_alone():
    data = samples(40, 5, scatter=0.2)
    data["z"] = data["1152 nm"] - data["1100 nm"]
    both = calibrate(data, "y + z ~ .", max_ncomp=6)
    assert_allclose(both.predict()["z"], calibrate(data, "z ~ . - y", max_ncomp=6).predict())
    assert "The model of z" in both.recipe


@pytest.mark.parametrize("edges", [[5], [3.3, 6.7]])
def test_it_takes_classes(edges, tmp_path):
    def classed(data):
        return data.assign(y=np.array(["low", "mid", "top"])[np.digitize(data["y"], edges)])

    accuracies = []
    for seed in seeds(3):
        res = calibrate(classed(samples(90, seed, scatter=0.3)), max_ncomp=8)
        test = classed(samples(200, seed + 1, scatter=0.3))
        accuracies.append((res.predict(test) == test["y"]).mean())
    assert np.mean(accuracies) > 0.85
    res.save(tmp_path / "m.json")
    probabilities = pf.load(tmp_path / "m.json").predict(test, which="probability")
    assert_allclose(probabilities, res.predict(test, which="probability"))
    assert_allclose(probabilities.sum(axis=1), 1)


def test_a_flat_spectrum_rules_out_snv_in_training_and_is_flagged_later():
    data = samples(40, 6, scatter=0.3)
    with_flat = data.copy()
    with_flat.loc[7, CHANNELS] = 0.0
    res = calibrate(with_flat, max_ncomp=6)
    assert "SNV" not in res.recipe
    assert res.held_out["predicted"].notna().all()
    frame = calibrate(data, max_ncomp=6).get_prediction(with_flat).summary_frame()
    assert frame["mean"].isna().tolist() == (data.index == 7).tolist()
    assert frame.loc[7, "reason"].startswith("no prediction")


def test_it_joins_the_default_comparison_of_a_spectrum_alone(tmp_path):
    res = independent(pf.VariableSelection, samples(40, 7, scatter=0.3)).fit()
    assert res.best == "calibration"
    assert res.summary_frame()["votes"].max() <= 4
    assert res["calibration"].recipe in prose(res.summary())
    res.save_report(tmp_path / "page.html", n_resamples=2)
    assert "has no equation to copy" in (tmp_path / "page.html").read_text("utf-8")
    assert "calibration" not in pf.VariableSelection.from_formula("y ~ .", plain()).fit().methods


def test_columns_that_are_no_spectrum_are_not_preprocessed():
    data = samples(30, 8, scatter=0.3)
    shuffled = data[[*np.random.default_rng(0).permutation(CHANNELS), "y"]]
    res = calibrate(shuffled, max_ncomp=5)
    assert set(res.members["preprocessing"]) == {"X"}
    assert "No preprocessing was tried" in prose(res.summary())


def test_falling_wavenumbers_are_a_spectrum_too():
    data = samples(40, 9, scatter=0.3).set_axis([*(1e7 / NM).round(1), "y"], axis=1)
    assert "SNV" in calibrate(data, max_ncomp=5).recipe


def test_it_needs_folds():
    with pytest.raises(pf.OptionError, match="cv=None"):
        calibrate(samples(20, 0), cv=None)


@settings(max_examples=15)
@given(SEEDS)
def test_the_weights_minimise_the_penalised_error(seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(4, 25)) * rng.uniform(0.3, 2, (4, 1)) + rng.normal(size=25)
    variance = (errors**2).mean(axis=1).min()

    def objective(w):
        return ((w @ errors) ** 2).sum() / variance + ((w - [1, 0, 0, 0]) ** 2).sum() / 0.2**2

    adds_to_one = {"type": "eq", "fun": lambda w: w.sum() - 1}
    best = minimize(objective, np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints=adds_to_one)
    assert_allclose(stacking_weights(errors[:, None]), best.x, atol=0.02)
