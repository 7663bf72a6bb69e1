"""Converting a fitted formula to the records of a model file, and back.

To pack is to make a record of `saving.schema`, and to unpack is to rebuild the object from one.
Each side of the formula is packed as a design: its terms, their variables, and what those learnt
from the training rows. The preprocessed spectra and the lags are packed separately.

A file may be damaged or may come from anyone. So unpacking checks that its records are consistent,
and that any code in them passes the allow-list. It raises ValueError or LookupError if not.
"""

import ast
import math
from typing import Any

import numpy as np

from plsformula.design.formula import allow_list, stateful
from plsformula.design.formula.derived import DerivedColumns
from plsformula.design.formula.expression import Expression, Transform
from plsformula.design.formula.placeholders import first_placeholders, restore_names
from plsformula.design.formula.spectrum import Spectrum
from plsformula.design.formula.term_algebra import Term, Variable
from plsformula.design.matrix.coding import CodedVariable
from plsformula.design.matrix.design import Design
from plsformula.design.matrix.variables import Encoder
from plsformula.design.table.limits import check_term_count
from plsformula.design.time.lags import Lag
from plsformula.errors import FormulaError
from plsformula.numerics.arrays.terms import Terms
from plsformula.saving import schema
from plsformula.saving.preprocessing import pack_step, unpack_step

#: At most this many characters of a file's refused code are quoted in the error message.
_MAX_QUOTED_CHARACTERS = 80


def as_json_label(value: Any) -> schema.Label:
    """Return a name in a form that JSON can hold: a boolean, a finite number, or else text."""
    native = value.item() if isinstance(value, np.number | np.bool_) else value
    is_finite_float = type(native) is float and np.isfinite(native)
    if type(native) in (bool, int) or is_finite_float:
        return native
    return str(value)


def pack_design(design: Design) -> schema.Design:
    """Return the record of a design. FormulaError is raised if it has code that may not be saved.

    A plain numeric column is saved as just its name. A variable is saved once, and every term that
    uses it refers to it by its index.
    """
    variable_indices: dict[Encoder, int] = {}
    terms: list[schema.Label | schema.Term] = []
    shown_as = {}
    for t, (variables, term_name) in enumerate(
        zip(design.term_variables, design.term_names, strict=True)
    ):
        if t in design.codings:
            terms.append(_pack_coded_term(design, t, variable_indices))
        elif variables[0] == str(term_name):
            terms.append(as_json_label(term_name))
        else:
            # A preprocessed column, such as snv(x_001), is shown under its raw column's name.
            full_name = str(variables[0])
            terms.append(full_name)
            shown_as[full_name] = as_json_label(term_name)
    return schema.Design(
        terms=terms,
        variables=tuple(_pack_variable(encoder) for encoder in variable_indices),
        shown_as=shown_as or None,
    )


def _pack_coded_term(design: Design, t: int, variable_indices: dict[Encoder, int]) -> schema.Term:
    """Return the record of term `t`, and give its new variables the next `variable_indices`."""
    parts = []
    for coded in design.codings[t]:
        index = variable_indices.setdefault(coded.encoder, len(variable_indices))
        contrast = None if coded.contrast is None else coded.contrast.tolist()
        parts.append(
            schema.Part(
                variable=index, suffixes=coded.suffixes, first=coded.first_level, contrast=contrast
            )
        )
    start, stop = np.searchsorted(design.terms.term_of_column, [t, t + 1])
    columns = [as_json_label(name) for name in design.column_names[start:stop]]
    return schema.Term(name=as_json_label(design.term_names[t]), columns=columns, parts=parts)


