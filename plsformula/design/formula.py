"""Formula text to lists of terms.

patsy parses the text once column names have been swapped for placeholders. Its tree is expanded
here, with R's rules and without recursing along a sum, so that ``.`` and long formulas work.
"""

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np
import patsy
from patsy.parse_formula import parse_formula

from plsformula.design.expression import PLACEHOLDER, Expression, free_names, is_known
from plsformula.design.table import Table
from plsformula.errors import FormulaError, suggest

MAX_COLUMNS = 500_000

#: A column's name, or a transform of columns.
Variable = str | Expression
Term = tuple[Variable, ...]
#: Terms in order, each under a key that ignores the order of its variables.
_TermSet = dict[object, Term]

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(
    rf"""`(?P<ticked>[^`]*)`
    | (?<![\w.])Q\(\s*(?P<quoted>{_STRING}|\d+)\s*\)
    | {_STRING}
    | (?<![\w.)\]])(?P<name>[^\W\d][\w.]*)(?P<after>\s*(?:\(|=(?!=)))?
    | (?<![\w.)\]])(?P<dot>\.)(?![\w.])
    | (?P<operator>\^|%in%)""",
    re.VERBOSE,
)
_DOT = "_every_column_"
_QUOTING = "Write a name with spaces or symbols in backticks, as in `feed rate`."


@dataclass(frozen=True)
class Formula:
    """The terms of each side, and the columns that were named and not only meant by ``.``."""

    responses: list[Term]
    terms: list[Term]
    named: frozenset[str]


def columns_of(terms: Iterable[Term]) -> list[str]:
    """List the columns that some terms need, each once."""
    found: dict[str, None] = {}
    for term in terms:
        for variable in term:
            if isinstance(variable, str):
                found[variable] = None
            else:
                found.update(dict.fromkeys(variable.columns))
    return list(found)


def parse(text: str, table: Table, namespace: Mapping[str, Any], skip: Iterable[str]) -> Formula:
    """Expand a formula. ``.`` means every column but the responses and those in `skip`."""
    if not isinstance(text, str) or "~" not in text:
        raise FormulaError(f"The formula {text!r} has no '~'. Write it like 'y ~ .'.")
    parser = _Parser(table, namespace, "^" in text)
    left, _, right = text.partition("~")
    if table.find(left.strip()) is not None:
        code = f"{parser.placeholder(left.strip())} ~ {parser.encode(right)}"
    else:
        code = parser.encode(re.sub(r"^\s*cbind\((.*)\)\s*~", _as_sum, text))
    try:
        tree = parse_formula(code)
    except (patsy.PatsyError, SyntaxError) as error:
        reason = getattr(error, "message", None) or error
        raise FormulaError(f"The formula {text!r} cannot be read: {reason}. {_QUOTING}") from None
    if len(tree.args) != 2:
        raise FormulaError(f"The formula {text!r} has no response. Write it like 'y ~ .'.")
    responses = list(parser.expand(tree.args[0]).values())
    if not responses or any(len(term) != 1 for term in responses):
        raise FormulaError(
            f"The left side of {text!r} must be a column, a transform such as log(y) or I(a/b), "
            "or several of those joined by +."
        )
    used = set(columns_of(responses))
    excluded = used.union(skip)
    parser.everything = {name: (name,) for name in table.names if name not in excluded}
    terms = sorted((term for term in parser.expand(tree.args[1]).values() if term), key=len)
    if clash := parser.named & used and used.intersection(columns_of(terms)):
        raise FormulaError(
            f"The response {min(clash)!r} is also among the predictors. "
            "Remove it from the right side of the formula."
        )
    return Formula(responses, terms, frozenset(parser.named))


def _as_sum(match: re.Match[str]) -> str:
    return re.sub(r"(`[^`]*`|\([^)]*\))|,", lambda m: m[1] or "+", match[1]) + "~"


