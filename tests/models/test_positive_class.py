"""Two classes have one direction throughout, and the AUC has an interval."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri

import plsformula as pf
from plsformula.numerics.families.auc_interval import auc_interval
from tests.rates import assert_mean, seeds
from tests.tables import prose
from validation.problems import classed


@pytest.mark.parametrize("kind", [pf.Lasso, pf.Stepwise, pf.PLS])
def test_naming_the_other_class_mirrors_every_figure(kind, tmp_path):
    data = classed()
    data[data.columns[:-1]] += 10
    folds = np.arange(len(data)) % 5
    models = [kind.from_formula("y ~ .", data, positive=level) for level in (None, "A")]
    for_b, for_a = (model.fit(cv=folds) for model in models)
    assert_allclose(for_a.params[1:], -for_b.params[1:], atol=1e-6)
    assert for_a.predict(data).equals(for_b.predict(data))
    assert for_a.performance["sensitivity"] == for_b.performance["specificity"]
    assert for_a.performance["auc_lower"] == pytest.approx(for_b.performance["auc_lower"], abs=1e-3)
    of_b, of_a = (model.univariate() for model in models)
    assert_allclose(of_a["fold_change_lower"], 1 / of_b["fold_change_upper"])
    assert "The positive class is A" in prose(for_a.summary())

    for_a.save(tmp_path / "model.json")
    assert_allclose(pf.load(tmp_path / "model.json").evaluate(data), for_a.evaluate(data))


def test_a_label_may_be_a_number_or_its_text():
    data = classed().assign(y=lambda d: np.where(d["y"] == "A", 1, 2))
    for positive in (1, "1"):
        model = pf.PLS.from_formula("factor(y) ~ .", data, positive=positive)
        assert_allclose(model.endog, data["y"] == 1)


@pytest.mark.parametrize(
    ("formula", "positive", "message"),
    [
        ("y ~ x0", "C", "not a class of 'y', which has 'A' and 'B'"),
        ("x1 ~ x0", 1, r"write factor\(x1\)"),
        ("x1 > 0 ~ x0", False, "True is its positive class"),
        ("factor(k) ~ x0", 1, "needs two classes"),
    ],
)
def test_mistakes_are_explained(formula, positive, message):
    data = classed().assign(k=lambda d: d.index % 3)
    with pytest.raises(pf.OptionError, match=message):
        pf.PLS.from_formula(formula, data, positive=positive)


@pytest.mark.parametrize("auc", [0.5, 0.8, 0.98])
@pytest.mark.parametrize(
    ("n_positive", "n_negative", "copies"), [(15, 15, 1), (10, 90, 1), (20, 20, 4)]
)
def test_the_interval_of_an_auc_covers(auc, n_positive, n_negative, copies):
    subjects = np.arange(n_positive + n_negative).repeat(copies)
    is_positive = subjects < n_positive

    def covers(seed):
        noise = np.random.default_rng(seed).normal(size=subjects.max() + 1)[subjects]
        lower, upper = auc_interval(
            noise + np.sqrt(2) * ndtri(auc) * is_positive, is_positive, subjects
        )
        return lower <= auc <= upper

    assert_mean([covers(seed) for seed in seeds(300)], at_least=0.94, at_most=0.995)


def test_a_permutation_test_of_classes_does_not_call_its_statistic_q2():
    test = pf.PLS.from_formula("y ~ .", classed()).fit().permutation_test(19)
    assert test.statistic.name == "log_loss_saved"
    assert "Q2" not in str(test.summary())