def _pack_variable(encoder: Encoder) -> schema.Variable:
    """Return the record of one variable."""
    transform = encoder.transform
    if transform is None:
        input_is_boolean = [False] * len(encoder.inputs)
        code = None
        states = []
    else:
        input_is_boolean = transform.input_is_boolean
        code = _code_to_save(transform)
        states = [stateful.state_to_numbers(state) for state in transform.learnt]
    inputs = [
        schema.Input(
            name=name,
            numeric=bool(encoder.inputs[name]),
            boolean=is_boolean,
            dated=name in encoder.date_orders,
            date_order=encoder.date_orders.get(name),
        )
        for name, is_boolean in zip(encoder.inputs, input_is_boolean, strict=True)
    ]
    levels = [as_json_label(level) for level in encoder.categories] if encoder.categories else None
    return schema.Variable(
        label=encoder.label,
        inputs=inputs,
        width=encoder.width,
        code=code,
        learnt=tuple(states),
        levels=levels,
    )


def _code_to_save(transform: Transform) -> str:
    """Return a transform's code, free of the user's variables, if loading would accept it."""
    tree = transform.standalone_tree()
    expression = transform.expression
    try:
        _check_calls_no_user_function(tree, transform)
        allow_list.check(tree, first_placeholders(len(expression.columns)))
    except ValueError as error:
        refused = restore_names(str(error), expression.columns)
        raise FormulaError(
            f"The model cannot be saved, because {expression.label} uses {refused}. So that a file "
            "is safe to open, it holds only arithmetic, the formula's own functions and NumPy's "
            "for single values, such as np.clip. Rewrite the term, or add it to the table as a "
            "column."
        ) from None
    return ast.unparse(tree)


def _check_calls_no_user_function(tree: ast.Expression, transform: Transform) -> None:
    """Raise ValueError, naming the function, if the code calls one of the user's own.

    The allow-list goes by names. It would accept the user's ``scale``, and the loaded model would
    then run ours in its place.
    """
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            name = ast.unparse(node.func)
            if callable(transform.caller_objects.get(name)):
                raise ValueError(f"your own function {name}")


def unpack_design(saved: schema.Design) -> Design:
    """Rebuild a design from its record."""
    encoders = [_unpack_variable(variable) for variable in saved.variables]
    shown_as = saved.shown_as or {}
    variables_by_term: list[Term] = []
    codings = {}
    term_names: list[Any] = []
    column_names: list[Any] = []
    widths = np.ones(len(saved.terms), dtype=np.int64)
    for t, term in enumerate(saved.terms):
        if isinstance(term, schema.Term):
            codings[t] = _unpack_coding(term, encoders)
            variables_by_term.append(tuple(_variable_of(coded.encoder) for coded in codings[t]))
            term_names.append(term.name)
            column_names += term.columns
            widths[t] = len(term.columns)
        else:
            shown_name = shown_as.get(str(term), term)
            variables_by_term.append((str(term),))
            term_names.append(shown_name)
            column_names.append(shown_name)
    check_term_count(len(column_names))
    return Design(
        term_variables=variables_by_term,
        codings=codings,
        term_names=term_names,
        column_names=column_names,
        terms=Terms.of_sizes(widths),
    )


def _variable_of(encoder: Encoder) -> Variable:
    """Return an encoder's variable as the parser gives it: an expression or a column's name."""
    return encoder.label if encoder.transform is None else encoder.transform.expression


def _unpack_coding(saved: schema.Term, encoders: list[Encoder]) -> list[CodedVariable]:
    """Rebuild the coding of each variable in a term."""
    coding = [_unpack_coded_variable(part, encoders[part.variable]) for part in saved.parts]
    if len(saved.columns) != math.prod(coded.n_columns for coded in coding):
        raise ValueError(f"{saved.name!r} has the wrong number of columns")
    return coding


def _unpack_coded_variable(saved: schema.Part, encoder: Encoder) -> CodedVariable:
    """Rebuild the coding of one variable within a term."""
    n_columns = len(saved.suffixes)
    if saved.contrast is not None:
        # This raises ValueError unless there is a value for every column and level.
        contrast = np.reshape(saved.contrast, (n_columns, encoder.width))
    else:
        contrast = None
        is_boolean_pair = encoder.width == 1 and n_columns == 2
        if n_columns != encoder.width - saved.first and not is_boolean_pair:
            raise ValueError(f"{encoder.label!r} has the wrong number of columns")
    return CodedVariable(encoder, saved.suffixes, first_level=saved.first, contrast=contrast)


