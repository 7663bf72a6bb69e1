"""A model tried on rows whose response is known."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from plsformula.core.arrays import Bools, Floats
from plsformula.design.assurance import Assurance
from plsformula.design.predictor import NewRows, Predictor
from plsformula.errors import DataError

_ALPHA = 0.05


@dataclass(frozen=True, eq=False)
class Trial:
    """The coded response `y` and the `scores`, each (q, rows), of some test `rows`."""

    predictor: Predictor
    rows: NewRows
    y: Floats
    scores: Floats

    @classmethod
    def of(cls, predictor: Predictor, data: Any) -> "Trial":
        """Read and predict a table, which must have something to test on."""
        rows = predictor.read(data, strict=False)
        trial = cls(predictor, rows, predictor.observed(rows), predictor.scores(rows))
        for name, tested in zip(predictor.response.names, trial.tested, strict=True):
            if not tested.any():
                raise DataError(
                    f"No row has both a value of {name!r} and a prediction, so there is nothing "
                    "to test. Check the table's missing cells."
                )
        return trial

    @cached_property
    def tested(self) -> Bools:
        """Which responses of which rows are both known and predicted."""
        return ~np.isnan(self.y + self.scores)

    @cached_property
    def decided(self) -> Floats:
        """The coded predictions."""
        return self.predictor.response.decide(self.scores, self.predictor.boundary)

    def losses(self, c: int) -> Floats:
        """Return what the decisions on one response cost, in the rows tested."""
        y, decided = (part[c : c + 1, self.tested[c]] for part in (self.y, self.decided))
        return np.asarray(self.predictor.response.losses(y, decided)[0])

    def figures(self, assurance: Assurance) -> Any:
        """Return the figures of a calibration report, with a column for each of several."""
        response = self.predictor.response
        widths = assurance.half_widths(self.scores, self.rows.doubt, _ALPHA)
        parts = np.stack([self.y, self.scores, self.decided, widths], axis=1)
        found = pd.DataFrame(
            response.test_figures(*part[:, tested])
            for part, tested in zip(parts, self.tested, strict=True)
        )
        labelled = response.label(found.to_numpy(float), found.columns)
        return labelled if response.pooled else labelled.rename(response.names[0])

    def broken(self, assurance: Assurance) -> list[int]:
        """List the responses whose errors are clearly worse than was promised."""
        return [
            c
            for c, promise in enumerate(assurance.promises)
            if promise.broken_by(self.losses(c), self._least_loss(c, promise.rows))
        ]

    def _least_loss(self, c: int, rows: int) -> float:
        """Return the loss that cannot be told from none: one row's miss, or rounding error."""
        exact = (1e-8 * self.predictor.linear.y_sd[c]) ** 2
        return 1 / rows if self.predictor.response.levels else float(exact)
