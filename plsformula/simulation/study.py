"""The Monte Carlo comparison of variable selection methods by Chong and Jun (2005).

For each case (one setting of the design in `designs`), many data sets are drawn. On each, every
method is tuned by 5-fold cross-validation and its selection is compared with the truth. The
measures, which are averaged over the replications, are those of the paper's tables:

Table 2
    G, the geometric mean of the selection's sensitivity and specificity.
Table 3
    The in-sample root mean squared error. For PLS, this is of the model on all the predictors.
Table 4
    The number of relevant predictors among the 10 with the largest VIP (variable importance in
    projection), and among the 10 with the largest absolute standardised PLS coefficients.
Table 5
    The VIP cutoff that would have given the best G.

The methods are the same procedures that fit users' data, so the study also validates them.

References
----------
Chong, I.-G. and Jun, C.-H. (2005). Performance of some variable selection methods when
multicollinearity is present. Chemometrics and Intelligent Laboratory Systems 78, 103-112.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from plsformula.analysis.cross_validation import as_seed
from plsformula.analysis.measures import best_cutoff, confusion, g_by_cutoff
from plsformula.errors import OptionError, check_choice, check_count
from plsformula.methods.base import Fit
from plsformula.methods.pls import PLSProcedure
from plsformula.methods.pls_selection import PLSSelection
from plsformula.methods.sample import Sample
from plsformula.methods.stepwise import PAPER_LEVELS
from plsformula.models.table import METHODS, method_names, selection_method_names
from plsformula.numerics.arrays.folds import DEFAULT_N_FOLDS, KFold
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.types import Bools, Floats
from plsformula.parallel import run_jobs
from plsformula.simulation.designs import Case, to_pandas
from plsformula.simulation.published import paper_cases
from plsformula.simulation.results import Study

#: The methods that the paper compares, which every study includes.
_PAPER_METHODS = ("vip", "lasso", "stepwise")
#: By method, the options that make it tune as in the paper, where the package's defaults differ.
PAPER_TUNING: dict[str, Any] = {"lasso": {"tune": "fraction"}, "stepwise": {"alpha": PAPER_LEVELS}}
#: The study is about selecting among straight lines, so no method may look for other shapes.
_STRAIGHT_LINES: dict[str, Any] = {"spikeslab": {"shapes": False}}
#: The arguments of `make_data` that must be whole numbers.
_INTEGER_ARGUMENTS = ("p", "n", "n_relevant")


def run_study(
    replications: int = 100,
    rng: Any = 0,
    n_jobs: int | None = None,
    *,
    cases: pd.DataFrame | Sequence[Mapping[str, Any]] | None = None,
    methods: Sequence[str] = (),
    selectors: Mapping[str, Any] | None = None,
    tuning: str = "paper",
) -> Study:
    """Run the simulation study of Chong and Jun (2005), or one like it.

    Parameters
    ----------
    replications : int
        The number of data sets drawn for each case.
    rng : int or Generator
        The seed, or the source, of the random numbers.
    n_jobs : int, optional
        Workers for joblib, whose configured backend is used. The result does not depend on it.
    cases : DataFrame or list of dict, optional
        The arguments of `make_data` for each case. The default is the paper's 108.
    methods : sequence of str
        Methods to score beside VIP, the Lasso and stepwise, such as "spikeslab".
    selectors : dict, optional
        Your own methods by name. Each is a scikit-learn selector, or a function of ``(X, y)``
        that returns the chosen columns' names or one boolean per column.
    tuning : {"paper", "default"}
        As in the paper, tune the Lasso's L1 fraction and choose among four significance levels
        for stepwise regression; or tune them as `Lasso.fit` and `Stepwise.fit` do by default.

    Returns
    -------
    Study
    """
    check_count("replications", replications, 1)
    check_choice("tuning", tuning, ("paper", "default"))
    case_table = _case_table(cases)
    custom_selectors = dict(selectors or {})
    for name in custom_selectors:
        if name in selection_method_names():
            raise OptionError(
                f"The name {name!r} in selectors is a built-in method's. Choose another."
            )
    checked_cases = [_case_from_row(row) for row in case_table.to_dict("records")]
    all_methods = method_names([*_PAPER_METHODS, *np.atleast_1d(methods).tolist()])
    seed = as_seed(rng)

    run_case = partial(
        _run_case,
        replications=replications,
        seed=seed,
        methods=all_methods,
        selectors=custom_selectors,
        tuning=tuning,
    )
    # `run_jobs` uses threads only for large data sets. A user's own selector need not be safe in
    # threads, so a size of 0 is reported to keep to one.
    cells = 0 if custom_selectors else max(case.n * case.p for case in checked_cases)
    case_means = run_jobs(run_case, list(enumerate(checked_cases)), n_jobs, "Cases", cells)

    settings = pd.DataFrame([vars(case) for case in checked_cases])
    return Study(settings.join(pd.DataFrame(case_means)), replications, seed)


def _case_table(cases: pd.DataFrame | Sequence[Mapping[str, Any]] | None) -> pd.DataFrame:
    """Return the user's cases, or the paper's, as a table of arguments of `make_data`."""
    table = paper_cases() if cases is None else pd.DataFrame(cases)
    arguments = [field.name for field in fields(Case)]
    if table.empty or not set(table.columns) <= set(arguments):
        raise OptionError(f"cases needs a row for each case, and columns from among {arguments}.")
    return table


def _case_from_row(row: Mapping[str, Any]) -> Case:
    """Make a case from a row of the table of cases.

    Where a case leaves an argument out, pandas fills in NaN and so turns a column of whole numbers
    into floats. Both are undone here.
    """
    arguments = {name: value for name, value in row.items() if not np.all(pd.isna(value))}
    for name in _INTEGER_ARGUMENTS:
        value = arguments.get(name)
        if isinstance(value, float) and value.is_integer():
            arguments[name] = int(value)
    return Case(**arguments)


def _run_case(
    numbered_case: tuple[int, Case],
    replications: int,
    seed: int,
    methods: Sequence[str],
    selectors: Mapping[str, Any],
    tuning: str,
) -> pd.Series:
    """Return the mean of each measure over the replications of one case."""
    case_number, case = numbered_case
    measures = []
    for replication in range(replications):
        # With a random stream for each data set, the results cannot depend on the workers.
        rng = np.random.default_rng([seed, case_number, replication])
        x, y, beta = case.draw(rng)
        measures.append(replicate(x, y, beta, rng, methods, selectors, tuning))
        del x  # This frees one data set before the next is drawn.
    return pd.DataFrame(measures).mean()


def replicate(
    x: Floats,
    y: Floats,
    beta: Floats,
    rng: np.random.Generator,
    methods: Sequence[str] = _PAPER_METHODS,
    selectors: Mapping[str, Any] | None = None,
    tuning: str = "paper",
) -> dict[str, float]:
    """Run every method on one simulated data set, and return the measures of the paper's tables.

    Parameters
    ----------
    x : (p, n) array
    y : (n,) array
    beta : (p,) array
        The true coefficients. A predictor is relevant if its coefficient is not 0.
    rng : Generator
        The source of the seed for the folds, which all the built-in methods share.
    methods : sequence of str
        The built-in methods to run, which must include "lasso" and "stepwise".
    selectors, tuning
        As for `run_study`.

    Returns
    -------
    dict
        The measures, under the names of the columns of `Study.cases`.
    """
    is_relevant = beta != 0
    seed = int(rng.integers(2**31))
    sample = Sample(
        Matrices(x, y[None], Terms.of_single_columns(len(x))), KFold(DEFAULT_N_FOLDS, seed)
    )
    measures = {}

    # Table 2.
    options = _STRAIGHT_LINES | (PAPER_TUNING if tuning == "paper" else {})
    fits = {}
    for name in methods:
        procedure = METHODS[name].build(options.get(name, {}), seed=seed)
        fits[name] = procedure.fit(sample)
        measures[f"g_{name}"] = confusion(is_relevant, fits[name].support).g
    for name, selector in (selectors or {}).items():
        measures[f"g_{name}"] = _g_of_selector(selector, x, y, beta)

    # Table 3.
    pls = PLSProcedure().fit(sample)
    measures["rmse_pls"] = _in_sample_rmse(pls, x, y)
    measures["rmse_lasso"] = _in_sample_rmse(fits["lasso"], x, y)
    measures["rmse_stepwise"] = _in_sample_rmse(fits["stepwise"], x, y)

    # Table 4. The paper's "top 10" is as many as are truly relevant.
    n_relevant = int(is_relevant.sum())
    has_top_coefficient = PLSSelection(method="beta", n_select=n_relevant).fit(sample).support
    measures["top10_vip"] = _relevant_among_top_vips(is_relevant, pls.vip, n_relevant)
    measures["top10_beta"] = is_relevant[has_top_coefficient].sum()

    # Table 5.
    measures["cutoff"] = best_cutoff(g_by_cutoff(is_relevant, pls.vip))
    return measures


def _g_of_selector(selector: Any, x: Floats, y: Floats, beta: Floats) -> float:
    """Run a user's scikit-learn selector, or function of ``(X, y)``, and return its G."""
    data, true_coefficients = to_pandas(x, y, beta)
    predictors = data[true_coefficients.index]
    if hasattr(selector, "get_support"):
        from sklearn.base import clone  # This is slow to import, and seldom needed.

        selected = clone(selector).fit(predictors, data["y"]).get_support()
    else:
        selected = selector(predictors, data["y"])
    return confusion(true_coefficients, selected).g


def _in_sample_rmse(fit: Fit, x: Floats, y: Floats) -> float:
    """Return the root mean squared residual of a fit, on the rows that it was fitted to."""
    residuals = y - fit.linear.predict(x, np.arange(len(y)))
    return float(np.sqrt(np.mean(residuals**2)))


def _relevant_among_top_vips(is_relevant: Bools, vip: Floats, n_top: int) -> int:
    """Count the relevant predictors among the `n_top` with the largest VIP."""
    top = np.argsort(-vip, kind="stable")[:n_top]
    # A model with no components has every VIP at 0, and earns nothing from the order of the ties.
    return int((is_relevant[top] & (vip[top] > 0)).sum())
