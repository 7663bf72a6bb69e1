"""Parse a formula such as ``log(y) ~ a * b + poly(c, 2)`` into lists of terms.

The notation is that of Wilkinson and Rogers (1973, Applied Statistics 22, 392-399), with R's rules.
Parsing has three stages:

1. The columns' names are replaced by placeholders (`tokeniser`). The result is called code.
2. The right side is split at its operators, and the sets of terms are combined (`term_algebra`).
   On the left side the operators are arithmetic, except that ``y1 + y2`` means two responses.
3. Each piece with no such operator left, called an atom, becomes one or more variables. An atom is
   a column, a transform such as ``log(a)``, ``.``, or a set of columns such as ``lags(a, 3)``.

Several patterns here are matched after `mask_nested`, which replaces whatever is inside brackets by
underscores. In them, ``_*`` between brackets stands for any contents.

patsy's parser is not used, because it has no ``.`` and cannot take a sum of thousands of terms.
"""

import ast
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from plsformula.design.formula import term_algebra
from plsformula.design.formula.column_sets import (
    COLUMN_SET_CALL,
    ColumnSet,
    ColumnSetResolver,
    misplaced_dot_error,
)
from plsformula.design.formula.derived import DerivedColumns
from plsformula.design.formula.expression import Expression
from plsformula.design.formula.functions import is_defined
from plsformula.design.formula.placeholders import (
    DOT,
    PLACEHOLDER,
    PlaceholderTable,
    renumber,
    restore_names,
)
from plsformula.design.formula.rewriting import free_names
from plsformula.design.formula.syntax import (
    STRING_LITERAL,
    mask_nested,
    split_at_operators,
    to_python,
)
from plsformula.design.formula.term_algebra import INTERCEPT, Term, TermSet, Variable
from plsformula.design.formula.tokeniser import QUOTING_ADVICE, Tokeniser, unknown_column_error
from plsformula.design.table.source import SourceTable
from plsformula.errors import FormulaError

#: Regular expressions for the operators between terms, from the lowest precedence to the highest.
_TERM_OPERATORS = (
    r"(?<=[\w.)\]])\s*[-+]",  # + and - after an operand, and so not as signs.
    r"(?<![*/%])[*/](?![*/%])",  # * and /, but not as part of ** or %/%.
    "%in%",
    ":",
    r"\^|\*\*",
)
#: Matches code that needs I(). In ``a + b > 0``, R would compare the whole of ``a + b`` with 0.
_NEEDS_I = re.compile(
    r"""
    \|                            # Any |, which may also be meant as a random effect.
    | ^(?=.*([<>=&]|%/?%))        # A comparison, &, %% or %/%,
      .*([-+*:^]|/(?!%)|%in%)     # together with an operator between terms.
    | !.*([-+*/:^]|%in%)          # A ! before an operator between terms.
    """,
    re.VERBOSE,
)
#: R's spelling of Python's operators. A label uses it if the formula does.
_R_SPELLINGS = {" ** ": "^", " % ": " %% ", " // ": " %/% ", "~": "!"}


@dataclass(frozen=True)
class Formula:
    """A parsed formula.

    Attributes
    ----------
    responses : list of Term
        The left side. Each response is a term of one variable.
    terms : list of Term
        The right side, without the intercept. Main effects come first, as in R.
    named_columns : frozenset of str
        The columns that the right side asks for explicitly, and not only through ``.``.
    derived : DerivedColumns
        The preprocessed spectra and lags that the terms need.
    labels : mapping
        The label to show for a derived column, where that is not its name.
    covariates : list of Term
        The terms that are always in the model, as given by the option ``adjust``.
    offset : Term or None
        The term that computes any offset. It becomes the last of the covariates.
    row_counters : tuple of str
        The columns that were left out of ``.`` because they only number the rows.
    other_results : tuple of str
        Those that were left out of it because a laboratory measured them along with the response.
    """

    responses: list[Term]
    terms: list[Term]
    named_columns: frozenset[str]
    derived: DerivedColumns = field(default_factory=DerivedColumns)
    labels: Mapping[str, Hashable] = field(default_factory=dict)
    covariates: list[Term] = field(default_factory=list)
    offset: Term | None = None
    row_counters: tuple[str, ...] = ()
    other_results: tuple[str, ...] = ()


