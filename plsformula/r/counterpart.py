"""A user's own result beside R's refit of it: what the checks of all methods share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from plsformula.analysis.run import AnyRun
from plsformula.core.arrays import RANK_TOLERANCE, Bools, Floats, Ints
from plsformula.core.blocks import Matrices
from plsformula.core.classes import codes_of, log_losses, probabilities
from plsformula.core.folds import Splits
from plsformula.core.progress import collect
from plsformula.errors import OptionError
from plsformula.r import session
from plsformula.r.agreement import TOLERANCE, Agreement, Check, difference

#: A finding, or the reason why something cannot be checked.
Findings = Iterator[Check | str]
#: Where R's own rounding error may be larger than this, agreement would mean nothing.
_USELESS = 1e-3
_EPSILON = float(np.finfo(np.float64).eps)

R = TypeVar("R", bound=AnyRun, covariant=True)


@dataclass(frozen=True, eq=False)
class Inputs:
    """What R is given: rows `x` (n, p) and `y` (n, q), and `new` rows to predict.

    Gaps are filled as learnt from the training rows, which are the rows `train` of the data.
    The columns and `y` have had any covariates `z` taken out. `offset` is what those add to the
    predictions of the new rows, whose own are `new_z`.
    """

    train: Ints
    x: Floats
    y: Floats
    new: Floats
    z: Floats
    new_z: Floats
    offset: Floats

    @classmethod
    def of(cls, data: Matrices, train: Ints, new: Ints) -> "Inputs":
        """Take rows from the data."""
        both, n = np.concatenate([train, new]), len(train)
        x, y, z = data.filled(train, both).T, data.y[:, both].T, np.zeros((len(both), 0))
        offset = 0 * y
        if data.covariates is not None:
            z = data.covariates[:, both].T - data.covariates[:, train].mean(axis=1)
            z = z[:, np.ptp(z[:n], axis=0) > 0]
            answers = session.call(
                "covariate_parts", z[:n, ::-1], np.hstack([x, y])[:n], z[:, ::-1]
            )
            explained, offset = np.hsplit(answers["parts"], [x.shape[1]])
            spanned = (x - explained)[:n].std(axis=0) <= RANK_TOLERANCE * x[:n].std(axis=0)
            x, z = (x - explained) * ~spanned, z[:, ::-1][:, answers["used"] > 0]
        return cls(train, x[:n], (y - offset)[:n], x[n:], z[:n], z[n:], offset[n:])

    @property
    def varies(self) -> Bools:
        """Which columns are not constant. R gives NaN for the others, so it never sees them."""
        return np.asarray(np.ptp(self.x, axis=0) > 1e-13 * np.abs(self.x).max(axis=0))

    def tolerance(self, columns: Ints | None = None, power: int = 1) -> float:
        """Allow for rounding error that a power of some columns' condition number amplifies."""
        return max(TOLERANCE, 100 * _EPSILON * self.condition(columns) ** power)

    def condition(self, columns: Ints | None = None) -> float:
        """Return the condition number of some columns, by default all that vary."""
        z = self.x[:, self.varies if columns is None else columns]
        z = z[:, np.ptp(z, axis=0) > 0] - z[:, np.ptp(z, axis=0) > 0].mean(axis=0)
        if not z.size:
            return 1.0
        values = np.linalg.svd(z / np.linalg.norm(z, axis=0), compute_uv=False)
        return float(values[0] / values[values > 1e-11][-1])


