"""The final table of a stepwise regression, against R's summary, confint and estimatr."""

import numpy as np
import pytest

import plsformula as pf
from plsformula.r.agreement import Check, difference
from validation.r_code import call_r


def test_least_squares_with_a_covariate(agree):
    res = pf.Stepwise.from_formula(
        "mpg ~ wt + qsec", pf.r.dataset("mtcars"), adjust="am", groups=False, time=False
    ).fit(1)
    theirs = call_r("""function() {
      fit <- lm(mpg ~ wt + qsec + am, mtcars)
      list(table = cbind(coef(summary(fit))[, c(1, 2, 4)], confint(fit, level = 0.9)),
           criteria = c(logLik(fit), AIC(fit) - 2, BIC(fit) - log(32)))
    }""")
    ours = res.coefficient_table(0.1)[["coef", "se", "p", "lower", "upper"]]
    criteria = [res.llf, res.aic, res.bic]
    agree(
        [
            Check("Stepwise: the final table", difference(ours / theirs["table"], np.ones((4, 5)))),
            Check("Stepwise: llf, AIC and BIC", difference(criteria, theirs["criteria"])),
        ]
    )


def test_odds_ratios(agree):
    model = pf.Stepwise.from_formula(
        "factor(case) ~ spontaneous + induced",
        pf.r.dataset("infert"),
        adjust="age",
        groups=False,
        time=False,
    )
    res = model.fit(1)
    theirs = call_r("""function() {
      fit <- glm(case ~ spontaneous + induced + age, binomial, infert, epsilon = 1e-14)
      list(ratios = exp(cbind(coef(fit), confint.default(fit))), criteria = c(AIC(fit), BIC(fit)))
    }""")
    ours = res.coefficient_table().filter(like="odds_ratio")
    agree(
        [
            Check("Classes, Stepwise: odds ratios", difference(ours, theirs["ratios"]), 1e-6),
            Check(
                "Classes, Stepwise: AIC, BIC", difference([res.aic, res.bic], theirs["criteria"])
            ),
        ]
    )


def test_cluster_robust_errors_are_those_of_estimatr(agree):
    chicks = pf.r.dataset("ChickWeight")
    res = pf.Stepwise.from_formula("weight ~ Time + Diet", chicks, groups="Chick", time=False).fit(
        1
    )
    # From lm_robust(weight ~ Time + Diet, clusters = Chick) of estimatr 1.0.6, which needs R 4.5.
    theirs = [
        [5.43618645345, -0.11882777623, 21.9676099798],
        [0.52566527193, 7.69348635799, 9.8074971265],
        [11.31563340933, -7.54150719523, 39.8736552861],
        [10.20989969729, 15.10846815543, 57.8903466021],
        [6.84788051705, 15.87625455373, 44.5906578037],
    ]
    ours = res.coefficient_table()[["se", "lower", "upper"]]
    agree([Check("Stepwise: cluster-robust intervals", difference(ours, theirs))])


@pytest.mark.parametrize("response", ["weight", "weight > 100"])
@pytest.mark.parametrize(
    "structure", [{"groups": "Chick", "time": False}, {"groups": False, "time": True}]
)
@pytest.mark.parametrize("alpha", [None, 0.05])
def test_dependent_rows_pass_compare_with_r(response, structure, alpha):
    chicks = pf.r.dataset("ChickWeight")[::2]
    model = pf.Stepwise.from_formula(f"{response} ~ Time + Diet", chicks, **structure)
    agreement = model.fit(alpha).compare_with_r()
    assert agreement.passed, agreement
    assert {"standard errors", "95% intervals", "coefficients"} <= set(agreement.table.index)