def columns_read_as_text(terms: Iterable[Term]) -> set[str]:
    """Return the columns that some terms take as labels, as in ``C(x)`` or ``x == '<5'``."""
    expressions = [each for term in terms for each in term if isinstance(each, Expression)]
    return {
        column
        for expression in expressions
        for column in expression.columns
        if expression.needs_text(column) or expression.compares_with_text(column)
    }


def columns_of(terms: Iterable[Term]) -> list[str]:
    """List the columns that the given terms read, each once, in the order of their first use."""
    variables: list[Any] = list(dict.fromkeys(chain.from_iterable(terms)))
    if Expression not in set(map(type, variables)):
        return variables  # A fast path for wide tables, in which every variable is a column.
    columns: list[str] = []
    for variable in variables:
        if isinstance(variable, str):
            columns.append(variable)
        else:
            columns.extend(variable.columns)
    return list(dict.fromkeys(columns))


def parse(
    text: str, table: SourceTable, namespace: Mapping[str, Any], excluded_from_dot: Iterable[str]
) -> Formula:
    """Parse a formula.

    Parameters
    ----------
    text : str
        The formula, such as ``"y ~ . - batch"``.
    table : SourceTable
        The data whose columns it names.
    namespace : mapping
        The variables of the user's own code, which transforms may use.
    excluded_from_dot : iterable of str
        ``.`` stands for every column except these and those of the responses.
    """
    if not isinstance(text, str) or "~" not in text:
        raise FormulaError(f"The formula {text!r} has no '~'. Write it like 'y ~ .'.")
    parser = _Parser(table, namespace, text)
    left_code, right_code = parser.split_sides()
    responses = parser.left_side_terms(left_code)
    response_columns = set(columns_of(responses))
    terms = parser.right_side_terms(right_code, response_columns, excluded_from_dot)

    registry = parser.resolver.registry
    derived = registry.derived_columns()
    terms = _without_duplicates_of_lag_zero(terms, derived)
    named_columns = frozenset(parser.named_columns)
    _check_no_response_is_a_predictor(responses, terms, named_columns)
    if not derived:
        return Formula(responses, terms, named_columns)

    # Some derived columns may have been removed again by a minus sign.
    predictor_columns = columns_of(terms)
    derived = derived.restricted_to([*response_columns, *predictor_columns])
    _check_references_can_be_refitted(derived, responses, terms)
    labels = registry.display_labels(predictor_columns)
    return Formula(responses, terms, named_columns, derived=derived, labels=labels)


def parse_right_side(text: str, table: SourceTable, namespace: Mapping[str, Any]) -> list[Term]:
    """Parse terms that have no left side, such as covariates. ``.`` stands for no column here."""
    parser = _Parser(table, namespace, text)
    code = parser.tokeniser.encode(text)
    terms = parser.right_side_terms(code, response_columns=set(), excluded_from_dot=table.names)
    if any(name not in table.positions for name in columns_of(terms)):
        raise FormulaError(
            f"adjust={text!r} needs a lag or a spectrum's preprocessing. Add its result to the "
            "table as a column, and name that."
        )
    return terms


def _is_plain_column(term: Term) -> bool:
    """Tell whether a term is one column, with no transform and no interaction."""
    return len(term) == 1 and isinstance(term[0], str)


def _without_duplicates_of_lag_zero(terms: list[Term], derived: DerivedColumns) -> list[Term]:
    """Drop the term ``a`` if ``lag(a, 0)``, which is the same column, is a term too."""
    if not derived.lags:
        return terms
    duplicates: set[Term] = set()
    for term in filter(_is_plain_column, terms):
        lag = derived.lags.get(str(term[0]))
        if lag is not None and lag.length == 0:
            duplicates.add((lag.source,))
    return [term for term in terms if term not in duplicates]


