"""Calls to R work whatever state the caller's session is in. Each case has a process to itself."""

import subprocess
import sys

import pytest

#: The start of each script. Its function `work` makes every kind of call to R.
WORK = """
import plsformula as pf
from plsformula.r import session

def work(_=None):
    iris = pf.r.dataset("iris")
    assert iris.shape == (150, 5) and iris["Species"].cat.categories[0] == "setosa"
    formula = "Sepal.Length ~ Species + scale(Petal.Width) + log(Sepal.Width)"
    res = pf.VariableSelection.from_formula(formula, iris).fit(outer_cv=None)
    assert res.compare_with_r().passed
    models = [res[name].to_r() for name in ("pls", "lasso", "stepwise")]
    assert [list(model.rclass) for model in models] == [["mvr"], ["lars"], ["lm"]]
    base = session.robjects().rinterface.baseenv
    coef = session.call_raw(base["[["], models[0], "coefficients")
    assert "scale(Petal.Width)" in session.call(base["rownames"], coef)  # It was translated.
"""
#: The rest of each script, which puts the session in some state and calls `work`.
CASES = {
    "converters": """
import rpy2.robjects as ro
from rpy2.robjects import numpy2ri, pandas2ri
for extra in (pandas2ri, numpy2ri):
    with (ro.default_converter + extra.converter).context():
        work()
        assert type(ro.r("c(1.5, 2)")).__name__ == "ndarray"
""",
    "globals defined first": """
import rpy2.robjects as ro
ro.r("scale <- list <- matrix <- names <- dim <- lm <- parse <- requireNamespace <- base::stop")
work()
""",
    # R cannot load packages in this state, so they are loaded first. rpy2 itself needs R.version.
    "every function redefined": """
session.versions()
session.robjects().r('''local({
  names <- grep("^[[:alpha:]]", c(ls(baseenv()), ls("package:stats")), value=TRUE)
  names <- setdiff(names, c("function", "R.version", Filter(utils::isS3method, names)))
  broken <- function(...) base::stop("a global ran: ", base::deparse(base::sys.call()))
  list2env(sapply(names, function(name) broken), globalenv())
})''')
work()
""",
    "threads, which also start R": """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(2) as pool:
    list(pool.map(work, range(2)))
work()
""",
    "a thread after R has started": """
from concurrent.futures import ThreadPoolExecutor
pf.r.dataset("iris")
ThreadPoolExecutor(1).submit(work).result()
""",
}


@pytest.mark.parametrize("case", CASES)
def test_every_call_works(case):
    done = subprocess.run(
        [sys.executable, "-c", WORK + CASES[case]], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
