"""The receiver operating characteristic (ROC) plot of a model whose response holds classes.

A class's ROC curve shows its sensitivity against its false positive rate (1 - specificity) as the
threshold on its predicted probability is lowered. The legend gives the area under the curve (AUC),
which is 0.5 for guessing and 1 for perfect separation. `numerics.families.classes` computes both.
"""

import numpy as np

from plsformula.design.matrix.response import Response
from plsformula.errors import DataError
from plsformula.numerics.families import classes
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.types import Floats, Ints
from plsformula.report.render import axes
from plsformula.report.render.axes import COLOURS, REFERENCE_LINE_STYLE, Axes

#: When the colours run out, they are used again with the next of these line styles.
_LINE_STYLES = ("-", "--", ":")
#: Both axes run a little beyond 0 and 1, so that a curve along an edge can be seen.
_AXIS_LIMITS = (-0.02, 1.02)


def plot_roc(response: Response, y: Floats, predictions: Predictions, ax: Axes | None) -> Axes:
    """Draw the ROC curve of each class against the rest or, of two, that of the positive one.

    A dot for each curve marks the sensitivity and false positive rate of the model's own
    classification of the rows.

    Parameters
    ----------
    response : Response
        The names of the classes.
    y : (q, n) array
        The observed classes of n rows, coded as 0 and 1.
    predictions : Predictions
        The model's predictions for the same rows.
    ax : Axes or None
    """
    confusion = response.confusion(y, predictions).to_numpy()  # Observed by predicted.
    class_sizes = confusion.sum(axis=1)
    if np.count_nonzero(class_sizes) < 2:
        raise DataError("A ROC curve needs rows of two classes, and these are all of one.")

    # Of two classes, the other's curve is the positive one's mirror image, and so adds nothing.
    drawn_classes = [1] if len(class_sizes) == 2 else np.flatnonzero(class_sizes).tolist()

    ax = axes.prepare(
        ax, "Other rows taken for the class (1 - specificity)", "Its rows found (sensitivity)"
    )
    ax.plot([0, 1], [0, 1], **REFERENCE_LINE_STYLE)  # Guessing gives the diagonal.

    observed_codes = classes.class_codes(y)
    for curve_number, code in enumerate(drawn_classes):
        colour = COLOURS[curve_number % len(COLOURS)]
        line_style = _LINE_STYLES[curve_number // len(COLOURS) % len(_LINE_STYLES)]
        probabilities = predictions.balanced_probabilities[code]
        is_in_class = observed_codes == code

        auc = classes.auc(probabilities, is_in_class)
        # matplotlib hides a label that starts with an underscore, as a name might. Hence the space.
        label = f"{axes.legend_label(response.levels[code])}: AUC {auc:.2f}"
        x_values, y_values = classes.roc(probabilities, is_in_class)
        ax.plot(x_values, y_values, line_style, color=colour, linewidth=1.5, label=label)

        false_positive_rate, sensitivity = _operating_point(confusion, code)
        ax.plot(false_positive_rate, sensitivity, "o", color=colour)

    ax.set(xlim=_AXIS_LIMITS, ylim=_AXIS_LIMITS)
    ax.legend(loc="lower right", frameon=False, fontsize="small")
    return ax


def _operating_point(confusion: Ints, code: int) -> tuple[float, float]:
    """Return a class's false positive rate and its sensitivity, from the confusion matrix."""
    class_size = confusion[code].sum()
    true_positives = confusion[code, code]
    false_positives = confusion[:, code].sum() - true_positives
    n_other_rows = confusion.sum() - class_size
    return false_positives / n_other_rows, true_positives / class_size