def _check_no_response_is_a_predictor(
    responses: list[Term], terms: list[Term], named_columns: frozenset[str]
) -> None:
    """Refuse a response if the right side has all of its columns.

    It may have some of them, as in ``after - before ~ dose + before``.
    """
    response_columns = set(columns_of(responses))
    # ``.`` never includes a response, so the terms need be searched only if one was named.
    if named_columns.isdisjoint(response_columns):
        return
    on_both_sides = response_columns.intersection(columns_of(terms))
    for response in responses:
        columns = columns_of([response])
        if on_both_sides.issuperset(columns):
            raise FormulaError(
                f"The response {columns[0]!r} is also among the predictors. "
                "Remove it from the right side of the formula."
            )


def _check_references_can_be_refitted(
    derived: DerivedColumns, responses: list[Term], terms: list[Term]
) -> None:
    """Refuse a step that learns a reference, as MSC does, unless each result is a term of its own.

    Cross-validation fits it again in each fold and overwrites those columns of the design matrix.
    It does not recompute anything that was made from them.
    """
    compound_terms = [term for term in terms if not _is_plain_column(term)]
    used_further = set(columns_of(responses + compound_terms))
    used_further.update(lag.source for lag in derived.lags.values())
    for spectrum in derived.spectra:
        if spectrum.is_stateful and not used_further.isdisjoint(spectrum.outputs):
            raise FormulaError(
                f"{spectrum.scatter_correction or 'pqn'}() is learnt again in each fold, so it "
                "cannot be a response, or inside a lag, an interaction or arithmetic. Use snv() "
                "or normalize() there."
            )


def _is_column_or_call(code: str) -> bool:
    """Tell whether code is a column or a call on columns, with no arithmetic at its top level."""
    return bool(PLACEHOLDER.search(code) and re.fullmatch(r"\w[\w.()]*", mask_nested(code)))


