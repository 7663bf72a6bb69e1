"""Matched sets, against survival's clogit and against PLS on each subject's deviations."""

import numpy as np
import pytest

import plsformula as pf
from plsformula.r.agreement import Check, difference
from validation.problems import paired_markers
from validation.r_code import call_r


def infert(kind, **options):
    data = pf.r.dataset("infert").rename(columns={"pooled.stratum": "pooled"})
    return kind.from_formula(
        "factor(case) ~ spontaneous + induced + education", data, groups="stratum", **options
    )


@pytest.mark.parametrize("positive", [1, 0])
def test_odds_ratios_are_those_of_clogit(agree, positive):
    res = infert(pf.Stepwise, positive=positive).fit()
    theirs = call_r("""function() {
      library(survival)
      fit <- clogit(case ~ spontaneous + induced + strata(stratum), infert,
                    control = coxph.control(eps = 1e-11))
      list(table = coef(summary(fit))[, c(1, 3, 5)], criteria = c(logLik(fit), AIC(fit)))
    }""")
    ours = res.coefficient_table()[["coef", "se", "p"]] * [2 * positive - 1, 1, 1]
    agree(
        [
            Check("clogit: the final table", difference(ours / theirs["table"], np.ones((2, 3)))),
            Check("clogit: llf and AIC", difference([res.llf, res.aic], theirs["criteria"])),
        ]
    )


@pytest.mark.parametrize("adjust", [[], ["age"], ["induced"]])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.05}, {"criterion": "aic"}])
def test_conditional_stepwise_passes_compare_with_r(adjust, options):
    agreement = infert(pf.Stepwise, adjust=adjust).fit(**options).compare_with_r()
    assert agreement.passed, agreement
    assert {"steps", "odds ratios", "held-out residuals"} <= set(agreement.table.index)


def test_a_comparison_of_pairs_passes_compare_with_r():
    data = paired_markers(0, n_pairs=40, p=8, shift=0.5)
    agreement = pf.VariableSelection.from_formula("visit ~ .", data, groups="subject").fit()
    assert agreement.compare_with_r().passed


def test_pls_da_on_pairs_is_the_multilevel_form(agree):
    data = paired_markers(0)
    res = pf.PLS.from_formula("visit ~ .", data, groups="subject").fit(2)
    code = """function(X, y, subject) {
      within <- apply(X, 2, function(x) x - ave(x, subject))
      fit <- pls::plsr(y ~ within, ncomp = 2, scale = TRUE, method = "oscorespls")
      list(fitted = as.vector(fitted(fit)[, , 2]), vip = as.vector(plsVarSel::VIP(fit, 2)))
    }"""
    is_second = 1.0 * (data["visit"] == "second")
    theirs = call_r(code, data.filter(like="m").to_numpy(), is_second, data["subject"])
    agree(
        [
            Check("Pairs, PLS: fitted values", difference(res.fittedvalues, theirs["fitted"])),
            Check("Pairs, PLS: VIP", difference(res.vip, theirs["vip"])),
        ]
    )
