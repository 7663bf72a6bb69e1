"""Convert the preprocessing of a spectrum to its record in a model file, and back.

Each step is one function, such as the standard normal variate, multiplicative scatter correction
(MSC) or a Savitzky-Golay filter. `numerics.arrays.preprocessing` computes them and cites their
sources. The record holds the function's name, its options, and any reference spectrum that it
learnt from the training rows.
"""

import numpy as np

from plsformula.numerics.arrays.preprocessing import STEPS_WITH_REFERENCE, Step
from plsformula.saving import schema


def pack_step(step: Step) -> schema.Step:
    """Return the record that a model file holds for one preprocessing step."""
    reference = None if step.reference is None else step.reference.tolist()
    # The schema's type lists the functions' names, whereas `step.function` is typed as any string.
    return schema.Step(step.function, step.options, reference)  # type: ignore[arg-type]


def unpack_step(saved: schema.Step, n_channels: int) -> Step:
    """Rebuild a preprocessing step from its record, for a spectrum of `n_channels` columns.

    A record that cannot apply to such a spectrum comes from a damaged file, and raises ValueError.
    """
    if not Step(saved.function, saved.options).suits(n_channels):
        raise ValueError(f"{saved.options} are not valid options for {saved.function}")

    reference = None
    if saved.function in STEPS_WITH_REFERENCE:
        reference = np.array(saved.reference or [], dtype=np.float64)
        if len(reference) != n_channels:
            raise ValueError(
                f"{saved.function}'s reference has {len(reference)} values, and not {n_channels}"
            )
    return Step(saved.function, saved.options, reference)