class _Parser:
    """The parser of one formula. Its left side must be parsed before its right side.

    Attributes
    ----------
    named_columns : set of str
        The columns that the right side has asked for so far, other than through ``.``.
    """

    def __init__(self, table: SourceTable, namespace: Mapping[str, Any], text: str) -> None:
        self._table = table
        self._namespace = namespace
        self._text = text
        self._placeholders = PlaceholderTable()
        self._on_right_side = False
        self._dot_terms: TermSet = {}
        self.tokeniser = Tokeniser(table, namespace, self._placeholders)
        self.resolver = ColumnSetResolver(table, namespace, self._placeholders)
        self.named_columns: set[str] = set()

    def split_sides(self) -> tuple[str, str]:
        """Return the code to the left and to the right of the ``~``."""
        left_text, _, right_text = self._text.partition("~")
        if self._table.find_name(left_text.strip()) is not None:
            # A lone response needs no backticks, whatever characters its name has.
            response = self.tokeniser.encode_column(left_text.strip())
            code = f"{response} ~ {self.tokeniser.encode(right_text)}"
        else:
            code = self.tokeniser.encode(self._text)
        sides, _ = split_at_operators(code, "~")
        if len(sides) != 2:
            raise FormulaError(f"A '~' is out of place in {self._text!r}. Write it like 'y ~ .'.")
        left_code, right_code = sides
        if not left_code:
            raise FormulaError(
                f"The formula {self._text!r} has no response. Write it like 'y ~ .'."
            )
        return left_code, right_code

    def left_side_terms(self, code: str) -> list[Term]:
        """Return the responses. Unlike in R, ``y1 + log(y2)`` is two of them, and not their sum."""
        summands, _ = split_at_operators(code, r"\+")
        are_distinct = len(set(summands)) == len(summands)
        if len(summands) > 1 and are_distinct and all(map(_is_column_or_call, summands)):
            responses = [term for summand in summands for term in self._atom(summand).values()]
        else:
            responses = self._cbind_or_atom(code)
        return list(dict.fromkeys(responses))

    def _cbind_or_atom(self, code: str) -> list[Term]:
        """Return the responses that one expression, or a ``cbind()`` of several, stands for."""
        if not re.fullmatch(r"cbind\s*\(_*\)", mask_nested(code)):
            return list(self._atom(code).values())
        arguments, _ = split_at_operators(code[code.index("(") + 1 : -1], ",")
        responses = []
        for argument in arguments:
            # R allows a name for each response, as in cbind(first = y, z). It is ignored.
            without_name = re.sub(r"^[\w.]+\s*=(?!=)\s*", "", argument)
            responses += self._cbind_or_atom(without_name)
        return responses

    def right_side_terms(
        self, code: str, response_columns: set[str], excluded_from_dot: Iterable[str]
    ) -> list[Term]:
        """Return the terms of the right side, without the intercept, main effects first."""
        resolver = self.resolver
        resolver.response_columns = set(map(resolver.registry.origin_of, response_columns))
        excluded = {*resolver.response_columns, *excluded_from_dot}
        resolver.dot_columns = [name for name in self._table.names if name not in excluded]
        without_spans = re.sub(r"\bspan\s*\([^()]*\)", "", code)
        resolver.named_on_right_side = set(self._placeholders.names_in(without_spans))
        self._dot_terms = {name: (name,) for name in resolver.dot_columns}
        self._on_right_side = True
        return sorted(term_algebra.without_intercept(self._expand(code)), key=len)

    def _expand(self, code: str) -> TermSet:
        """Return the terms that a part of the right side stands for."""
        if PLACEHOLDER.fullmatch(code):
            return self._atom(code)  # A fast path for the operands of a long sum.
        top_level = mask_nested(code)
        if _NEEDS_I.search(top_level):
            raise FormulaError(
                f"{self._placeholders.as_written(code)!r} needs I() around each comparison, &, |, "
                "! or %%, as in a + I(b > 0). Random effects such as (1 | g) are not supported: "
                "use groups."
            )
        for pattern in _TERM_OPERATORS:
            operands, operators = split_at_operators(code, pattern)
            if operators:
                # Copy the first set, as _apply may change it, and it may be the set for ``.``.
                terms = dict(self._expand(operands[0]))
                # A loop, unlike recursion, can take a sum of any length.
                for operator, operand in zip(operators, operands[1:], strict=True):
                    terms = self._apply(terms, operator, operand)
                return terms
        if re.fullmatch(r"\(_*\)", top_level):
            return self._expand(code[1:-1].strip())
        if code.startswith("+"):
            return self._expand(code[1:].strip())
        if code == "1":
            return {INTERCEPT: INTERCEPT}
        _check_not_number_or_negation(code)
        return self._atom(code)

    def _apply(self, left: TermSet, operator: str, right_code: str) -> TermSet:
        """Apply an operator to a set of terms, which may be changed, and the code to its right."""
        if operator in ("^", "**"):
            return term_algebra.power(left, right_code)
        right = self._expand(right_code)
        if operator == "+":
            return term_algebra.add(left, right)
        if operator == "-":
            return term_algebra.subtract(left, right, self.resolver.registry.derivatives)
        if not term_algebra.without_intercept(left) or not term_algebra.without_intercept(right):
            raise FormulaError(f"One side of a {operator!r} in {self._text!r} has no terms.")
        return term_algebra.interact(left, operator, right)

    def _atom(self, code: str) -> TermSet:
        """Return the main effects that an atom stands for.

        An atom that refers to a set of columns is repeated for each of them. So ``I(NIR^2)`` gives
        a term for every column of ``NIR``, if that is a matrix of spectra in the table.
        """
        if not code:
            raise FormulaError(f"The formula {self._text!r} cannot be read: a term is missing.")
        if code == DOT and self._on_right_side:
            return self._dot_terms
        if not PLACEHOLDER.fullmatch(code):
            code = self._translate(code)
        if DOT in code:
            raise misplaced_dot_error()

        names = self._placeholders.names_in(code)
        set_name = self._find_column_set(names)
        if set_name is None:
            column_set = ColumnSet([])
            column_lists = [names]
        else:
            column_set = self._column_set(set_name)
            column_lists = [
                [member if name == set_name else name for name in names]
                for member in column_set.names
            ]
        if self._on_right_side and not column_set.from_dot:
            self.named_columns.update(chain.from_iterable(column_lists))
        variables = [self._variable(code, columns) for columns in column_lists]
        # Columns of ``.`` that cannot be preprocessed or lagged, such as factors, stay as they are.
        variables += column_set.passed_through
        return {variable: (variable,) for variable in variables}

    def _find_column_set(self, names: list[str]) -> str | None:
        """Return the one name that stands for a set of columns, or None if there is none."""
        set_names = [
            name
            for name in names
            if name not in self._table.positions and name not in self.resolver.registry.origin
        ]
        if len(set_names) > 1:
            raise FormulaError(f"A transform can use one matrix of columns, not {set_names}.")
        return set_names[0] if set_names else None

    def _column_set(self, name: str) -> ColumnSet:
        """Return the columns that a call such as ``lags(a, 3)``, or a matrix's name, expands to."""
        if name in self.resolver.column_sets:
            return self.resolver.column_sets[name]
        return ColumnSet(self._table.matrix_columns(name))

    def _translate(self, r_code: str) -> str:
        """Translate a transform to Python, with a placeholder for each call on a column set."""
        try:
            code = to_python(r_code)
        except (SyntaxError, ValueError, RecursionError):
            raise self._syntax_error(r_code) from None
        # The ends of a range of columns, span(first, last), may be numbers, with no placeholders.
        has_columns = bool(PLACEHOLDER.search(code)) or DOT in code or "span(" in code
        self._check_free_names(code, has_columns)
        if DOT in code or COLUMN_SET_CALL.search(code):
            return ast.unparse(self.resolver.visit(ast.parse(code, mode="eval")))
        if not has_columns:
            raise FormulaError(f"{code} uses no column of the data. Add it to the table first.")
        return code

    def _syntax_error(self, r_code: str) -> FormulaError:
        """Return the error for an atom that cannot be parsed."""
        written = self._placeholders.as_written(r_code)
        if re.fullmatch(r"[\w\s.]+", r_code):
            # Words with only spaces between them are probably a name without its backticks.
            return unknown_column_error(written, self._table)
        return FormulaError(
            f"The formula cannot be read at {written!r}. {QUOTING_ADVICE} Not "
            "supported are is.na and other dotted functions, 1:3, $, &&, ||, an unnamed "
            "argument after a named one, and ! straight after an operator: write a * (!f)."
        )

    def _check_free_names(self, code: str, has_columns: bool) -> None:
        """Report a name as an unknown column, unless it can be something else.

        It can be a function or a module, which is checked when the transform is built. In code
        that also has columns, it can be a variable that is defined.
        """
        for name in free_names(code):
            is_function_or_module = re.search(rf"\b{name}\s*[(.]", code)
            if name == DOT or is_function_or_module:
                continue
            if not has_columns or not is_defined(name, self._namespace):
                raise unknown_column_error(name, self._table)

    def _variable(self, code: str, columns: list[str]) -> Variable:
        """Return the variable for code whose placeholders stand, in turn, for the `columns`."""
        if PLACEHOLDER.fullmatch(code):
            return columns[0]
        code = renumber(code)
        label = restore_names(self._in_users_spelling(code), columns)
        return Expression(code=code, columns=tuple(columns), label=label)

    def _in_users_spelling(self, code: str) -> str:
        """Write Python's operators as R's, where the formula itself uses R's."""
        # The split puts quoted text, which must not change, at the odd positions.
        pieces = re.split(f"({STRING_LITERAL})", code)
        for python_spelling, r_spelling in _R_SPELLINGS.items():
            if r_spelling.strip() in self._text:
                pieces[::2] = [piece.replace(python_spelling, r_spelling) for piece in pieces[::2]]
        return "".join(pieces)


def _check_not_number_or_negation(code: str) -> None:
    """Refuse a number, or anything with a leading minus sign, in the place of a term."""
    if re.fullmatch(r"0|-\s*1", code):
        raise term_algebra.intercept_removal_error()
    if code.startswith("-"):
        raise FormulaError("A '-' is out of place. Write it like 'y ~ . - a'.")
    if re.fullmatch(r"\.?\d[\d.]*", code):
        raise FormulaError(
            f"The number {code} is not a term. If it names a column, write "
            f"`{code}` in backticks. Arithmetic goes inside I()."
        )