def _unpack_variable(saved: schema.Variable) -> Encoder:
    """Rebuild the encoder of one variable."""
    is_numeric = {column.name: column.numeric for column in saved.inputs}
    transform = None
    if saved.code is not None:
        expression = Expression(code=saved.code, columns=tuple(is_numeric), label=saved.label)
        transform = _unpack_transform(expression, saved)
    has_repeated_input = len(is_numeric) != len(saved.inputs)
    if has_repeated_input or (saved.levels and len(saved.levels) != saved.width):
        raise ValueError(f"the columns or the levels of {saved.label!r} do not add up")
    return Encoder(
        label=saved.label,
        inputs=is_numeric,
        transform=transform,
        categories=saved.levels,
        contrast=None,  # Any contrast is saved with each term that uses it.
        width=saved.width,
        date_orders={column.name: column.date_order for column in saved.inputs if column.dated},
    )


def _unpack_transform(expression: Expression, saved: schema.Variable) -> Transform:
    """Rebuild a variable's transform, with the state of its stateful functions."""
    input_is_boolean = [column.boolean for column in saved.inputs]
    try:
        # With no namespace, the code is checked against the allow-list.
        transform = Transform(expression, input_is_boolean, namespace=None)
    except ValueError as error:
        refused = str(error)[:_MAX_QUOTED_CHARACTERS]
        raise ValueError(f"it asks to run {refused!r}, which is not allowed") from None
    transform.learnt = stateful.states_from_numbers(ast.parse(expression.code), list(saved.learnt))
    return transform


def pack_derived(derived: DerivedColumns) -> dict[str, Any]:
    """Return the fields of `schema.Model` that describe the preprocessed spectra and the lags."""
    spectra = [
        schema.Spectrum(
            inputs=spectrum.inputs,
            steps=[pack_step(step) for step in spectrum.steps],
            outputs=spectrum.outputs,
        )
        for spectrum in derived.spectra
    ]
    lags = [_pack_lag(name, lag) for name, lag in derived.lags.items()]
    return {
        "spectra": tuple(spectra),
        "lags": tuple(lags),
        "series": derived.series,
        "step": derived.seconds_per_row,
        "time": derived.time,
    }


def unpack_derived(saved: schema.Model) -> DerivedColumns:
    """Rebuild the preprocessed spectra and the lags."""
    return DerivedColumns(
        spectra=[_unpack_spectrum(spectrum) for spectrum in saved.spectra],
        lags={lag.name: _unpack_lag(lag) for lag in saved.lags},
        series=saved.series,
        seconds_per_row=saved.step,
        time=saved.time,
    )


def _pack_lag(name: str, lag: Lag) -> schema.Lag:
    if not lag.by_clock:
        return schema.Lag(name=name, source=lag.source, rows=lag.length)
    lifetime = lag.lifetime if math.isfinite(lag.lifetime) else None
    return schema.Lag(
        name=name, source=lag.source, seconds=lag.length, lifetime=lifetime, holds=lag.holds
    )


def _unpack_lag(saved: schema.Lag) -> Lag:
    if saved.rows is not None and saved.seconds is None:
        return Lag(saved.source, saved.rows)
    if saved.seconds is not None and saved.rows is None:
        return Lag(
            saved.source,
            saved.seconds,
            by_clock=True,
            lifetime=saved.lifetime or math.inf,
            holds=saved.holds,
        )
    raise ValueError("a lag needs either rows or seconds")


def _unpack_spectrum(saved: schema.Spectrum) -> Spectrum:
    """Rebuild one spectrum, with its fitted steps."""
    if len(saved.outputs) != len(saved.inputs):
        raise ValueError("a spectrum's results do not match its columns")
    steps = [unpack_step(step, len(saved.inputs)) for step in saved.steps]
    return Spectrum(inputs=saved.inputs, steps=steps, outputs=saved.outputs)
