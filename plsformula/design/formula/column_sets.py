"""Parsing the formula's functions of column sets: span, lag, lags, and steps such as snv.

An ordinary transform, such as ``log(a)``, is one term and is evaluated as Python code. These
functions are different. Each stands for a set of columns, and every column of the set becomes a
term of its own. They are resolved while the formula is parsed: the call is replaced by a
placeholder, and the columns that it asks for are recorded. No values are computed here; the module
`derived` does that.

The logarithms and ``sqrt`` are treated in the same way if their argument is a set of columns, as
in ``log10(span(a, z))``.
"""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from plsformula import words
from plsformula.design.formula import channel_names
from plsformula.design.formula.call_options import SIGNATURES, OptionReader
from plsformula.design.formula.derived import DerivedColumns
from plsformula.design.formula.functions import is_defined, means_caller_object
from plsformula.design.formula.placeholders import DOT, PLACEHOLDER, PlaceholderTable
from plsformula.design.formula.spectrum import Spectrum
from plsformula.design.table.cells import Kind, classify_from_sample
from plsformula.design.table.limits import check_term_count
from plsformula.design.table.source import SourceTable
from plsformula.design.time.lags import Lag
from plsformula.errors import FormulaError, suggest_closest
from plsformula.numerics.arrays.preprocessing import (
    ELEMENTWISE_TRANSFORMS,
    WHOLE_SPECTRUM_STEPS,
    Step,
)

#: Matches the start of a call that may stand for a set of columns.
COLUMN_SET_CALL = re.compile(
    rf"(?<![\w.])({'|'.join([*SIGNATURES, *ELEMENTWISE_TRANSFORMS])})\s*\("
)
#: The functions that take a set of columns, such as ``.``, and give another.
_SET_FUNCTIONS = ("lags", *WHOLE_SPECTRUM_STEPS, *ELEMENTWISE_TRANSFORMS)
_SET_FUNCTIONS_IN_WORDS = words.listing(_SET_FUNCTIONS, len(_SET_FUNCTIONS))
#: Steps after which users name functions of their own. On a single column, theirs is meant.
_COMMON_NAMES = ("detrend", "emsc", "normalize", "pqn")


@dataclass(frozen=True)
class ColumnSet:
    """The columns that a part of a formula stands for.

    Attributes
    ----------
    names : sequence of str
        The columns' names.
    pending_steps : tuple of Step
        Preprocessing that has been asked for, but that `names` do not yet include. Steps are
        collected so that ``savgol(snv(X), 11, 2)`` gives one spectrum, with no intermediate one.
    from_dot : bool
        Whether the columns come from ``.``, and so were not named by the user.
    passed_through : sequence of str
        Further columns of ``.`` that do not hold measurements, such as factors. They become terms
        as they are, with no preprocessing or lag.
    """

    names: Sequence[str]
    pending_steps: tuple[Step, ...] = ()
    from_dot: bool = False
    passed_through: Sequence[str] = ()


class DerivedColumnRegistry:
    """Gives each derived column of a formula a unique name, and remembers where it came from.

    Attributes
    ----------
    origin : dict
        For each derived column, the table's own column after which it is named.
    derivatives : dict
        The reverse: for a column of the table, the derived columns named after it.
    """

    def __init__(self, table: SourceTable) -> None:
        self._table = table
        self._spectra: dict[Hashable, Spectrum] = {}
        self._lag_names: dict[Lag, str] = {}
        self._is_lagged_by_clock: dict[str, bool] = {}
        self.origin: dict[str, str] = {}
        self.derivatives: dict[str, list[str]] = defaultdict(list)

    def derived_columns(self) -> DerivedColumns:
        """Return all the spectra and lags that have been registered."""
        lags = {name: lag for lag, name in self._lag_names.items()}
        return DerivedColumns(spectra=list(self._spectra.values()), lags=lags)

    def origin_of(self, name: str) -> str:
        """Return the table's own column behind a name, which may be that column itself."""
        return self.origin.get(name, name)

    def has_lag_among(self, names: Collection[str]) -> bool:
        """Tell whether any of the named columns is a lag."""
        return not set(self._lag_names.values()).isdisjoint(names)

    def add_spectrum(self, channels: Sequence[str], steps: Sequence[Step]) -> list[str]:
        """Register the preprocessing of the given columns, and return the names of the results."""
        key = (tuple(channels), *((step.function, step.options) for step in steps))
        if key not in self._spectra:
            format_name = preprocessed_name_formatter(steps)
            outputs = [self._add_name(format_name(name.strip()), name) for name in channels]
            self._spectra[key] = Spectrum(inputs=list(channels), steps=steps, outputs=outputs)
        return self._spectra[key].outputs

    def add_lag(self, lag: Lag) -> str:
        """Register a lag, and return the name of its column."""
        if lag not in self._lag_names:
            if self._is_lagged_by_clock.setdefault(lag.source, lag.by_clock) != lag.by_clock:
                raise FormulaError(
                    f"The lags of {lag.source.strip()!r} count both rows and time. Give them all "
                    'in one way, such as 3 or "30min".'
                )
            name = f"lag({lag.source.strip()}, {lag.argument!r})"
            self._lag_names[lag] = self._add_name(name, self.origin_of(lag.source))
        return self._lag_names[lag]

    def _add_name(self, name: str, origin: str) -> str:
        """Record a new column's name, after adding primes (') until it is unique."""
        while name in self.origin or name in self._table.positions:
            name += "'"
        self.origin[name] = origin
        self.derivatives[origin].append(name)
        return name

    def display_labels(self, used_columns: Collection[str]) -> dict[str, Hashable]:
        """Choose the labels under which the formula's columns appear in results.

        A preprocessed column takes the label of its raw column: ``900 nm`` for ``snv(900 nm)``. It
        is given none, and so keeps its full name, if the formula uses that raw column in two ways.
        Lags always keep their full names.
        """
        lag_names = set(self._lag_names.values())
        origins = {name: self.origin_of(name) for name in used_columns if name not in lag_names}
        n_uses = Counter(origins.values())
        return {
            name: self._table.labels[self._table.positions[origin]]
            for name, origin in origins.items()
            if n_uses[origin] == 1
        }