class Counterpart(Generic[R]):
    """What R can do of a run. That is nothing, unless a method has its own subclass."""

    def __init__(self, run: R) -> None:
        self.run, self.data = run, run.dataset.matrices

    def export(self) -> Any:
        """Return R's own fitted object."""
        title = self.run.title
        raise OptionError(f"{title} has no counterpart in R. PLS, Lasso and Stepwise have.")

    def check(self, rows: Inputs, held_out: bool) -> Findings:
        """Check the fit to all the `rows` and, if asked, the held-out errors."""
        yield f"{self.run.title} has no counterpart in R."

    def check_model(self, rows: Inputs, coef: Floats, scores: Floats, tolerance: float) -> Findings:
        """Check R's coefficients (q, p) and its predictions (n, q) of all the `rows`."""
        ours, sd = self.run.fit.linear.coef, self.run.fit.linear.x_sd
        yield Check("coefficients", difference(ours * sd, coef * sd), tolerance)
        yield self.check_fitted(rows, scores, tolerance)

    def check_fitted(self, rows: Inputs, scores: Floats, tolerance: float) -> Check:
        """Check R's predictions alone."""
        gap = difference(self.run.fitted.T, self.as_fitted(rows, scores))
        return Check("fitted values", gap, tolerance)

    def as_fitted(self, rows: Inputs, scores: Floats) -> Floats:
        """Turn R's predictions (..., new rows, q) into values of the coded response."""
        if self.run.fit.odds and self.run.fit.odds.logistic:
            return probabilities(scores.swapaxes(-1, -2))[..., -len(self.data.y) :, :].swapaxes(
                -1, -2
            )
        return scores + rows.offset

    def check_curve(self, resid: Floats, tolerance: float, rule: str) -> Findings:
        """Check the CV errors and the choice against R's test residuals (rows, q, candidates)."""
        fit, rmse = self.run.fit, np.sqrt((resid**2).mean(axis=(0, 1)))
        assert fit.curve is not None
        yield Check("CV error", difference(fit.curve.rmse, rmse), tolerance)
        if self.data.categorical:
            yield "the calibration of probabilities, and the tuning value that it chooses."
        elif self.run.procedure.tunes and tolerance <= _USELESS:
            se = np.sqrt(resid.var(axis=0, ddof=1).mean(axis=0) / min(len(resid), self.data.n))
            accepted = rmse - se * (rule == "onesigma") <= rmse.min() + 1e-11 * rmse.max()
            yield Check(f"chosen {fit.curve.name}", difference(fit.chosen, accepted.argmax(), 1))

    def check_log_loss(self, predict: Callable[[Inputs], Floats], tolerance: float) -> Findings:
        """Check the CV log loss against R's log odds (candidates, test rows, q)."""
        curve, splits, losses = self.run.fit.curve, self.run.folding.splits, []
        assert curve is not None
        for k, test in enumerate(splits.tests):
            chances = probabilities(
                predict(Inputs.of(self.data, splits.train(k), test)).swapaxes(1, 2)
            )
            losses.append(log_losses(chances, codes_of(self.data.y[:, test])))
        count = min(map(len, losses))
        theirs = np.hstack([own[:count] for own in losses]).mean(axis=1)
        yield Check("CV log loss", difference(curve.loss[:count], theirs), tolerance)
        if count < len(curve.loss):
            yield "the smallest penalties, which glmnet did not reach."

    def check_held_out(self, predict: Callable[[Inputs], Floats], tolerance: float) -> Findings:
        """Check R's predictions from each outer training set, at the values tuned there."""
        resid = self.residuals(predict, self.run.outer.splits)
        yield Check("held-out residuals", difference(self.run.held_out.resid.T, resid), tolerance)
        yield "the tuning inside the outer folds, where R was given the values chosen."

    def residuals(self, predict: Callable[[Inputs], Floats], splits: Splits) -> Floats:
        """Return the test residuals of R's predictions, with a row for each test row."""
        folds = (Inputs.of(self.data, splits.train(k), t) for k, t in enumerate(splits.tests))
        fitted = [self.as_fitted(rows, predict(rows)) for rows in folds]
        return self.data.y[:, np.concatenate(splits.tests)].T - np.vstack(fitted)


def compare(counterparts: Sequence[Counterpart[AnyRun]], held_out: bool) -> Agreement:
    """Check one run, or each of several."""
    versions, data = session.versions(), counterparts[0].data
    rows, checks, gaps = Inputs.of(data, np.arange(data.n), np.arange(data.n)), [], []
    for counterpart in collect(counterparts, len(counterparts), "Refitting in R"):
        prefix = f"{counterpart.run.title}: " if len(counterparts) > 1 else ""
        for finding in counterpart.check(rows, held_out):
            if isinstance(finding, str):
                gaps.append(prefix + finding)
            elif finding.tolerance > _USELESS:
                gaps.append(f"{prefix}{finding.quantity}, as R's rounding error swamps it here.")
            else:
                checks.append(replace(finding, quantity=prefix + finding.quantity))
    return Agreement(checks, gaps, versions)
