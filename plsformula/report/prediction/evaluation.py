"""The sentences and tables on how well a model predicted a separate test set.

The metrics come from `analysis.evaluation`. This module reports them in three ways.

- `concerns` gives only warnings: that the test error is clearly above the cross-validated error,
  or that some rows got no prediction. The text calls the cross-validated error what "was promised".
- `page_sentences` gives the sentences for an HTML page.
- `summarise` gives the summary "Test Set". Its table has the metrics of a calibration report, or
  for classes the accuracy and the area under the ROC curve (AUC), and then the confusion matrix.

RMSEP is the root mean squared error of prediction, and SEP the standard deviation of the errors.
RPD, the ratio of performance to deviation, is the response's standard deviation over SEP.
"""

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.drift import ErrorSeries
from plsformula.analysis.evaluation import Evaluation
from plsformula.design.uncertainty import PredictionUncertainty
from plsformula.report.parts import classes
from plsformula.report.parts.wording import wording_of
from plsformula.report.prediction import drift, unusual
from plsformula.report.render.summary import Summary, TextTable

#: The heading of each metric that `Evaluation.metrics` may give, in the order of the table.
_HEADINGS = {
    "n": "Rows tested",
    "rmse": "RMSEP",
    "bias": "Bias (predicted less observed)",
    "bias_p": "p-value of the bias, against 0",
    "sep": "SEP (the errors' standard deviation)",
    "slope": "Slope of observed on predicted",
    "slope_p": "p-value of the slope, against 1",
    "q2": "Q2",
    "rpd": "RPD",
    "coverage": "Within the 95% intervals",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "auc": "AUC",
    "auc_lower": "AUC's lower 95% limit",
    "auc_upper": "AUC's upper 95% limit",
}
#: The metrics that are written as percentages.
_PERCENTAGES = ("coverage", "accuracy", "balanced_accuracy", "sensitivity", "specificity")


def concerns(evaluation: Evaluation, uncertainty: PredictionUncertainty) -> list[str]:
    """Warn of errors clearly above the cross-validated ones, and of rows without a prediction."""
    rows = evaluation.rows
    sentences = []
    for variable in evaluation.worse_than_expected(uncertainty):
        errors = _test_against_cv_error(evaluation, uncertainty, variable)
        sentences.append(f"The test is clearly worse than was promised: {errors}")
    if sentences:
        # Rows outside the applicability domain are a common cause of such errors.
        n_unusual = np.count_nonzero(unusual.reasons(evaluation.predictor, uncertainty, rows))
        sentences.append(
            f"Unlike the training rows: {n_unusual:,} of {words.count(len(rows.index), 'row')}."
        )

    is_observed = ~np.isnan(evaluation.y)
    lacks_prediction = (is_observed & np.isnan(evaluation.predictions.scores)).any(axis=0)
    # The first rows of a series have no lagged values. That is expected, so it is no concern.
    unpredicted = np.flatnonzero(lacks_prediction & ~np.asarray(rows.lacks_history))
    if len(unpredicted):
        sentences.append(
            f"Not tested, for want of a prediction: {words.row_names(rows.index, unpredicted)}."
        )
    return sentences


def page_sentences(
    evaluation: Evaluation, uncertainty: PredictionUncertainty
) -> tuple[list[str], list[str]]:
    """Return the sentences on a test set for an HTML page.

    Returns
    -------
    results : list of str
        For each response variable, its test error beside its cross-validated error.
    warnings : list of str
        The `concerns`, and then any shortcomings such as bias or poor coverage.
    """
    metrics = pd.DataFrame(evaluation.metrics(uncertainty))
    results = []
    warnings = concerns(evaluation, uncertainty)
    for variable, is_tested in enumerate(evaluation.is_tested):
        test_rows = words.count(int(is_tested.sum()), "separate test row")
        errors = _test_against_cv_error(evaluation, uncertainty, variable)
        results.append(f"On {test_rows}, {errors}")
        warnings += _shortcomings(evaluation, metrics, variable)
        warnings += _about_drift(evaluation, uncertainty, variable)
    return results, warnings