class _Parser:
    def __init__(self, table: Table, namespace: Mapping[str, Any], carets: bool) -> None:
        self.table, self.namespace, self.carets = table, namespace, carets
        self.everything: _TermSet | None = None
        self.named: set[str] = set()
        self._numbers: dict[str, int] = {}
        self._names: list[str] = []

    def encode(self, text: str) -> str:
        """Swap column names for placeholders, and R's operators for patsy's."""
        return _TOKEN.sub(self._encode_token, text).replace("\n", " ")

    def placeholder(self, name: str) -> str:
        """Return what stands for a column, or for a matrix of columns."""
        found = self.table.find(name)
        if found is None and not self.table.matrix(name):
            raise self._unknown(name)
        name = name if found is None else found
        if name not in self._numbers:
            self._numbers[name] = len(self._names)
            self._names.append(name)
        return f"_column{self._numbers[name]}_"

    def _encode_token(self, match: re.Match[str]) -> str:
        if match["ticked"] is not None:
            return self.placeholder(match["ticked"])
        if match["quoted"]:
            return self.placeholder(str(ast.literal_eval(match["quoted"])))
        if match["dot"] or match["operator"]:
            return {".": _DOT, "^": "**", "%in%": ":"}[match[0]]
        name, after = match["name"], match["after"] or ""
        if not name:
            return match[0]
        if not after and (self.table.find(name) is not None or self.table.matrix(name)):
            return self.placeholder(name)
        head, dot, method = name.partition(".")
        while dot and self.table.find(head) is None and "." in method:
            part, _, method = method.partition(".")
            head += f".{part}"
        is_numpy = head == "np" and hasattr(np, method.partition(".")[0])
        if dot and self.table.find(head) is not None and not is_numpy:
            return f"{self.placeholder(head)}.{method}{after}"
        if name == "as.factor":
            return f"factor{after}"
        if dot and not after and not is_known(name.partition(".")[0], self.namespace):
            raise self._unknown(name)
        return match[0]

    def _unknown(self, name: str) -> FormulaError:
        closest = suggest(name, self.table.labels)
        hint = "" if re.search(r"is ['\"][^\W\d][\w.]*\s*['\"]\.$", closest) else f" {_QUOTING}"
        return FormulaError(f"The data has no column {name!r}.{closest}{hint}")

    def expand(self, node: Any) -> _TermSet:
        """Return the terms that a node of patsy's tree stands for. ``()`` is the intercept."""
        chain = []
        while node.type in ("+", "-") and len(node.args) == 2:
            chain.append((node.type, node.args[1]))
            node = node.args[0]
        terms = dict(self._operand(node))
        for operator, operand in reversed(chain):
            others = self.expand(operand)
            if operator == "+":
                terms.update({key: term for key, term in others.items() if key not in terms})
            elif () in others.values():
                raise _no_intercept()
            else:
                for key in others:
                    terms.pop(key, None)
        return terms

    def _operand(self, node: Any) -> _TermSet:
        if node.type == "PYTHON_EXPR":
            return self._atom(node.token.extra)
        if node.type == "ONE":
            return {(): ()}
        if node.type == "ZERO" or (node.type == "-" and node.args[0].type == "ONE"):
            raise _no_intercept()
        if node.type == "NUMBER":
            raise FormulaError(
                f"The number {node.token.extra} is not a term. If it names a column, write "
                f"`{node.token.extra}` in backticks. Arithmetic goes inside I()."
            )
        if node.type == "+":
            return self.expand(node.args[0])
        if node.type in ("-", "~"):
            raise FormulaError(f"A {node.type!r} is out of place. Write it like 'y ~ . - a'.")
        left = self.expand(node.args[0])
        if node.type == "**":
            return _power(left, node.args[1])
        right = self.expand(node.args[1])
        if node.type == "/":
            return left | _cross([tuple(v for term in left.values() for v in term)], right.values())
        crossed = _cross(left.values(), right.values())
        return crossed if node.type == ":" else left | right | crossed

    def _atom(self, code: str) -> _TermSet:
        if code == _DOT and self.everything is not None:
            return self.everything
        if _DOT in code:
            raise FormulaError("'.' may only stand alone, on the right side of the formula.")
        names = [self._names[int(number)] for number in dict.fromkeys(PLACEHOLDER.findall(code))]
        if not PLACEHOLDER.fullmatch(code):
            self._check_code(code, names)
        matrices = [name for name in names if name not in self.table.positions]
        if len(matrices) > 1:
            raise FormulaError(f"A transform can use one matrix of columns, not {matrices}.")
        variants = [names]
        if matrices:
            members = self.table.matrix(matrices[0])
            variants = [[m if name in matrices else name for name in names] for m in members]
        if self.everything is not None:
            self.named.update(name for variant in variants for name in variant)
        variables = (self._variable(code, variant) for variant in variants)
        return {variable: (variable,) for variable in variables}

    def _check_code(self, code: str, names: list[str]) -> None:
        try:
            outside = free_names(code)
        except SyntaxError:
            raise self._unknown(PLACEHOLDER.sub(lambda m: self._names[int(m[1])], code)) from None
        for name in outside:
            called = re.search(rf"\b{name}\s*[(.]", code)
            if not called and not (names and is_known(name, self.namespace)):
                raise self._unknown(name)
        if not names:
            raise FormulaError(f"{code} uses no column of the data. Add it to the table first.")

    def _variable(self, code: str, columns: list[str]) -> Variable:
        if PLACEHOLDER.fullmatch(code):
            return columns[0]
        order = {number: i for i, number in enumerate(dict.fromkeys(PLACEHOLDER.findall(code)))}
        code = ast.unparse(ast.parse(PLACEHOLDER.sub(lambda m: f"_column{order[m[1]]}_", code)))
        shown = code.replace(" ** ", "^") if self.carets else code
        return Expression(
            code, tuple(columns), PLACEHOLDER.sub(lambda m: columns[int(m[1])], shown)
        )


def _cross(left: Iterable[Term], right: Iterable[Term]) -> _TermSet:
    left, right = list(left), list(right)
    _check_size(len(left) * (len(left) + 1) // 2 if left == right else len(left) * len(right))
    crossed: _TermSet = {}
    for a in left:
        for b in right:
            term = tuple(dict.fromkeys(a + b))
            crossed.setdefault(frozenset(term) if len(term) > 1 else term[0] if term else (), term)
    return crossed


def _power(terms: _TermSet, exponent: Any) -> _TermSet:
    written = exponent.token.extra if exponent.type in ("ONE", "NUMBER") else ""
    if not written.isdigit():
        raise FormulaError("^ must be followed by a whole number. For a power, write I(a^0.5).")
    order = min(int(written), len(terms))
    _check_size(sum(comb(len(terms), k) for k in range(1, min(order, 20) + 1)))
    result = terms
    for _ in range(order - 1):
        result = result | {
            key: term
            for base in terms.values()
            for key, term in _cross([base], result.values()).items()
        }
    position = {v: i for i, v in enumerate(dict.fromkeys(v for t in terms.values() for v in t))}
    ordered = {key: tuple(sorted(term, key=position.__getitem__)) for key, term in result.items()}
    return dict(sorted(ordered.items(), key=lambda item: [position[v] for v in item[1]]))


def _check_size(count: int) -> None:
    if count > MAX_COLUMNS:
        raise FormulaError(
            f"The formula asks for {count:,} terms, and the limit is {MAX_COLUMNS:,}. "
            "Select among the main effects first, then add interactions of those kept."
        )


def _no_intercept() -> FormulaError:
    return FormulaError("The intercept is always fitted. Remove '- 1' or '+ 0' from the formula.")
