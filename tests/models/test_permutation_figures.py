import numpy as np
import pytest

import plsformula as pf
from tests.printed import assert_printed, table
from tests.tables import noise, prose


@pytest.fixture(scope="module")
def tests():
    options = {"pls": {"ncomp": 1}, "beta": {"n_select": 2}, "stepwise": {"alpha": 0.1}}
    models = (pf.VariableSelection.from_formula("y ~ .", noise(30, 8, seed)) for seed in range(4))
    results = (
        model.fit(["vip", "beta", "stepwise"], options=options, cv=3, outer_cv=None)
        for model in models
    )
    return [res.permutation_test(19) for res in results]


def test_the_overall_p_value_allows_for_trying_every_method(tests):
    """The best real Q2 is compared with the best Q2 of each permutation."""
    for test in tests:
        assert test.pvalue == (1 + (test.null.max(axis=1) >= test.statistic.max()).sum()) / 20
        assert test.pvalues.equals((1 + (test.null >= test.statistic).sum()) / 20)
    assert any(test.pvalue > test.pvalues.min() for test in tests)


def test_the_summary_prints_the_tests_figures(tests):
    for test in tests:
        shown = table(test.summary(), "Q2")
        assert_printed(shown["Q2"], test.statistic)
        assert_printed(shown["95% of permuted ones below"], np.quantile(test.null, 0.95, axis=0))
        assert_printed(shown["p"], test.pvalues)
        assert f"(p = {test.pvalue:g})" in prose(test.summary())
