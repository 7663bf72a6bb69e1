"""Poisson fits and the elastic net, against glm and glmnet."""

from dataclasses import replace

import numpy as np
import pytest

import plsformula as pf
from plsformula.r import session
from plsformula.r.agreement import Check, difference
from validation.problems import defect_counts, simulated
from validation.r_code import call_r

CLAIMS = "Claims ~ C(District) + C(Group) + C(Age) + offset(log(Holders))"


def prefixed(agreement, prefix):
    return [replace(check, quantity=prefix + check.quantity) for check in agreement.checks]


def claims(kind):
    data = pf.r.dataset("Insurance", "MASS")
    return kind.from_formula(CLAIMS, data, family="poisson", groups=False, time=False)


def test_rate_ratios_of_insurance_claims(agree):
    res = claims(pf.Stepwise).fit(1, keep=["C(District)", "C(Group)", "C(Age)"])
    theirs = call_r("""function() {
      data <- transform(MASS::Insurance, Group = factor(Group, ordered = FALSE),
                        Age = factor(Age, ordered = FALSE))
      fit <- glm(Claims ~ District + Group + Age + offset(log(Holders)), poisson, data,
                 epsilon = 1e-14)
      fit <- update(fit, start = coef(fit))
      scores <- model.matrix(fit) * residuals(fit, "response") / sqrt(1 - hatvalues(fit))
      list(coef = coef(fit), hc2 = sqrt(diag(vcov(fit) %*% crossprod(scores) %*% vcov(fit))),
           criteria = c(logLik(fit), AIC(fit), BIC(fit)), fitted = fitted(fit))
    }""")
    table = res.coefficient_table()
    ours = {
        "coef": table["coef"],
        "hc2": table["se"],
        "criteria": [res.llf, res.aic, res.bic],
        "fitted": res.predict(),
    }
    agree([Check(f"Counts, Stepwise: {key}", difference(ours[key], theirs[key])) for key in ours])


@pytest.mark.parametrize("exposure", ["- hours", "+ offset(log(hours))"])
@pytest.mark.parametrize("adjust", [[], ["x7"]])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (pf.Stepwise, {}),
        (pf.Stepwise, {"alpha": 0.05}),
        (pf.Stepwise, {"criterion": "aic", "direction": "backward"}),
        (pf.Lasso, {}),
        (pf.Lasso, {"l1_ratio": 0.4}),
    ],
)
def test_counts_pass_compare_with_r(agree, kind, options, adjust, exposure):
    data = defect_counts(0, n=100, p=8)
    model = kind.from_formula(f"defects ~ . {exposure}", data, family="poisson", adjust=adjust)
    agreement = model.fit(**options).compare_with_r()
    assert {"coefficients", "CV deviance", "held-out deviance"} <= set(agreement.table.index)
    agree(prefixed(agreement, f"Counts, {kind.__name__}: "))


def test_a_comparison_of_counts_passes_compare_with_r():
    assert claims(pf.VariableSelection).fit().compare_with_r().passed


@pytest.mark.parametrize(
    ("kind", "formula", "predict"),
    [
        (pf.Stepwise, "+ offset(log(hours))", "predict(fit, new, type = 'response')"),
        (pf.Stepwise, "- hours", "predict(fit, new, type = 'response')"),
        (pf.Lasso, "- hours", "exp(predict(fit, fit$newx(new))[, length(fit$lambda)])"),
    ],
)
def test_an_exported_model_of_counts_predicts_as_ours(kind, formula, predict):
    res = kind.from_formula(f"defects ~ . {formula}", defect_counts(0), family="poisson").fit()
    new = defect_counts(1, n=10)
    columns = {name: column.to_numpy() for name, column in new.items()}
    function = session.robjects().r(f"function(fit, new) {{new <- as.data.frame(new); {predict}}}")
    np.testing.assert_allclose(session.call(function, res.to_r(), columns), res.predict(new), 1e-5)


@pytest.mark.parametrize("l1_ratio", [0.1, 0.5, 0.95])
@pytest.mark.parametrize(("n", "p"), [(100, 8), (30, 50)])
@pytest.mark.parametrize(("response", "adjust"), [("y", []), ("y", ["x1"]), ("y > 0", [])])
def test_the_elastic_net_passes_compare_with_r(agree, response, adjust, n, p, l1_ratio):
    data = simulated(n, p, 0)
    data["y"] -= data["y"].median()
    model = pf.Lasso.from_formula(f"{response} ~ .", data, adjust=adjust, groups=False, time=False)
    agreement = model.fit(l1_ratio=l1_ratio).compare_with_r()
    assert "coefficients" in agreement.table.index
    assert "held-out residuals" in agreement.table.index or p > n
    agree(prefixed(agreement, "Elastic net: "))
