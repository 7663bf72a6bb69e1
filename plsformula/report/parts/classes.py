"""The confusion matrix of a classification model, and the sentences that go with it.

The table has a row for each observed class and a column for each predicted class. Its last column
is each class's sensitivity, and its last row each class's precision. A sentence gives them for the
positive class of two, or for the hardest class of more:

    Class "fail" has sensitivity 83% (15 of 18), specificity 98% (225 of 230) and precision 75%
    (15 of 20).

A note states the rule that turns probabilities into classes. For a numeric response every function
returns empty lists, so that callers need not check the type of the response.

A *run* is the record of one method's fit: its data, its folds and its model.
"""

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.analysis.run import AnyRun
from plsformula.design.matrix.response import Response
from plsformula.numerics.families.classes import MIN_CLASS_ROWS, class_shares
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.types import Floats, Ints
from plsformula.report.render.summary import TextTable


def held_out_confusion(run: AnyRun) -> tuple[list[str], list[TextTable]]:
    """Return the sentence on errors and the confusion matrix, for a model's held-out rows."""
    title = f"Held-out rows, as {run.title} classes them"
    return confusion_report(
        run.dataset.response, run.held_out.observed, run.held_out.predictions, title
    )


def confusion_report(
    response: Response, y: Floats, predictions: Predictions, title: str
) -> tuple[list[str], list[TextTable]]:
    """Return the sentence on errors and the confusion matrix, for any predicted rows.

    Parameters
    ----------
    response : Response
        The names of the classes.
    y : (q, n) array
        The observed classes of n rows, as 0/1 indicators. There is one indicator (q = 1) for two
        classes, and otherwise one for each class.
    predictions : Predictions
        The model's predictions for the same rows.
    title : str
        The title of the table.

    Returns
    -------
    sentences : list of str
    tables : list of TextTable
        Each list has one item, or none if the response holds no classes.
    """
    if not response.levels:
        return [], []
    confusion = response.confusion(y, predictions)
    return [_errors_sentence(response, confusion.to_numpy())], [_confusion_table(confusion, title)]


def about_classification_rule(run: AnyRun) -> list[str]:
    """Explain how probabilities become classes, and what balanced accuracy is.

    A row gets the class whose probability is the largest multiple of that class's proportion of
    the training rows. This is the Bayes rule when all classes are given equal prior probability.
    A rare class counts as larger than it is (see `families.classes.decision_shares`).
    """
    link = run.fit.link
    if not link.family.has_classes:
        return []

    levels = run.dataset.response.levels
    if len(levels) == 2:
        # With two classes the rule comes down to a threshold at either class's proportion.
        rule = (
            f"A row is classed as {levels[1]} if that is more than {100 * link.shares[1]:.3g}% "
            "likely, its share of the rows."
        )
    else:
        rule = (
            "A row gets the class whose probability is the largest multiple of its share of the "
            "rows."
        )
    true_shares = class_shares(run.dataset.matrices.y.mean(axis=1))
    if not np.allclose(link.shares, true_shares):
        rule += f" A class of under {MIN_CLASS_ROWS} rows counts as having {MIN_CLASS_ROWS}."
    return [
        f"{rule} Balanced accuracy is the mean of the classes' sensitivities; guessing gives "
        f"{1 / len(levels):.0%}."
    ]


def _confusion_table(confusion: pd.DataFrame, title: str) -> TextTable:
    """Format the counts, observed by predicted, with margins of sensitivity and precision."""
    counts = confusion.to_numpy()
    true_positives = counts.diagonal()

    # A rate is left blank where no row was observed in the class, or predicted to be in it.
    sensitivities = [
        f"{n_correct / n_observed:.0%}" if n_observed else ""
        for n_correct, n_observed in zip(true_positives, counts.sum(axis=1), strict=True)
    ]
    precisions = [
        f"{n_correct / n_predicted:.0%}" if n_predicted else ""
        for n_correct, n_predicted in zip(true_positives, counts.sum(axis=0), strict=True)
    ]

    cells = confusion.map("{:,}".format).add_prefix("as ")
    cells["Sensitivity"] = sensitivities
    last_row = pd.DataFrame([[*precisions, ""]], index=["Precision"], columns=cells.columns)
    return TextTable(pd.concat([cells, last_row]).rename_axis("Observed"), title)


def _errors_sentence(response: Response, counts: Ints) -> str:
    """Give one class's rates, from the `counts`, observed by predicted.

    Of two classes it is the positive one. Of more, it is the one with the lowest sensitivity.
    """
    class_sizes = counts.sum(axis=1)
    # A class without rows has no sensitivity. Infinity keeps it from being the lowest.
    sensitivity = np.where(class_sizes > 0, counts.diagonal() / np.maximum(class_sizes, 1), np.inf)
    has_two_classes = len(class_sizes) == 2
    code = 1 if has_two_classes else int(sensitivity.argmin())

    hits_and_totals = {"sensitivity": (counts[code, code], class_sizes[code])}
    if has_two_classes:
        hits_and_totals["specificity"] = (counts[0, 0], class_sizes[0])
    hits_and_totals["precision"] = (counts[code, code], counts[:, code].sum())
    rates = [
        f"{name} {hits / total:.0%} ({hits:,} of {total:,})"
        for name, (hits, total) in hits_and_totals.items()
        if total
    ]
    is_hardest = not has_two_classes and sensitivity[code] < 1
    subject = f'Class "{response.levels[code]}"' + (", the hardest," if is_hardest else "")
    return f"{subject} has {words.listing(rates)}."
