"""Taking the term ``offset(x)`` out of a formula's other terms."""

import ast
from dataclasses import replace

from plsformula.design.formula.expression import Expression
from plsformula.design.formula.term_algebra import Term
from plsformula.errors import FormulaError


def without_offsets(terms: list[Term]) -> list[Term]:
    """Return the terms that are not offsets."""
    return [term for term in terms if not _is_offset(term)]


def offset_among(terms: list[Term]) -> Term | None:
    """Return the term that computes the offset, if one of the `terms` is ``offset(x)``."""
    computed = [term for term in terms if not isinstance(term[0], str)]
    offsets = [term[0] for term in dict.fromkeys(filter(_is_offset, computed))]
    if not offsets:
        return None
    first = offsets[0]
    assert isinstance(first, Expression)
    if len(offsets) > 1:
        raise FormulaError(
            f"There is another offset beside {first.label}. Add them up inside one, as in "
            "offset(log(hours) + log(lines))."
        )
    # It keeps its label. As a function, offset stays an error wherever else it is written.
    return (replace(first, code="I" + first.code.removeprefix("offset")),)


def _is_offset(term: Term) -> bool:
    """Tell whether a term is one call of offset, with one argument."""
    variable = term[0]
    if len(term) > 1 or isinstance(variable, str) or not variable.code.startswith("offset("):
        return False
    match ast.parse(variable.code, mode="eval").body:
        case ast.Call(func=ast.Name("offset"), args=[_], keywords=[]):
            return True
    return False
