"""`univariate` against R's t.test, oneway.test, wilcox.test and kruskal.test."""

import numpy as np
import pandas as pd
import pytest

import plsformula as pf
from plsformula.r.agreement import Check, difference
from validation.r_code import call_r

#: For each design and test, R's call on the values x, the classes g and, in pairs, a and b.
R_CALLS = {
    ("two", "auto"): "t.test(x ~ g)",
    ("two", "student"): "t.test(x ~ g, var.equal = TRUE)",
    ("two", "rank"): "wilcox.test(x ~ g)",
    ("three", "auto"): "oneway.test(x ~ g)",
    ("three", "rank"): "kruskal.test(x ~ g)",
    ("pairs", "auto"): "t.test(x[g == 0], x[g == 1], paired = TRUE)",
    ("pairs", "rank"): "wilcox.test(x[g == 0], x[g == 1], paired = TRUE)",
}


@pytest.mark.parametrize(("design", "test"), R_CALLS)
@pytest.mark.parametrize("n", [24, 120])
def test_p_values(design, test, n, agree):
    rng = np.random.default_rng(n)
    classes = np.arange(n) % (3 if design == "three" else 2)
    x = rng.uniform(0, 1, (n, 6)) * (1 + classes[:, None] / 2)
    x[:, 3:] = np.round(4 * x[:, 3:]) / 4  # These have ties, and exact differences.
    data = pd.DataFrame(x).add_prefix("m").assign(g=classes)
    groups = np.arange(n) // 2 if design == "pairs" else False
    model = pf.PLS.from_formula("factor(g) ~ .", data, groups=groups, time=False)
    code = f"""function(X, g) suppressWarnings(
      apply(X, 2, function(x) {R_CALLS[design, test]}$p.value)
    )"""
    theirs = call_r(code, x, classes)
    agree([Check("univariate: p-values", difference(model.univariate(test)["p"], theirs))])
