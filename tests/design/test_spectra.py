from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from chemotools.baseline import PolynomialCorrection
from chemotools.derivative import SavitzkyGolay
from chemotools.scale import NormScaler
from chemotools.scatter import (
    ExtendedMultiplicativeScatterCorrection,
    MultiplicativeScatterCorrection,
    StandardNormalVariate,
)
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression

import plsformula as pf
from tests.tables import SEEDS, prose, spectra

X = "span(`900 nm`, `978 nm`)"


def columns(formula, data, **options):
    return pf.PLS.from_formula(formula, data, **options).exog[:, 1:]


def raw(data):
    return data.filter(like="nm").to_numpy()


def snv(x):
    return (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, ddof=1, keepdims=True)


def msc(x, train=None):
    reference = (x if train is None else train).mean(axis=0)
    slope, offset = np.polyfit(reference, x.T, 1)
    return (x - offset[:, None]) / slope[:, None]


def test_the_steps_agree_with_chemotools():
    """It divides by n where we divide by n - 1, and by default pads the ends of a filter."""
    data, x = spectra(), raw(spectra())
    theirs = StandardNormalVariate().fit_transform(x) * np.sqrt(39 / 40)
    assert_allclose(columns(f"y ~ snv({X})", data), theirs, atol=1e-12)
    theirs = MultiplicativeScatterCorrection().fit_transform(x)
    assert_allclose(columns(f"y ~ msc({X})", data), theirs, atol=1e-10)
    theirs = SavitzkyGolay(11, 2, 1, mode="interp").fit_transform(x)
    assert_allclose(columns(f"y ~ savgol({X}, 11, 2, deriv=1)", data), theirs, atol=1e-12)


@pytest.mark.parametrize(
    ("term", "theirs"),
    [
        ("detrend({})", PolynomialCorrection(order=2).fit_transform),
        ("detrend({}, order=1)", PolynomialCorrection(order=1).fit_transform),
        ("emsc({})", ExtendedMultiplicativeScatterCorrection().fit_transform),
        ("emsc({}, 4)", ExtendedMultiplicativeScatterCorrection(order=4).fit_transform),
        ("normalize({})", NormScaler(2).fit_transform),
        ("normalize({}, norm=1)", NormScaler(1).fit_transform),
        ("log2({})", np.log2),
        ("log1p({})", np.log1p),
    ],
)
def test_baselines_norms_and_logarithms_agree_with_chemotools_and_numpy(term, theirs):
    data = spectra().drop(columns="temp")
    for argument in (X, "."):
        assert_allclose(columns(f"y ~ {term.format(argument)}", data), theirs(raw(data)), atol=1e-8)


@settings(max_examples=10, deadline=None)
@given(SEEDS)
def test_pqn_undoes_a_dilution_that_a_few_large_changes_would_hide_from_the_total(seed):
    rng = np.random.default_rng(seed)
    peaks = np.tile(rng.lognormal(0, 1, 12), (21, 1))
    peaks[:, :3] *= rng.lognormal(0, 2, (21, 3))
    dilution = rng.uniform(0.2, 5, 21)
    data = pd.DataFrame(peaks * dilution[:, None]).add_prefix("m").assign(y=rng.normal(size=21))
    data.loc[4, "m1"] = np.nan
    normalised = columns("y ~ pqn(.)", data, missing="impute")
    assert np.argwhere(np.isnan(normalised)).tolist() == [[4, 1]]
    # The unchanged peaks' reference is that of the median dilution.
    assert_allclose(normalised[:, 3:], peaks[:, 3:] * np.median(dilution))


@pytest.mark.parametrize(
    ("step", "expected"), [("pqn", False), ("normalize", False), ("snv", True)]
)
def test_normalising_a_table_of_numbered_peaks_does_not_make_it_a_spectrum(step, expected):
    peaks = pd.DataFrame(np.random.default_rng(0).lognormal(size=(20, 41))).add_prefix("m")
    assert pf.PLS.from_formula(f"m0 ~ {step}(.)", peaks).dataset.has_spectrum == expected


@pytest.mark.parametrize("step", ["emsc", "pqn"])
def test_a_reference_spectrum_is_learnt_from_each_folds_training_rows(step):
    data, formula = spectra(), f"y ~ {step}({X})"
    res = pf.PLS.from_formula(formula, data).fit(3, cv=4)
    held_out = res.held_out
    for _, fold in held_out.groupby("fold"):
        refit = pf.PLS.from_formula(formula, data.drop(fold.index)).fit(3, cv=None)
        assert_allclose(refit.predict(data.loc[fold.index]), fold["predicted"])