def summarise(evaluation: Evaluation, uncertainty: PredictionUncertainty) -> Summary:
    """Assemble the summary of a test set."""
    response = evaluation.predictor.response
    metrics = pd.DataFrame(evaluation.metrics(uncertainty))  # (metrics, response variables)
    worse_than_expected = evaluation.worse_than_expected(uncertainty)

    sentences = concerns(evaluation, uncertainty)
    for variable in range(len(response.variables)):
        sentences += _shortcomings(evaluation, metrics, variable)
        sentences += _about_drift(evaluation, uncertainty, variable)
        # If the test rows are all of one class, balanced accuracy is undefined: give no verdict.
        is_undefined = np.isnan(metrics.iloc[:, variable].get("balanced_accuracy", 0))
        if variable not in worse_than_expected and not is_undefined:
            errors = _test_against_cv_error(evaluation, uncertainty, variable)
            sentences.append(f"The error is not clearly worse than was promised: {errors}")

    # A response of classes is always a single variable. Any other gets two empty lists here.
    observed, predictions = evaluation.of_variable(0)
    class_sentences, confusion_tables = classes.confusion_report(
        response, observed, predictions, ""
    )
    sentences += class_sentences

    cells = {
        heading: [_write_metric(name, value) for value in metrics.loc[name]]
        for name, heading in _HEADINGS.items()
        if name in metrics.index
    }
    figure_table = TextTable(pd.DataFrame(cells, index=response.variables).T)
    notes = _untested_row_notes(evaluation)
    return Summary("Test Set", sentences, [figure_table, *confusion_tables], notes)


def _test_against_cv_error(
    evaluation: Evaluation, uncertainty: PredictionUncertainty, variable: int
) -> str:
    """Write "y has an RMSE of 1.4, against 1.2 on held-out rows." for one variable."""
    response = evaluation.predictor.response
    wording = wording_of(response)
    test_error = wording.loss_in_words(float(evaluation.losses(variable, uncertainty).mean()))
    if response.family.has_counts:
        test_error += " when scaled to counts of the usual size"
    # The metric has been named once, so only the number that ends the second phrase is kept.
    cv_error = wording.loss_in_words(uncertainty.cv_errors[variable].loss).split(" ")[-1]
    name = response.variables[variable]
    return f"{name} has {test_error}, against {cv_error} on held-out rows."


def _shortcomings(evaluation: Evaluation, metrics: pd.DataFrame, variable: int) -> list[str]:
    """Return a sentence on one variable's shortcomings, such as bias, or none if it has none."""
    response = evaluation.predictor.response
    shortcomings = wording_of(response).shortcomings(metrics.iloc[:, variable])
    if not shortcomings:
        return []
    return [f"{response.variables[variable]} {words.listing(shortcomings)}."]


def _about_drift(
    evaluation: Evaluation, uncertainty: PredictionUncertainty, variable: int
) -> list[str]:
    """Say when a numeric variable's errors began to drift, if they did."""
    response = evaluation.predictor.response
    if response.family.has_classes:
        return []
    series = ErrorSeries.of_test(evaluation, variable, uncertainty)
    return drift.about_drift(series, response.variables[variable])


def _untested_row_notes(evaluation: Evaluation) -> list[str]:
    """Name the rows that no model could have been tested on, with the reason."""
    rows = evaluation.rows
    untested_by_reason = {
        "No reading of the response": np.isnan(evaluation.y).all(axis=0),
        "Too few earlier rows for the lags": np.asarray(rows.lacks_history),
    }
    return [
        f"{reason}, so not tested: {words.row_names(rows.index, np.flatnonzero(is_untested))}."
        for reason, is_untested in untested_by_reason.items()
        if is_untested.any()
    ]


def _write_metric(name: str, value: float) -> str:
    """Write a metric as a count, a p-value, a percentage or a plain number, by its `name`."""
    if name == "n":
        return f"{value:,.0f}"
    if name.endswith("_p"):
        return words.p_value(value)
    if name in _PERCENTAGES and not np.isnan(value):
        return f"{value:.1%}"
    return words.number(value)
