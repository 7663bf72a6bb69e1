"""A set of columns that a formula preprocesses together, such as ``snv(span(a, z))``.

The steps, such as the standard normal variate (``snv``) and the Savitzky-Golay filter (``savgol``),
are computed and cited in `numerics.arrays.preprocessing`. This module ties them to columns, and
explains why a row has no result. Arrays are (channels, rows). In a preprocessed array, NaN is a
missing value, and infinity marks a value that is undefined, such as the logarithm of 0.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from plsformula.design.table import cells
from plsformula.errors import DataError
from plsformula.numerics.arrays.preprocessing import (
    SCATTER_CORRECTIONS,
    STEPS_WITH_REFERENCE,
    Step,
    are_elementwise,
    preprocess,
)
from plsformula.numerics.types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Some columns of the table, and the preprocessing that they go through.

    Attributes
    ----------
    inputs : list of str
        The names of the raw columns, which are the spectrum's channels.
    steps : sequence of Step
        The preprocessing steps, in the order in which they are applied.
    outputs : list of str
        The name of each column after preprocessing, such as ``snv(900 nm)``.
    """

    inputs: list[str]
    steps: Sequence[Step]
    outputs: list[str]

    @property
    def is_stateful(self) -> bool:
        """Whether a step learns from the training rows. MSC uses their mean, for one."""
        return any(step.function in STEPS_WITH_REFERENCE for step in self.steps)

    @property
    def scatter_correction(self) -> str | None:
        """The name of its first step that is MSC or its extended form, if it has one."""
        functions = (step.function for step in self.steps)
        return next((name for name in functions if name in SCATTER_CORRECTIONS), None)

    def restricted_to(self, names: Collection[str]) -> "Spectrum | None":
        """Return the least that is needed for the outputs in `names`, or None if it has none."""
        wanted = [j for j, output in enumerate(self.outputs) if output in names]
        if not wanted:
            return None
        if not are_elementwise(self.steps):
            return self  # The other steps need every channel to compute any.
        return Spectrum(
            inputs=[self.inputs[j] for j in wanted],
            steps=self.steps,
            outputs=[self.outputs[j] for j in wanted],
        )

    def fit_transform(
        self, raw: Floats, training_rows: Ints, row_labels: pd.Index
    ) -> tuple["Spectrum", Floats]:
        """Learn from some of the rows of `raw`, and preprocess all of them.

        Return the spectrum with its fitted steps, and the preprocessed values. An undefined value
        raises DataError, which names the row by its entry in `row_labels`.
        """
        values, fitted_steps = preprocess(self.steps, raw, training_rows)
        fitted = replace(self, steps=fitted_steps)
        fitted.check_defined(raw, values, row_labels)
        return fitted, values

    def transform(self, raw: Floats) -> Floats:
        """Preprocess rows with the steps as they were fitted."""
        values, _ = preprocess(self.steps, raw, None)
        return values

    def check_defined(self, raw: Floats, values: Floats, row_labels: pd.Index) -> None:
        """Refuse preprocessed `values` if any is undefined, naming the first such row and why."""
        is_undefined = has_undefined_value(values)
        if is_undefined.any():
            row = is_undefined.argmax()
            step, cause = self.explain_undefined(raw[:, [row]])
            raise DataError(
                f"{step} has no value in {cells.row_name(row_labels, row)}, where {cause}. "
                "Correct the row, leave it out, or change the order of the steps."
            )

    def explain_undefined(self, raw_row: Floats) -> tuple[str, str]:
        """Name the first step that is undefined for one row (channels, 1), and give the cause."""
        for k in range(len(self.steps)):
            partial_result, _ = preprocess(self.steps[: k + 1], raw_row, None)
            is_undefined = np.isinf(partial_result)
            if is_undefined.any():
                break
        step = self.steps[k]
        if are_elementwise([step]):
            column = self.inputs[is_undefined.argmax()]
            after_previous_step = f", after {self.steps[k - 1].function}()," if k > 0 else ""
            least = -1 if step.function == "log1p" else 0
            cause = f"column {column!r}{after_previous_step} is not above {least}"
        elif step.function == "normalize":
            cause = "the spectrum is 0 throughout"
        elif step.function == "pqn":
            cause = "half of the spectrum or more is 0, or opposite in sign to the median spectrum"
        elif step.function in SCATTER_CORRECTIONS:
            cause = "the spectrum is flat, or does not follow the mean spectrum"
        else:
            cause = "the spectrum is flat"
        return f"{step.function}()", cause


def has_undefined_value(values: Floats) -> Bools:
    """Tell for each row of the preprocessed values (channels, rows) whether any is undefined."""
    return np.asarray(np.isinf(values).any(axis=0))
