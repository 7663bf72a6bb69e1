"""What a table of coefficients says about the columns that a fit derived for itself.

A *derived* column is a function of the candidate columns, such as a hinge or a product (see
`numerics.arrays.basis_expansion`). A candidate that one of them reads has more effect than its own
coefficient shows, so its cell may say "derived" in place of a number.
"""

from collections.abc import Sequence

import numpy as np

from plsformula.numerics.arrays.basis_expansion import (
    Above,
    BasisExpansion,
    BasisFunction,
    Centred,
    Hinge,
    Parabola,
    Product,
    width_of,
)
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.types import Ints

_PARABOLA_NOTE = "parabola(x, low, high) is (x - midpoint)^2 in that range, and straight beyond."


def mark_derived(
    cell: str, linear: LinearModel, columns: Sequence[int], is_net_effect: bool = False
) -> str:
    """Return a table's `cell`, or "derived" if its number would hide a derived column's effect.

    Parameters
    ----------
    cell : str
        The text for the candidate columns' own coefficients.
    linear : LinearModel
    columns : sequence of int
        The candidate columns that the cell is about.
    is_net_effect : bool
        Whether the cell stands for the columns' whole effect, which their own coefficients cannot
        give. Otherwise it is one coefficient of the equation, and misleads only if it is 0.
    """
    if linear.expansion is None or not np.isin(columns, linear.expansion.inputs).any():
        return cell
    if is_net_effect or not linear.coef[:, columns].any():
        return "derived"
    return cell


def about_parabolas(expansion: BasisExpansion, shown: Ints) -> list[str]:
    """Define ``parabola(x, low, high)``, if any of the derived columns that are `shown` has one."""
    function_of_column = [
        function for function in expansion.functions for _ in range(width_of(function))
    ]
    if any(_has_parabola(function_of_column[column]) for column in shown):
        return [_PARABOLA_NOTE]
    return []


def _has_parabola(function: BasisFunction) -> bool:
    """Tell whether a function is a parabola, or is built from one."""
    match function:
        case Parabola():
            return True
        case Product(first, second):
            return _has_parabola(first) or _has_parabola(second)
        case Centred(argument) | Hinge(argument) | Above(argument):
            return _has_parabola(argument)
    return False
