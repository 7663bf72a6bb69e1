"""Matched sets: every method compares rows within them, in training and in new rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.discrete.conditional_models import ConditionalLogit

import plsformula as pf
from plsformula.numerics.arrays.matching import within_set_differences
from tests.rates import assert_mean, assert_rare, holds, seeds
from tests.tables import SEEDS
from validation.problems import paired_markers


def paired(kind, data, formula="visit ~ .", **options):
    return kind.from_formula(formula, data, groups="subject", **options)


def cases_with_controls(seed, n_sets=80):
    """Return sets of two to five rows, whose case is drawn by the conditional model."""
    rng = np.random.default_rng(seed)
    subject = np.arange(n_sets).repeat(rng.integers(2, 6, n_sets))
    x = 2 * rng.normal(size=(n_sets, 3))[subject] + rng.normal(size=(len(subject), 3))
    data = pd.DataFrame(x, columns=["a", "b", "idle"]).assign(subject=subject)
    utility = data.a - 0.5 * data.b + rng.gumbel(size=len(data))
    return data.assign(case=utility == utility.groupby(subject).transform("max"))


@given(SEEDS)
@settings(max_examples=30)
def test_a_difference_is_from_the_mean_of_the_other_rows_that_have_a_value(seed):
    rng = np.random.default_rng(seed)
    sets = np.unique(rng.integers(8, size=20), return_inverse=True)[1]
    values = np.where(rng.random(20) < 0.2, np.nan, rng.normal(size=20))
    for row, found in enumerate(within_set_differences(values[None], sets)[0]):
        others = pd.Series(values[(sets == sets[row]) & (np.arange(20) != row)])
        assert_allclose(found, values[row] - others.mean() if len(others) else 0, atol=1e-12)


@pytest.mark.parametrize(("response", "sign"), [("case", 1), ("I(!case)", -1)])
def test_stepwise_is_conditional_logistic_regression(response, sign):
    data = cases_with_controls(0)
    res = paired(pf.Stepwise, data, f"{response} ~ a + idle", adjust="b").fit(0.001)
    peer = ConditionalLogit(data.case, data[["a", "b"]], groups=data.subject).fit(method="newton")
    assert_allclose(sign * res.params[["a", "b"]], peer.params, rtol=1e-6)
    assert_allclose(res.bse, peer.bse, rtol=1e-4)
    assert res.llf == pytest.approx(peer.llf)
    assert "Conditional" in str(res.summary())


@pytest.mark.slow
def test_an_idle_term_holds_its_level():
    def is_significant(seed):
        model = paired(pf.Stepwise, cases_with_controls(seed, 50), "case ~ .")
        return model.fit(1, cv=None).pvalues["idle"] < 0.05

    assert_rare(map(is_significant, seeds(200)), 0.05)


def test_a_pairs_probability_is_the_conditional_one():
    res = paired(pf.Stepwise, paired_markers(0, 100, p=5, shift=0.3)).fit(1)
    new = paired_markers(1, p=5)
    gaps = new.filter(like="m").diff()[1::2] @ res.params[1:]
    assert_allclose(res.predict(new, which="probability")["second"][1::2], expit(gaps))


@pytest.mark.parametrize("kind", [pf.PLS, pf.Lasso])
@pytest.mark.parametrize(("shift", "lowest", "highest"), [(1.5, 0.95, 1), (0, 0, 0.5)])
def test_held_out_pairs_are_told_apart_only_if_they_differ(kind, shift, lowest, highest):
    tables = (paired_markers(seed, shift=shift) for seed in seeds(8))
    assert_mean((paired(kind, data).fit().performance["auc"] for data in tables), lowest, highest)


@pytest.mark.parametrize("formula", ["visit ~ .", "visit ~ log(pqn(.))"])
def test_new_rows_are_predicted_as_the_training_rows_were(formula, tmp_path):
    data = paired_markers(0, p=8)
    markers = data.columns[:8]
    data[markers] = np.exp(data[markers] / 6)
    if formula == "visit ~ .":
        data.loc[::7, "m0"] = np.nan
    res = paired(pf.PLS, data, formula, missing="impute").fit(2)
    res.save(tmp_path / "model.json")
    shuffled = data.sample(frac=1, random_state=0).assign(subject=lambda d: d.subject + 100)
    scores = pf.load(tmp_path / "model.json").predict(shuffled, which="score")
    assert_allclose(scores.sort_index(), res.predict(which="score"), atol=1e-10)


def test_what_a_set_shares_changes_nothing():
    data = paired_markers(0, p=6).assign(age=lambda d: 50.1 + 0.7 * d.subject)
    moved = data.assign(m0=data.m0 + 100 * data.subject)
    res = paired(pf.PLS, data).fit(2)
    assert_allclose(paired(pf.PLS, moved).fit(2).params, res.params, atol=1e-9)
    assert "Constant within the sets, so never selected: age" in str(res.summary())


def test_a_row_needs_its_set():
    data = paired_markers(0)
    res = paired(pf.PLS, data).fit(1)
    frame = res.get_prediction(data[:3]).summary_frame()
    assert frame["class"].isna().tolist() == [False, False, True]
    assert "only row of its matched set" in frame["reason"][2]
    for rows in (data[:1], data.drop(columns="subject")):
        with pytest.raises(pf.DataError, match="matched=False"):
            res.predict(rows)
    assert paired(pf.PLS, data, matched=False).fit(1).predict(data[:1]).notna().all()
    assert "within(m0)" in res.equation()
    with pytest.raises(pf.OptionError, match="several rows at once"):
        res.equation(sheet=data.columns)


@pytest.mark.parametrize(
    ("classes", "is_matched"),
    [
        (np.tile([0, 1], 60), {2: True, 4: True, 20: False}),
        (np.tile([0, 1, 2], 40), {3: True}),
        (np.arange(120) % 15 == 0, {15: True}),
        (np.random.default_rng(0).integers(2, size=120), {2: False, 4: False}),
    ],
)
def test_only_small_groups_with_a_fixed_mix_are_matched(classes, is_matched):
    data = pd.DataFrame({"y": classes, "x": np.random.default_rng(1).normal(size=120)})
    for size, expected in is_matched.items():
        model = pf.Stepwise.from_formula("factor(y) ~ x", data, groups=np.arange(120) // size)
        assert (model.dataset.set_column is not None) == expected


def test_tests_of_each_term_keep_the_tables_own_values():
    data = paired_markers(0, p=6)
    data[data.columns[:6]] += 50
    means = data.groupby("visit")["m0"].mean()
    fold_change = paired(pf.PLS, data).univariate()["fold_change"]["m0"]
    assert fold_change == pytest.approx(means["second"] / means["first"])


@holds()
def test_sorted_pairs_are_permuted_within_themselves(seed):
    res = paired(pf.PLS, paired_markers(seed, p=10)).fit(1)
    assert res.permutation_test(19).pvalue == 0.05


@pytest.mark.parametrize("model", [pf.PLS, pf.Stepwise])
@pytest.mark.parametrize("n_dropouts", [1, 12, 30])
def test_subjects_who_dropped_out_change_nothing(model, n_dropouts):
    data = paired_markers(0, n_pairs=20 + n_dropouts, p=8)
    data = data.drop(index=data.index[41::2])
    res = model.from_formula("visit ~ .", data, groups="subject").fit()
    complete = model.from_formula("visit ~ .", data[:40], groups="subject").fit()
    assert_allclose(res.params, complete.params)
    assert_allclose(res.performance, complete.performance)
    assert f"same matched set: {n_dropouts} row" in " ".join(str(res.summary()).split())


def test_groups_of_one_class_cannot_be_matched():
    data = paired_markers(0, p=8).assign(visit=np.repeat([*"ab"], 20))
    with pytest.raises(pf.OptionError, match="No group has rows of two classes"):
        pf.PLS.from_formula("visit ~ .", data, groups="subject", matched=True)


def test_subjects_sorted_by_their_outcomes_are_no_series():
    """Tables of repeated outcomes are often written out pattern by pattern."""
    for seed in range(5):
        rng = np.random.default_rng(seed)
        outcomes = 1.5 * rng.normal(size=(300, 1)) + rng.normal(size=(300, 4)) > 1
        is_exposed = rng.random(300) < 0.4
        order = np.lexsort([*outcomes.T, is_exposed])
        data = pd.DataFrame({"ill": outcomes[order].ravel(), "id": np.arange(300).repeat(4)})
        data = data.assign(exposed=1 * is_exposed[order].repeat(4), age=[7, 8, 9, 10] * 300)
        assert pf.Stepwise.from_formula("ill ~ .", data, groups="id").structure.order is None


@pytest.mark.parametrize("size", [3, 5])
def test_conditional_probabilities_give_one_case_a_set_on_average(size):
    rng = np.random.default_rng(0)
    is_case = np.arange(100 * size) % size == 0
    data = pd.DataFrame({"x": rng.normal(2 * is_case), "subject": np.arange(100).repeat(size)})
    res = paired(pf.Stepwise, data.assign(visit=is_case)).fit(0.05)
    assert res.predict(which="probability")[True].sum() == pytest.approx(100)


@holds()
def test_a_gap_is_filled_from_its_own_set_for_the_drivers(seed):
    data = paired_markers(seed, n_pairs=40, p=8, shift=0)
    data["m0"] += 3 * (data.visit == "second")
    data.loc[[3, 10, 21, 50], "m0"] = np.nan
    res = paired(pf.VariableSelection, data, missing="impute").fit(["stepwise"], outer_cv=None)
    assert ["m0"] in res.drivers["terms"].tolist()
    with pytest.raises(pf.OptionError, match="the design fixes the mix of classes"):
        res.explain("subject < 10")
