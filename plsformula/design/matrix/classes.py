"""A categorical response: labelling results with its classes, and checking the classes.

Two classes are coded by one column of 0s and 1s, and more by an indicator column for each. The
subclasses of `Response` here only translate between that coding and the user's labels. The
statistics are in `plsformula.numerics.families.categorical`.

`make_response` chooses the subclass and the family for any response. The functions after it give
the errors and warnings about classes that arise when a table is read.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.design.matrix.counts import Counts
from plsformula.design.matrix.design import Design
from plsformula.design.matrix.response import MultipleResponses, Response
from plsformula.design.table import cells
from plsformula.errors import DataError, OptionError
from plsformula.numerics.families import classes
from plsformula.numerics.families.categorical import BINOMIAL, MULTINOMIAL
from plsformula.numerics.families.poisson import POISSON
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.types import Bools, Floats

#: The most classes that are accepted. More usually means numbers that were read as text.
_MAX_CLASSES = 50
#: A numeric response with up to this many distinct whole numbers may be the codes of classes.
_MAX_CLASS_CODES = 6
#: The level of the test of whether missing values depend on the class, over all its comparisons.
_SIGNIFICANCE = 0.01
#: A column is tested only if it has at least this many missing values.
_MIN_MISSING_VALUES = 5
#: The most columns that the warning names.
_MAX_COLUMNS_NAMED = 3


class CategoricalResponse(Response):
    """A categorical response, with any number of classes. They are its `levels`."""

    @property
    def variables(self) -> list[Hashable]:
        """The name of the one variable that holds the classes, in a list."""
        return self.design.term_names

    @property
    def variable_slices(self) -> list[slice]:
        """One slice of all the q columns, since together they code a single variable."""
        return [slice(None)]

    def decode(self, coded: Floats, index: pd.Index) -> Any:
        """Return the class labels that `coded` (q, len(index)) stands for, keeping any NaN."""
        labels = pd.Series(self.levels).take(classes.class_codes(coded))
        return labels.set_axis(index).mask(np.isnan(coded[0]))

    def probabilities(self, predictions: Predictions, index: pd.Index) -> pd.DataFrame:
        """Return the predicted probabilities, with a column for each class."""
        return pd.DataFrame(predictions.probabilities.T, index, list(self.levels), copy=True)

    def confusion(self, y: Floats, predictions: Predictions) -> pd.DataFrame:
        """Return the confusion matrix: counts by observed class (rows) and predicted (columns)."""
        observed = classes.class_codes(y)
        predicted = classes.class_codes(predictions.coded)
        return pd.DataFrame(
            classes.confusion(observed, predicted, len(self.levels)),
            index=pd.Index(self.levels, name="observed"),
            columns=pd.Index(self.levels, name="predicted"),
        )

    def join_by_variable(self, frames: Sequence[pd.DataFrame], **shared: Any) -> pd.DataFrame:
        """Return the table of the one variable, with the `shared` columns appended."""
        return frames[0].assign(**shared)


class TwoClasses(CategoricalResponse):
    """Two classes, coded by one column: 0 for the first of the `levels`, and 1 for the second."""

    kind = "a two-class response"


class ManyClasses(CategoricalResponse, MultipleResponses):
    """Three classes or more, coded by an indicator column for each, which has that class's name.

    Results for each column, such as coefficients, are labelled as those of several responses are.
    """

    kind = "more than two classes"


def make_response(design: Design, levels: Sequence[Any] | None, are_counts: bool) -> Response:
    """Return the response that `design` computes. `levels` are its classes, if it has any."""
    if not levels:
        names = design.column_names
        if len(names) > 1:
            return MultipleResponses(design, names)
        return Counts(design, names, family=POISSON) if are_counts else Response(design, names)
    if len(levels) > 2:
        return ManyClasses(design, names=list(levels), levels=levels, family=MULTINOMIAL)
    return TwoClasses(design, names=design.term_names, levels=levels, family=BINOMIAL)


def check_family(response: Response, family: str | None) -> None:
    """Raise an error if the user gave a `family`, and it is not that of the `response`."""
    if family in (None, response.family.name):
        return
    name = str(response.variables[0]).strip()
    remedy = "Leave family out."
    if family == "binomial" and not response.levels:
        remedy = f"If {name!r} labels two classes, write factor({words.in_formula(name)})."
    raise OptionError(f"family={family!r} cannot take {response.kind}. {remedy}")


def positive_last(levels: list[Any], positive: Any) -> list[Any]:
    """Return the `levels` with the `positive` one last, since the last of two is coded 1."""
    if positive is None:
        return levels
    return sorted(levels, key=lambda level: _is_same_level(level, positive))


def check_positive(response: Response, positive: Any) -> None:
    """Raise an error unless `positive` is None, or is the class that is coded 1."""
    if positive is None:
        return
    name = str(response.variables[0]).strip()
    if not response.levels:
        raise OptionError(
            f"positive={positive!r} needs two classes, and {name!r} is numeric. If its values are "
            f"labels, write factor({words.in_formula(name)}) in the formula."
        )
    listed = words.listing(map(repr, response.levels))
    if len(response.levels) > 2:
        raise OptionError(
            f"positive={positive!r} needs two classes, and {name!r} has {listed}. Each of those "
            "is set against the rest."
        )
    if _is_same_level(response.levels[0], positive):  # Only a boolean keeps its order.
        raise OptionError(
            f"{name!r} is true or false, and True is its positive class. Write its opposite in "
            "the formula, or wrap it in factor()."
        )
    if not _is_same_level(response.levels[1], positive):
        raise OptionError(f"positive={positive!r} is not a class of {name!r}, which has {listed}.")


def _is_same_level(level: Any, other: Any) -> bool:
    """Compare two labels as text, since the command line gives 1 as "1"."""
    return cells.level_name(level) == cells.level_name(other).strip()


def check_classes(name: str, levels: Sequence[Any], codes: Floats) -> None:
    """Raise an error for too many classes or, among three or more, for one with under two rows.

    Such a class cannot be in both a training and a test set. `name` is that of the response, and
    `codes` (n,) has each row's position in `levels`.
    """
    if len(levels) > _MAX_CLASSES:
        raise DataError(
            f"The response {name!r} has {len(levels):,} classes, such as {levels[0]!r}, and the "
            f"limit is {_MAX_CLASSES}. Merge classes or, if it should be numbers, correct its text."
        )
    class_sizes = np.bincount(codes.astype(np.int64), minlength=len(levels))
    too_small = np.flatnonzero(class_sizes < 2).tolist()
    if len(levels) > 2 and too_small:
        listed = words.listing(repr(levels[code]) for code in too_small)
        raise DataError(
            f"The response {name!r} has fewer than two rows of the class {listed}. Correct the "
            "spelling, merge the class with another, or leave it out."
        )


def class_code_warnings(response: Response, y: Floats) -> list[str]:
    """Warn if a numeric response `y` (1, n) has so few whole numbers that they may be classes.

    The list has one warning or none.
    """
    if type(response) is not Response:
        return []
    values = cells.integer_codes(y[0], _MAX_CLASS_CODES)
    if not values:
        return []
    name = str(response.names[0]).strip()
    # The name of an expression is already formula text. That of a column may need quoting.
    in_formula = name if response.transformed_name() else words.in_formula(name)
    return [
        f"{name} has only the values {words.listing(values)}, and is taken as a quantity. If they "
        f"label classes, write factor({in_formula}) on the left."
    ]


def missing_by_class_warnings(
    response: Response, y: Floats, missing: Mapping[str, Bools]
) -> list[str]:
    """Warn if some columns' missing values are concentrated in one class.

    Imputation would hide that information from the models. Each class is compared with all the
    others by Fisher's exact test, one-sided, with Bonferroni's correction for the number of columns
    times the number of classes. The list has one warning or none.

    Parameters
    ----------
    response : Response
        The response. A numeric one gives no warning.
    y : (q, n) array
        The coded response.
    missing : mapping of str to (n,) bool array
        By the name of each incomplete column, the rows in which it is missing.
    """
    if not response.levels or not missing:
        return []
    from scipy.stats import hypergeom  # It is slow to import.

    codes = classes.class_codes(y)
    class_sizes = np.bincount(codes)
    n_classes = len(class_sizes)
    n = len(codes)
    p_value_by_description = {}
    for name, is_missing in missing.items():
        n_missing = is_missing.sum()
        if n_missing < _MIN_MISSING_VALUES:
            continue
        missing_by_class = np.bincount(codes, is_missing, minlength=n_classes).astype(np.int64)
        # sf(k - 1) is the probability of k or more.
        p_values = hypergeom.sf(missing_by_class - 1, n, n_missing, class_sizes)
        if p_values.min() * len(missing) * n_classes < _SIGNIFICANCE:
            code = int(p_values.argmin())
            in_class = f"{missing_by_class[code]} of {class_sizes[code]}"
            in_others = f"{n_missing - missing_by_class[code]} of {n - class_sizes[code]}"
            level = response.levels[code]
            description = f"{name.strip()} ({in_class} {level} rows, {in_others} others)"
            p_value_by_description[description] = p_values[code]
    if not p_value_by_description:
        return []

    strongest_first = sorted(p_value_by_description, key=p_value_by_description.__getitem__)
    listed = words.listing(strongest_first, _MAX_COLUMNS_NAMED)
    return [
        f"Missing cells depend on the class, in {listed}. That may itself mark the class, and the "
        "models cannot see it. If a gap means too little to detect, write <LOD there."
    ]
