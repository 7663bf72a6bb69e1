"""SpikeSlab, the drivers' own model, is compared like any other method but casts no vote."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import plsformula as pf
from plsformula.analysis.heldout import HeldOut
from plsformula.analysis.spikeslab import SpikeSlabRun
from plsformula.drivers.procedure import SpikeSlabProcedure
from plsformula.methods.baseline import Baseline
from tests.pages import Page
from tests.printed import assert_printed, table
from tests.rates import assert_mean, seeds
from tests.tables import CLASSICAL, correlated, fit, noise, plain, prose, spectra

#: Options that leave the Lasso almost nothing, so that it predicts badly.
CRIPPLED_LASSO = {"lasso": {"fraction": 0.05}}


def compare(data, methods=None, formula="y ~ .", **options):
    return pf.VariableSelection.from_formula(formula, data).fit(methods, **options)


@pytest.fixture(scope="module")
def default():
    return compare(correlated(0))


def test_it_is_among_the_default_methods(default):
    assert default.methods == list(default.selection) == [*CLASSICAL, "spikeslab"]
    assert list(default.performance.index) == [*CLASSICAL, "spikeslab", "pls", "mean"]
    assert isinstance(default["spikeslab"].inclusion, pd.Series)
    assert "SpikeSlab is the drivers' own model, and casts no vote." in prose(default.summary())


def test_its_error_is_that_of_refits_without_each_outer_fold():
    data = correlated(3, 60, 12)
    outer = np.arange(60) % 3
    res = compare(data, ["spikeslab"], outer_cv=outer)
    parts = [fit("spikeslab", data[outer != k], mc_error=1) for k in range(3)]
    predicted = pd.concat(part.predict(data[outer == k]) for k, part in enumerate(parts))
    rmse = np.sqrt(np.mean((data.y - predicted) ** 2))
    assert res.performance.loc["spikeslab", "rmse"] == pytest.approx(rmse)


def test_it_does_not_predict_noise():
    results = (compare(noise(40, 60, seed), ["spikeslab"], outer_cv=3) for seed in seeds(8))
    assert_mean((res.performance.loc["spikeslab", "q2"] for res in results), at_most=0)


def test_when_it_is_best_it_predicts_is_saved_and_gives_the_equation(tmp_path):
    data = plain(80)
    res = compare(data, ["lasso", "spikeslab"], options=CRIPPLED_LASSO)
    res.save(tmp_path / "model.json")
    saved = pf.load(tmp_path / "model.json")
    assert res.best == saved.method == "spikeslab"
    assert res.equation() == res["spikeslab"].equation()
    for model in (res, saved):
        assert_allclose(model.predict(data), res["spikeslab"].predict(data))
    assert "SpikeSlab predicts held-out rows best" in prose(res.summary())
    assert "the model (SpikeSlab, with" in Page(res, tmp_path).text
    assert "miss something" not in prose(res.summary())


@pytest.mark.parametrize("methods", [None, [*CLASSICAL, "spikeslab"]])
@pytest.mark.parametrize(
    ("data", "formula"),
    [(correlated(1), "y ~ ."), (spectra(), "y ~ snv(span(`900 nm`, `978 nm`))")],
    ids=["columns", "bands"],
)
def test_it_changes_no_vote_and_no_ranking(methods, data, formula):
    res = compare(data, methods, formula, outer_cv=None)
    without = compare(data, CLASSICAL, formula, outer_cv=None)
    not_voters = [f"std_coef[{name}]" for name in res.methods if name not in CLASSICAL]
    assert "std_coef[spikeslab]" in not_voters
    assert_frame_equal(res.summary_frame().drop(columns=not_voters), without.summary_frame())
    summary = res.summary()
    assert str(summary.tables[-1]) == str(without.summary().tables[-1])

    def about_signs_and_copies(notes):
        return [note[4:] for note in notes if re.search("The sign differs|near-copies", note)]

    assert about_signs_and_copies(summary.notes) == about_signs_and_copies(without.summary().notes)
    ax = res.plot_selection()
    labels = [label.get_text() for label in (*ax.get_xticklabels(), *ax.get_yticklabels())]
    assert "Lasso" in labels
    assert "SpikeSlab" not in labels


def test_alone_it_has_its_coefficients_and_no_votes(tmp_path):
    res = compare(plain(60), ["spikeslab"])
    shown = table(res.summary(), "VIF")
    assert "SpikeSlab" in shown
    assert set(shown.index[:2]) == {"a", "b"}
    assert "vote" not in prose(res.summary()).lower()
    assert not res.summary_frame()["votes"].any()
    assert "SpikeSlab" in Page(res, tmp_path).table("VIF")


def test_five_methods_fit_the_width_with_a_line_each():
    res = compare(plain(60) * [1, 1, 1, 1e-4])
    lines = str(res.summary().tables[2]).splitlines()
    titles = ["PLS-VIP", "PLS-BETA", "Lasso", "Stepwise", "SpikeSlab"]
    assert [line.split()[0] for line in lines[2:]] == titles
    assert max(map(len, lines)) <= 80


@pytest.fixture
def fits(monkeypatch):
    """The procedure of each fit of SpikeSlab, as it happens."""
    procedures = []
    original = SpikeSlabProcedure.fit

    def recorded(self, sample):
        procedures.append(self)
        return original(self, sample)

    monkeypatch.setattr(SpikeSlabProcedure, "fit", recorded)
    return procedures


def test_the_drivers_share_its_search_and_its_options(monkeypatch):
    res = compare(plain(60), fdr=0.2, options={"spikeslab": {"mc_error": 0.02}}, outer_cv=None)
    assert res.search.procedure.mc_error == 0.02
    assert res.search.fdr == 0.2
    monkeypatch.setattr(SpikeSlabProcedure, "sample", lambda *_: pytest.fail("Sampled again."))
    assert {"a", "b"} <= set(res.drivers["terms"].sum())


def test_by_default_it_is_not_resampled(default, fits):
    assert list(default.stability(2)) == [*CLASSICAL, "vip_lower", "vip_upper"]
    assert list(default.permutation_test(1).pvalues.index) == CLASSICAL
    assert list(default.model.simulate(replications=2).performance.index) == CLASSICAL
    assert "How steady each method is" in default.report_html(n_resamples=2)
    assert fits == []


def test_when_named_it_is_resampled_by_its_fast_procedure(fits):
    res = compare(plain(), ["lasso", "spikeslab"], cv=2, n_jobs=1)
    assert "spikeslab" in res.stability(2, n_jobs=1)
    assert "spikeslab" in res.permutation_test(1, n_jobs=1).pvalues
    run = res["spikeslab"].run
    assert fits[0] == run.procedure
    assert set(fits[1:]) == {run.fast_procedure}


@pytest.mark.parametrize("response", ["I(y > 0)", "y + c"])
def test_it_is_left_out_in_silence_for_other_responses(response):
    res = compare(plain(60), formula=f"{response} ~ a + b", outer_cv=None)
    assert "spikeslab" not in res.methods
    assert "SpikeSlab" not in str(res.summary())


def test_it_is_left_out_past_its_size_limit(monkeypatch):
    monkeypatch.setattr(SpikeSlabProcedure, "size_limit_message", lambda *_: "Too large.")
    res = compare(noise(40, 5, 0))
    assert res.methods == CLASSICAL
    assert "did not run" not in prose(res.summary())


def test_a_model_that_predicts_clearly_worse_is_said_to_miss_something(monkeypatch, tmp_path):
    monkeypatch.setattr(SpikeSlabRun, "fast_procedure", Baseline())
    res = compare(plain(60), ["lasso", "stepwise", "spikeslab"], options=CRIPPLED_LASSO)
    pattern = r"The drivers miss something: .*?\(RMSE\) of (\S+), where Stepwise has (\d+\.\d+)\."
    page = Page(res, tmp_path)
    for text in (prose(res.summary()), prose(page.text)):
        errors = re.search(pattern, text).groups()
        assert_printed(errors, res.performance["rmse"][["mean", "stepwise"]])
    assert "Nothing in the data" not in page.text


@pytest.mark.parametrize("rows_per_group", [1, 10])
def test_clearly_worse_is_a_paired_t_test_and_a_tenth_more_error(rows_per_group):
    groups = np.arange(200) // rows_per_group
    model = pf.Lasso.from_formula("y ~ .", plain(200), groups=groups, time=False)
    held_out = model.fit(fraction=1.0).run.held_out
    clusters = groups[held_out.rows]

    def with_errors(errors):
        predictions = replace(held_out.predictions, fitted=held_out.observed - errors)
        return replace(held_out, predictions=predictions)

    outcomes = set()
    rng = np.random.default_rng(0)
    for _ in range(200):
        smaller = rng.normal(size=200)
        # Either every error is a little larger, or a few groups' errors are far larger.
        is_hit = rng.random(200)[clusters] < rng.choice([0.02, 1])
        larger = smaller * np.where(is_hit, rng.uniform(1, 1.2 if is_hit.all() else 6), 1)
        if not is_hit.any():
            continue
        excess = larger**2 - smaller**2
        peer = sm.OLS(excess, np.ones(200)).fit(cov_type="cluster", cov_kwds={"groups": clusters})
        is_significant = stats.t.sf(peer.tvalues[0], groups.max()) < 0.05
        is_material = np.linalg.norm(larger) >= 1.1 * np.linalg.norm(smaller)
        found = with_errors(larger).is_clearly_worse_than(with_errors(smaller), np.ones(1))
        assert found == (is_significant and is_material)
        outcomes.add((is_significant, is_material))
    assert len(outcomes) == 4


def test_drivers_that_predict_nothing_get_one_verdict(monkeypatch, tmp_path):
    monkeypatch.setattr(HeldOut, "beats_baseline", lambda *_: False)
    res = compare(plain(60))
    verdict = "So the drivers are leads to follow up, and no basis for a forecast."
    assert f"clearly better than the mean alone. {verdict}" in prose(res.summary())
    assert "may be chance" not in prose(res.summary())
    assert verdict in Page(res, tmp_path).text