class ColumnSetResolver(ast.NodeTransformer):
    """Replaces each call that stands for a set of columns by a placeholder.

    `namespace` holds the variables of the user's own code.

    Attributes
    ----------
    registry : DerivedColumnRegistry
        The derived columns that the calls have asked for.
    column_sets : dict
        The columns behind each of the new placeholders, by the text of its call.
    dot_columns : sequence of str or None
        The columns that ``.`` stands for. It is None on the left side, where ``.`` is not allowed.
    named_on_right_side : collection of str
        The columns that the right side names other than as an end of a span.
    response_columns : collection of str
        The table's columns from which the responses are computed.

    Notes
    -----
    The parser sets the last three attributes when it moves from the left side to the right.
    """

    def __init__(
        self, table: SourceTable, namespace: Mapping[str, Any], placeholders: PlaceholderTable
    ) -> None:
        self._table = table
        self._namespace = namespace
        self._placeholders = placeholders
        self._options = OptionReader(namespace, placeholders)
        self.registry = DerivedColumnRegistry(table)
        self.column_sets: dict[str, ColumnSet] = {}
        self.dot_columns: Sequence[str] | None = None
        self.named_on_right_side: Collection[str] = ()
        self.response_columns: Collection[str] = ()

    def visit_Call(self, node: ast.Call) -> ast.expr:
        """Replace a call by a placeholder if it stands for columns, or else look inside it."""
        if not self._stands_for_columns(node):
            self._check_function_is_known(node)
            self.generic_visit(node)
            return node
        columns = self._resolve(node)
        names = self._register(columns)
        # A single lag is an ordinary column, so one transform can combine several of them.
        is_single_lag = ast.unparse(node.func) == "lag" and len(names) == 1
        key = names[0] if is_single_lag else self._as_written(node)
        if key not in names:
            self.column_sets[key] = replace(columns, names=names, pending_steps=())
        return ast.Name(self._placeholders.register(key))

    def _stands_for_columns(self, call: ast.Call) -> bool:
        """Tell whether a call is one of the formula's own functions of a set of columns."""
        function = ast.unparse(call.func)
        if function not in SIGNATURES:
            return self._is_elementwise_call_on_set(call)
        if function in _COMMON_NAMES and callable(self._namespace.get(function)):
            if call.args and self._is_column_set(call.args[0]):
                # The caller's would work down each column, and ours works along each row.
                raise FormulaError(
                    f"{self._as_written(call)} could mean your own function {function}, for each "
                    f"column, or the formula's, for each spectrum. Give yours another name."
                )
            return False
        return True

    def _check_function_is_known(self, call: ast.Call) -> None:
        """Refuse a call on a set of columns if nothing has its function's name."""
        match call:
            case ast.Call(ast.Name(name), [argument, *_]) if self._is_column_set(argument):
                if name not in _SET_FUNCTIONS and not is_defined(name, self._namespace):
                    raise FormulaError(
                        f"{self._as_written(call)} uses the unknown function {name!r}."
                        f"{suggest_closest(name, _SET_FUNCTIONS)} The functions of several "
                        f"columns are {_SET_FUNCTIONS_IN_WORDS}."
                    )

    def _is_elementwise_call_on_set(self, call: ast.Call) -> bool:
        """Tell whether a call is the formula's own logarithm or root of a set of columns."""
        function = ast.unparse(call.func)
        if function not in ELEMENTWISE_TRANSFORMS or len(call.args) != 1 or call.keywords:
            return False
        if means_caller_object(function, self._namespace, is_called=True):
            return False
        return self._is_column_set(call.args[0])

    def _is_column_set(self, node: ast.expr) -> bool:
        """Tell whether an argument is a set of columns, and not one column or some arithmetic."""
        match node:
            case ast.Name(name) if PLACEHOLDER.fullmatch(name):
                # A name that is not a column's is the prefix of a matrix, such as NIR.
                return self._placeholders.restore_names(name) not in self._table.positions
            case ast.Name(name):
                return name == DOT
            case ast.BinOp(left, ast.Sub()):
                return DOT in ast.unparse(left)
            case ast.Call(ast.Name(name)) if name == "span" or name in WHOLE_SPECTRUM_STEPS:
                return self._stands_for_columns(node)
            case ast.Call(ast.Name()):
                return self._is_elementwise_call_on_set(node)
        return False

    def _resolve(self, node: ast.expr) -> ColumnSet:
        """Return the columns that a call, or the first argument of one, stands for."""
        match node:
            case ast.Name(name) if name == DOT and self.dot_columns is not None:
                return self._dot(self.dot_columns)
            case ast.Name(name) if PLACEHOLDER.fullmatch(name):
                return self._column_or_matrix(self._placeholders.restore_names(name))
            case ast.BinOp(left, ast.Add(), right):
                return self._union(self._resolve(left), self._resolve(right))
            case ast.BinOp(left, ast.Sub(), right):
                return self._difference(self._resolve(left), self._resolve(right), node)
            case ast.Call(ast.Name("span"), [first, last], []):
                return self._span(self._span_end(first), self._span_end(last))
            case ast.Call(ast.Name("lag" | "lags"), [argument, *_]):
                return self._lagged(self._resolve(argument), node)
            case ast.Call(ast.Name(name), [argument, *_]) if name in WHOLE_SPECTRUM_STEPS:
                return self._preprocessed(self._resolve(argument), node)
            case ast.Call(ast.Name(name), [argument], []) if name in ELEMENTWISE_TRANSFORMS:
                # In log(a + b) the sum is arithmetic, which is refused below, and not a union.
                if not isinstance(argument, ast.BinOp) or self._is_column_set(argument):
                    columns = self._resolve(argument)
                    return replace(columns, pending_steps=(*columns.pending_steps, Step(name)))
            case ast.Call(ast.Name(name)) if name in SIGNATURES:
                raise self._options.usage_error(node)
            case ast.Call():
                self._check_function_is_known(node)
        raise FormulaError(
            f"{self._as_written(node)} is not a column, a span or '.', so it cannot be prepared or "
            "lagged. Put arithmetic outside, as in I(lag(a, 2) * b), or add it to the table."
        )

    def _dot(self, names: Sequence[str]) -> ColumnSet:
        """Resolve ``.``, setting aside the columns that do not hold measurements."""
        passed_through = [name for name in names if not self._holds_measurements(name)]
        return ColumnSet(
            _without(names, passed_through), from_dot=True, passed_through=passed_through
        )

    def _holds_measurements(self, name: str) -> bool:
        """Tell whether a column holds numbers that are not just row labels."""
        if name.startswith("Unnamed: 0"):  # pandas' name for the row labels of a saved table.
            return False
        if self._table.is_numeric[self._table.positions[name]]:
            return True
        return classify_from_sample(self._table.column(name)) is Kind.NUMBERS

    def _column_or_matrix(self, name: str) -> ColumnSet:
        """Resolve a name: one column or, if there is none, all the columns ``name.something``."""
        if name in self._table.positions:
            return ColumnSet([name])
        return ColumnSet(self._table.matrix_columns(name))

    def _union(self, left: ColumnSet, right: ColumnSet) -> ColumnSet:
        """Resolve ``left + right``."""
        return ColumnSet(
            names=list(dict.fromkeys([*self._register(left), *self._register(right)])),
            from_dot=left.from_dot or right.from_dot,
            passed_through=[*left.passed_through, *right.passed_through],
        )

    def _difference(self, left: ColumnSet, right: ColumnSet, node: ast.expr) -> ColumnSet:
        """Resolve ``left - right``, and refuse it if it is likely to mean a subtraction."""
        is_removal = left.from_dot or set(right.names) < set(left.names)
        if left.pending_steps or right.pending_steps or not is_removal:
            raise FormulaError(
                f"In {self._as_written(node)}, '-' can only leave out some of the columns before "
                "it. Put arithmetic outside, as in I(lag(a, 2) - lag(b, 2))."
            )
        return ColumnSet(
            names=_without(left.names, right.names),
            from_dot=left.from_dot or right.from_dot,
            passed_through=_without(left.passed_through, right.names),
        )

    def _span_end(self, node: ast.expr) -> str:
        """Return the column at one end of a span, which may be a bare number or in quotes."""
        if isinstance(node, ast.Constant):
            name = node.value
        elif isinstance(node, ast.Name) and PLACEHOLDER.fullmatch(node.id):
            name = self._placeholders.restore_names(node.id)
        else:
            name = self._as_written(node)
        return self._table.require_name(name, "span names")

    def _span(self, first: str, last: str) -> ColumnSet:
        """Resolve ``span(first, last)``: those columns and all between, in the table's order."""
        start, end = sorted(self._table.positions_of([first, last]).tolist())
        names = self._table.names[start : end + 1]
        responses_inside = set(self.response_columns).intersection(names)
        if responses_inside:
            raise FormulaError(
                f"The response {responses_inside.pop()!r} lies between {first!r} and {last!r}. "
                "End the span before it, or move that column."
            )
        channel_names.check_span_is_complete(self._table.names, start, end)
        return ColumnSet(names)

    def _preprocessed(self, columns: ColumnSet, call: ast.Call) -> ColumnSet:
        """Resolve a call of a step such as ``snv`` or ``savgol`` on the given columns."""
        function = ast.unparse(call.func)
        step = Step(function, self._options.read(call))
        channels = columns.names
        if columns.from_dot:
            # In y ~ snv(.) + temp, the temperature is not part of the spectrum.
            channels = _without(channels, self.named_on_right_side)
            channel_names.check_single_spectrum(channels, function)
        if not self._are_table_columns(channels) or len(channels) < 2:
            raise self._options.usage_error(call, "It takes several of the table's own columns. ")
        self._options.check_step(call, step, len(channels))
        if function == "savgol":
            channel_names.check_channels_are_adjacent(channels, self._table.names)
        return replace(columns, names=channels, pending_steps=(*columns.pending_steps, step))

    def _lagged(self, columns: ColumnSet, call: ast.Call) -> ColumnSet:
        """Resolve a call of ``lag`` or ``lags`` on the given columns."""
        lag_lengths, by_clock = self._options.read_lags(call)
        if self.registry.has_lag_among(columns.names):
            raise self._options.usage_error(call)
        check_term_count(len(lag_lengths) * len(columns.names))
        names = []
        for source in self._register(columns):
            is_response = self.registry.origin_of(source) in self.response_columns
            for length in lag_lengths:
                if length == 0 and is_response:
                    continue  # That would be the response itself.
                names.append(self.registry.add_lag(Lag(source, length, by_clock)))
        if not names:
            raise self._options.usage_error(
                call, "It has no column to lag but the response itself. "
            )
        return replace(columns, names=names, pending_steps=())

    def _register(self, columns: ColumnSet) -> Sequence[str]:
        """Register any pending preprocessing, and return the names of the resulting columns."""
        if not columns.pending_steps:
            return columns.names
        if not self._are_table_columns(columns.names):
            raise FormulaError("Take the function first and the lag second: lags(log(X), 3).")
        return self.registry.add_spectrum(columns.names, columns.pending_steps)

    def _are_table_columns(self, names: Sequence[str]) -> bool:
        """Tell whether all the named columns are the table's own, and none is derived."""
        return all(name in self._table.positions for name in names)

    def _as_written(self, node: ast.expr) -> str:
        return self._placeholders.as_written(ast.unparse(node))


def misplaced_dot_error() -> FormulaError:
    """Return the error for a ``.`` on the left side, or in a function of a single column."""
    return FormulaError(
        "'.' may only stand on the right side of the formula: alone, or in one of "
        f"{_SET_FUNCTIONS_IN_WORDS}."
    )


def _without(names: Sequence[str], excluded: Collection[str]) -> list[str]:
    """Return the names that are not excluded, in their order."""
    excluded = set(excluded)
    return [name for name in names if name not in excluded]


def preprocessed_name_formatter(steps: Sequence[Step]) -> Callable[[str], str]:
    """Return a function that writes the steps around a name, as in ``savgol(snv(name), 11, 2)``.

    The surrounding text is built once, because a spectrum can have thousands of channels.
    """
    prefix = ""
    suffix = ""
    for step in steps:
        defaults = SIGNATURES[step.function].defaults if step.options else {}
        for (name, default), value in zip(defaults.items(), step.options, strict=True):
            if default is None:
                suffix += f", {value}"
            elif value != default:
                suffix += f", {name}={value}"
        prefix = f"{step.function}({prefix}"
        suffix += ")"
    return lambda name: f"{prefix}{name}{suffix}"
