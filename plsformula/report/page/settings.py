"""The HTML page's last section, "How to repeat this": a table of every setting that was used.

Its rows give the command and the formula, the handling of missing values and groups, the seed and
the folds, each method's options, and the versions of the software.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version

import pandas as pd

from plsformula import words
from plsformula.analysis.comparison import Comparison
from plsformula.analysis.run import AnyRun
from plsformula.design.dataset import Dataset
from plsformula.report.render.summary import TextTable
from plsformula.version import __version__

#: The packages whose versions are recorded, because the results may depend on them.
_PACKAGES = ("numpy", "scipy", "pandas", "patsy", "statsmodels", "numba")
#: The most covariates that are listed. It is high, since repeating the analysis needs them all.
_MAX_COVARIATES = 100


def settings_table(
    dataset: Dataset,
    runs: Sequence[AnyRun],
    comparison: Comparison | None,
    *,
    fdr: float,
    n_resamples: int | None,
    command: str | None,
) -> TextTable:
    """Tabulate what is needed to repeat an analysis.

    Parameters
    ----------
    dataset : Dataset
    runs : sequence of Run
        A run for each method on the page. They share their seed and their folds.
    comparison : Comparison or None
        The comparison that they belong to, if any.
    fdr : float
        The false discovery rate of the search for drivers.
    n_resamples : int or None
        The number of random halves behind the stability table, if there is one.
    command : str or None
        The command line that made the page, if one did.
    """
    tuning_folds = runs[0].inner_folds
    held_out_folds = runs[0].outer_folds if comparison is None else comparison.outer_folds

    settings = {}
    if command:
        settings["Command"] = command
    settings["Formula"] = dataset.formula or "none: built from endog and exog"
    if dataset.response.family.has_counts:
        settings["Family"] = dataset.response.family.name
    settings["Missing cells"] = dataset.missing_policy
    settings["Seed"] = str(tuning_folds.seed)
    groups = _describe_groups(dataset)
    if groups is not None:
        settings["Groups"] = groups
    settings["Tuning folds"] = tuning_folds.label
    settings["Held-out folds"] = held_out_folds.label if held_out_folds else "none"
    if dataset.covariates:
        settings["Adjusted for"] = words.listing(dataset.covariates.term_names, _MAX_COVARIATES)
    settings["Drivers"] = f"fdr={fdr:g}"
    if n_resamples is not None:
        settings["Stability"] = f"{n_resamples} random halves, with the tuning values kept"
    for run in runs:
        settings[run.title] = _method_options(run)
    settings["Versions"] = _versions()
    return TextTable(pd.DataFrame({"": settings}))


def _describe_groups(dataset: Dataset) -> str | None:
    """Say what groups the rows, and into how many groups: ``batch (12)``. It is None for none."""
    structure = dataset.structure
    if structure.grouped_by is None:
        return None
    if structure.grouped_by.column:
        source = structure.grouped_by.column
    elif structure.groups_are_inferred:
        source = "replicates"
    else:
        source = "given by row"
    return f"{source} ({structure.n_units})"


def _method_options(run: AnyRun) -> str:
    """Write the options that are set in a method's procedure, as ``name=value, name=value``."""
    options = asdict(run.procedure)  # type: ignore[call-overload]
    # A selection from PLS holds the options of that PLS within its own.
    pls_options = options.pop("pls", {})
    options = pls_options | options
    if options.get("keep"):  # A procedure holds these terms' positions, but users give names.
        options["keep"] = run.dataset.terms[list(options["keep"])].tolist()
    return ", ".join(
        f"{name}={value!r}" for name, value in options.items() if value not in (None, ())
    )


def _versions() -> str:
    """List the versions of Python, of plsformula and of the packages that it computes with."""
    versions = [f"Python {platform.python_version()}", f"plsformula {__version__}"]
    versions += [f"{package} {version(package)}" for package in _PACKAGES]
    return ", ".join(versions)
