import numpy as np
import pandas as pd
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import plsformula as pf
from tests.tables import noise, prose, spectra

SNV = "y ~ snv(span(`900 nm`, `978 nm`)) + temp"


def test_the_first_interval_is_the_one_that_cross_validates_best():
    data, folds = noise(60, 30, 0), np.arange(60) % 4
    data["y"] += 3 * data[["x12", "x13", "x14"]].sum(axis=1)
    res = (
        pf.PLS.from_formula("y ~ .", data)
        .fit(2, cv=folds, rule="onesigma")
        .select("interval", width=5)
    )

    def error(start):
        x = data.iloc[:, 1 + start : 6 + start]
        return np.sum(
            (cross_val_predict(PLSRegression(2), x, data.y, cv=PredefinedSplit(folds)) - data.y)
            ** 2
        )

    best = min(range(0, 30, 5), key=error)
    assert res.bands.to_numpy().tolist() == [[f"x{best}", f"x{best + 4}", 5]]
    assert res.cv_results["rmse"][1] == pytest.approx(np.sqrt(error(best) / 60))


@pytest.mark.parametrize("method", ["interval", "sr"])
def test_noise_looks_like_noise_even_on_the_tuning_curve(method):
    curves = [
        pf.PLS.from_formula("y ~ .", noise(30, 60, s)).fit(1).select(method).cv_results
        for s in range(6)
    ]
    assert np.mean([curve["q2"].iloc[1:].median() for curve in curves]) < 0


def test_an_interval_never_takes_in_an_ordinary_term():
    data = spectra().assign(y=lambda d: d.y + 5 * d.temp)
    bands = pf.PLS.from_formula(SNV, data).fit().select("interval", width=7).bands
    assert bands.iloc[-1].tolist() == ["temp", "temp", 1]


def test_the_selectivity_ratio_is_the_explained_over_the_unexplained_variance():
    pls = pf.PLS.from_formula("y ~ msc(. - temp)", spectra()).fit(scale=False)
    ratio = (
        pls.fittedvalues.to_frame()
        .assign(**dict(zip(pls.selected, pls.model.exog.T[1:], strict=True)))
        .corr()[0][1:]
        ** 2
    )
    assert pls.select("sr", cutoff=10).selected == list(ratio.index[ratio / (1 - ratio) >= 10])
    assert 0 < len(pls.select("sr", cutoff=10).selected) < 20
    assert pls.select("sr").cv_results.index.name == "cutoff"


@pytest.mark.parametrize(
    "options", [{"method": "vip", "width": 5}, {"method": "interval", "cutoff": 1}]
)
def test_options_of_another_selection_are_refused(options):
    with pytest.raises(pf.OptionError, match="does not apply"):
        pf.PLS.from_formula(SNV, spectra()).fit().select(**options)


def test_summaries_speak_of_bands():
    res = pf.VariableSelection.from_formula(SNV, spectra()).fit(
        ["vip", "sr", "interval"], outer_cv=None
    )
    vip = res["vip"]
    runs = [
        vip.model.term_names[vip.model.term_names.index(b.first) :][: b.size]
        for b in vip.bands.itertuples()
    ]
    assert [name for run in runs for name in run] == vip.selected
    widest = vip.bands.loc[vip.bands["size"].idxmax()]
    assert f"{widest['first']} to {widest['last']}" in vip.summary().findings
    assert "summed over each band" in prose(res.summary())
    assert "near-copies" not in prose(res.summary())


def test_a_method_that_keeps_everything_does_not_merge_the_bands():
    options = {"beta": {"n_select": 41}}
    res = pf.VariableSelection.from_formula(SNV, spectra()).fit(
        ["vip", "beta"], options=options, outer_cv=None
    )
    assert len(res.summary().tables[-1].body) == len(res["vip"].bands) > 1


def test_numbered_names_are_drawn_as_a_spectrum_only_if_they_are_one():
    rng = np.random.default_rng(0)
    diluted = rng.lognormal(size=(80, 149)) * rng.lognormal(size=(80, 1))
    for values, is_line in ((diluted, False), (diluted.cumsum(axis=1), True)):
        data = pd.DataFrame(values, columns=[f"M{j}" for j in range(1, 150)])
        res = pf.PLS.from_formula("y ~ .", data.assign(y=data.M9 + data.M80)).fit(2)
        assert bool(res.plot_vip().patches) != is_line


def test_an_ordinary_term_is_drawn_beside_the_spectrum():
    ax = pf.PLS.from_formula(SNV, spectra()).fit().plot_vip()
    assert ax.get_xlabel() == "Wavelength (nm)"
    assert [label.get_text() for label in ax.get_xticklabels(minor=True)] == ["temp"]