def test_the_callers_own_normalize_is_used_on_one_column_and_is_ambiguous_on_several():
    def normalize(values):
        return values / 2

    data = spectra()
    model = pf.PLS.from_formula("y ~ normalize(temp)", data)
    assert_allclose(model.exog[:, -1], normalize(data["temp"]))
    with pytest.raises(pf.FormulaError, match="Give yours another name"):
        pf.PLS.from_formula(f"y ~ normalize({X})", data)


STEPS = {
    "snv({})": snv,
    "msc({})": msc,
    "savgol({}, 7, 3)": lambda x: savgol_filter(x, 7, 3),
    "log10({})": np.log10,
}


@pytest.mark.parametrize("order", list(permutations(STEPS, 3)))
def test_steps_nest_in_any_order_and_keep_the_names(order):
    data, term, x = spectra(), X, raw(spectra())
    for step in order:
        with np.errstate(invalid="ignore"):
            term, x = step.format(term), x if np.isnan(x).any() else STEPS[step](x)
    if np.isnan(x).any():
        with pytest.raises(
            pf.DataError, match=r"log10\(\) has no value in row 0, .*'9\d\d nm', after"
        ):
            pf.PLS.from_formula(f"y ~ {term}", data)
        return
    model = pf.PLS.from_formula(f"y ~ {term} + temp", data)
    assert model.term_names == [*data.filter(like="nm"), "temp"]
    assert_allclose(model.exog[:, 1:-1], x, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("term", [X, "span('978 nm', '900 nm')", ".", ". - temp"])
def test_ways_to_name_the_spectrum(term):
    data = spectra().assign(sample=[f"s{i}" for i in range(60)])
    assert_allclose(columns(f"y ~ snv({term}) - temp", data), snv(raw(data)))


def test_matrix_names_and_bare_numbers():
    data = spectra()
    assert_allclose(
        columns("y ~ snv(NIR)", data.rename(columns=lambda c: f"NIR.{c}" if "nm" in c else c)),
        snv(raw(data)),
    )
    numbered = data.rename(columns=lambda c: int(c[:3]) if "nm" in c else c)
    assert pf.PLS.from_formula("y ~ log(span(900, 904))", numbered).term_names == [900, 902, 904]


def test_a_part_is_removed_after_the_step_and_two_versions_are_told_apart():
    data = spectra()
    assert_allclose(
        columns(f"y ~ snv({X}) - span(`900 nm`, `918 nm`)", data), snv(raw(data))[:, 10:]
    )
    names = pf.PLS.from_formula(f"y ~ {X} + snv({X})", data).term_names
    assert (names[0], names[40]) == ("900 nm", "snv(900 nm)")


@pytest.mark.parametrize("n", [30, 200])
def test_msc_is_learnt_in_each_training_fold(n):
    data, folds = spectra(n), np.arange(n) % 3
    data.iloc[folds == 0, :40] += np.linspace(0, 3, 40) ** 2  # They would move the reference.
    res, x = pf.PLS.from_formula(f"y ~ msc({X})", data).fit(3, scale=False, cv=folds), raw(data)
    expected = np.empty(n)
    for test in (folds == k for k in range(3)):
        pls = PLSRegression(3, scale=False).fit(msc(x[~test]), data.y[~test])
        expected[test] = pls.predict(msc(x[test], x[~test]))
    assert_allclose(res.held_out["predicted"], expected, rtol=1e-7)
    assert res.cv_results["rmse"][3] == pytest.approx(np.sqrt(np.mean((expected - data.y) ** 2)))


def test_the_reference_comes_from_the_rows_used_and_serves_new_rows():
    data = spectra()
    data.loc[:9, "y"] = np.nan
    res = pf.PLS.from_formula(f"y ~ msc({X})", data, subset=data.index < 50).fit(2)
    expected = msc(raw(data), raw(data)[10:50]) @ res.params[1:] + res.params["Intercept"]
    assert_allclose(res.predict(data), expected)


@given(SEEDS)
@settings(max_examples=10)
def test_scatter_changes_no_prediction(seed):
    data, rng = spectra(), np.random.default_rng(seed)
    scattered = data.filter(like="nm") * rng.uniform(0.5, 2, (60, 1)) + rng.normal(size=(60, 1))
    for step in ("snv", "msc"):
        res = pf.PLS.from_formula(f"y ~ savgol({step}({X}), 5, 2, 1)", data).fit(2)
        assert_allclose(res.predict(scattered), res.fittedvalues)


def test_a_gap_is_counted_and_spoils_no_other_channel():
    data = spectra()
    gappy = data.assign(**{"930 nm": data["930 nm"].mask(data.index < 12)})
    model = pf.PLS.from_formula(f"y ~ snv({X})", gappy)
    assert "12 missing cells filled" in prose(model.fit().summary())
    assert np.nanmax(np.abs(model.exog[:, 1:] - snv(raw(data)))) < 0.01


def test_a_model_needs_its_whole_raw_spectrum_and_flags_a_flat_one(tmp_path):
    data = spectra()
    pf.Stepwise.from_formula(f"y ~ snv({X})", data).fit(1e-6).save(tmp_path / "m.json")
    model, new = pf.load(tmp_path / "m.json"), data[:2].copy()
    assert len(model.selected) < 10
    assert model.inputs == list(data.filter(like="nm"))
    new.iloc[1, :40] = 0.5
    assert "snv() has no value" in model.get_prediction(new).summary_frame()["reason"][1]
    with pytest.raises(pf.DataError, match="no column '978 nm'"):
        model.predict(data.drop(columns="978 nm"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (
            "y ~ snv(.)",
            r"treat temp as part of the spectrum. Write snv\(span\(`900 nm`, `978 nm`\)\)",
        ),
        ("temp ~ span(`900 nm`, y)", "The response 'temp' lies between"),
        ("y ~ snv(temp)", "several"),
        ("y ~ span(`900 nm`)", r"Write it like span\(first, last\)"),
        (f"y ~ savgol({X}, 10, 2)", "must be odd"),
        (f"y ~ savgol({X}, 11, 2, deriv=3)", "deriv up to the order"),
        (f"y ~ savgol({X}, 11)", "whole numbers"),
        (f"y ~ savgol({X}, 11, 2, delta=2)", "Write it like savgol"),
        (f"y ~ savgol({X} - `930 nm`, 5, 2)", "not adjacent"),
        (f"y ~ msc({X}):temp", "learnt again in each fold"),
        (f"y ~ snv(1 / {X})", "is not a column, a span"),
        ("y ~ exp(.)", "may only stand"),
        ("y ~ detrnd(.)", "unknown function 'detrnd'. The closest is 'detrend'"),
        ("y ~ snv(airpls(. - temp))", "unknown function 'airpls'"),
        (f"y ~ airpls({X})", "unknown function 'airpls'"),
        (f"y ~ normalize({X}, 3)", "The norm is 1 or 2"),
        (f"y ~ emsc({X}, 11)", "order can be up to 10"),
        (f"y ~ pqn({X}):temp", r"pqn\(\) is learnt again in each fold"),
    ],
)
def test_mistakes_are_explained(formula, message):
    with pytest.raises(pf.FormulaError, match=message):
        pf.PLS.from_formula(formula, spectra())


def test_columns_out_of_order_or_with_a_hole_are_refused():
    data = spectra().rename(columns=lambda c: f"{int(c[:3]) + 60} nm" if "nm" in c else c)
    shuffled = data[sorted(data)]
    with pytest.raises(pf.FormulaError, match="miss out 1000 nm"):
        pf.PLS.from_formula("y ~ span(`960 nm`, `1038 nm`)", shuffled)
    with pytest.raises(pf.FormulaError, match="from '1038 nm' to '960 nm'"):
        pf.PLS.from_formula("y ~ savgol(. - temp, 5, 2)", shuffled)
    with pytest.raises(pf.FormulaError, match="from '978 nm' to '1010 nm'"):
        pf.PLS.from_formula("y ~ savgol(. - temp, 5, 2)", data.drop(columns=data.columns[10:25]))


def test_a_colon_between_far_channels_is_pointed_out():
    def said(formula):
        return prose(pf.PLS.from_formula(formula, spectra()).fit().summary())

    assert "21 columns from one to the other, write span(`910 nm`, `950 nm`)" in said(
        "y ~ `910 nm`:`950 nm`"
    )
    assert "span" not in said("y ~ `910 nm` * `950 nm`") + said("y ~ `910 nm`:temp")


def test_scores_are_coloured_by_a_column_beyond_the_spectrum():
    data = pd.concat([spectra().filter(like="nm").add_prefix("w"), spectra()], axis=1)
    res = pf.PLS.from_formula(f"y ~ snv(span(`w900 nm`, `w978 nm`)) + snv({X})", data).fit(2)
    assert_allclose(res.plot_scores(color="temp").collections[0].get_array(), data.temp)


def test_twenty_thousand_columns():
    x = np.random.default_rng(0).uniform(1, 2, (12, 20_000))
    data = pd.DataFrame(x).add_prefix("w").assign(y=x[:, 5])
    found = columns("y ~ savgol(msc(log10(span(w0, w19999))), 7, 3)", data)
    assert_allclose(found, savgol_filter(msc(np.log10(x)), 7, 3), atol=1e-9)
