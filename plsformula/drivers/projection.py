"""From the posterior to one equation that predicts a new row from that row alone.

The posterior mean fit averages hundreds of models, and some of their features cannot be computed
for a new row: a tank's contents, a hidden factor, the date of a change. So that fit is projected on
the selected terms and a few functions of them, as in projection predictive inference (Piironen,
Paasiniemi and Vehtari, 2020, Electronic Journal of Statistics 14). A function is added while it
brings the equation clearly closer to the fit. Trends, cycles and outliers say nothing about a new
row, and are left out of the fit first.
"""

from dataclasses import replace

import numpy as np

from plsformula.drivers.centring import uncentre
from plsformula.drivers.features import Bend, Rival
from plsformula.drivers.posterior import Posterior
from plsformula.methods.sample import Sample
from plsformula.numerics.arrays.basis_expansion import BasisExpansion, ScalarFunction
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal

#: A shape's functions are tried if it is in at least this share of the draws.
_MIN_PROBABILITY = 0.01
#: A function is added if it brings the equation closer to the fit by this share of the errors'
#: variance, in mean square.
_MIN_GAIN = 0.002
#: One that needs a term which was not selected must gain this many times as much.
_NEW_TERM_FACTOR = 4.0
#: The correction for the residuals is judged on this many stretches of the rows.
_N_STRETCHES = 8
#: Far cells are real if they widen the range of a column's effect by more than this factor.
_FAR_EFFECT = 1.5
#: The most functions that are added.
_MAX_FUNCTIONS = 60
#: The ridge penalty takes the coefficients to be up to this many times the size of what they fit.
_RIDGE_SCALE = 10.0


def project(
    posterior: Posterior, sample: Sample, selected: Bools, may_add_terms: bool
) -> tuple[LinearModel, Bools]:
    """Return the equation, and the terms (terms,) that it uses.

    Those are the `selected` terms, the parents of any product among them and, if `may_add_terms`,
    any other without which the equation would fall clearly short of the fit.
    """
    table = posterior.table
    terms = table.terms
    kept = posterior.kept
    x = _predictors(posterior).compress(kept, axis=1)
    p = len(x)
    own_slopes = posterior.slopes[:p] * selected[terms.term_of_column]
    slopes = uncentre(own_slopes, table.centring)
    support = selected | terms.touched(np.flatnonzero(slopes))
    remainder = _predictable_fit(posterior)[kept] - slopes @ x
    remainder -= remainder.mean()

    residuals = (table.y - posterior.fitted)[kept]
    noise_variance = float(residuals.var()) + 1e-12 * float(table.y.var()) + 1e-300
    ridge = min(
        1 / len(remainder), noise_variance / (_RIDGE_SCALE**2 * remainder @ remainder + 1e-300)
    )
    least_gain = _MIN_GAIN * noise_variance * len(remainder)
    choice = _Choice(x, remainder, ridge, terms.term_of_column, support)
    if table.covariates is not None:
        choice.always_in = table.covariates[:, kept]
    functions = choice.add_functions(_functions_to_try(posterior), least_gain, may_add_terms)

    columns = terms.columns(choice.support)
    derived = _values(functions, x)
    coef = choice.solve(np.vstack([x[columns], derived]), unpredicted(posterior)[kept])
    slopes[columns] += coef[: len(columns)]
    derived_coef, covariate_coef = np.split(coef[len(columns) :], [len(functions)])

    # The equation takes the other methods' means and deviations, so that it can be compared.
    linear = sample.whole().linear(columns[:0], np.zeros((1, 0)))
    linear = replace(linear, coef=slopes[None])
    if functions:
        expansion = BasisExpansion(functions, derived_coef[None], derived.mean(axis=1))
        linear = replace(linear, expansion=expansion)
    covariates = None
    if table.covariates is not None:
        covariates = table.covariates[:, kept]
        linear = replace(linear, covariate_coef=(posterior.covariate_slopes + covariate_coef)[None])
    errors = table.y[kept] - linear.predict(x, np.arange(x.shape[1]), covariates=covariates)
    return replace(linear, y_mean=linear.y_mean + errors.mean()), choice.support


def _predictors(posterior: Posterior) -> Floats:
    """Return the table's columns as the equation will see them, but without cells found faulty."""
    table = posterior.table
    if not table.centring and not table.recorded:
        return table.x
    x = table.x.copy()
    for columns, parents, parent_means, slopes in reversed(table.centring):
        x[columns] += slopes @ (x[parents] - parent_means[:, None])
    for column, recorded in table.recorded.items():
        if follows_recorded_values(posterior, column):
            x[column] = recorded
    return x


def follows_recorded_values(posterior: Posterior, column: int) -> bool:
    """Tell whether the response probably follows a column's doubtful cells, which are then real."""
    table = posterior.table
    bends = [
        each for each in posterior.features if isinstance(each, Bend) and each.column == column
    ]
    as_recorded = [posterior.features[bend] for bend in bends if bend.as_recorded]
    if not as_recorded or posterior.draws(np.concatenate(as_recorded)).any(axis=1).mean() <= 0.5:
        return False
    # Within its ordinary range, a fit to far cells may only be making up for their imputation.
    effect = posterior.slopes[column] * table.x[column] + posterior.contribution(bends)
    is_ordinary = table.is_ordinary(column, table.recorded[column])
    return bool(is_ordinary.all() or np.ptp(effect) > _FAR_EFFECT * np.ptp(effect[is_ordinary]))


def faulty_rows(posterior: Posterior) -> Ints:
    """Return the positions in the user's table of the rows that no equation is meant for.

    Those are the rows of another state, and those with a far cell that the response did not follow.
    """
    table = posterior.table
    has_faulty_cell = np.zeros(table.n, dtype=bool)
    for column, recorded in table.recorded.items():
        if not follows_recorded_values(posterior, column):
            has_faulty_cell |= ~table.is_ordinary(column, recorded)
    return np.union1d(table.other_state, table.positions[has_faulty_cell])


def _predictable_fit(posterior: Posterior) -> Floats:
    """Return the part (n,) of the posterior mean fit that is due to the columns."""
    table = posterior.table
    features = [each for each in posterior.features if not isinstance(each, Rival) or each.predicts]
    return np.asarray(posterior.slopes[: len(table.x)] @ table.x + posterior.contribution(features))


def unpredicted(posterior: Posterior) -> Floats:
    """Return the response (n,) less all of the fit that the equation imitates."""
    table = posterior.table
    residuals = table.y - _predictable_fit(posterior)
    if table.covariates is not None:
        residuals -= posterior.covariate_slopes @ table.covariates
    return residuals


def _transferable_share(z: Floats, residuals: Floats) -> float:
    """Return the share of a regression of the `residuals` on `z` (k, n) that holds on other rows.

    If the model is right, that is none. But the model learns mostly from the changes between
    neighbouring rows, and from the quieter rows, while a prediction is wanted for any row. Each
    stretch of the rows is predicted from the others, and the share is the slope on those
    predictions: a shrinkage factor by cross-validation (van Houwelingen and le Cessie, 1990,
    Statistics in Medicine 9).
    """
    k, n = z.shape
    if not 0 < k < n / 2 or n < 2 * _N_STRETCHES:
        return 0.0
    z = np.vstack([z, np.full(n, n**-0.5)])
    gram = z @ z.T + np.eye(k + 1) / n
    with_residuals = z @ residuals
    predicted = np.empty(n)
    for rows in np.array_split(np.arange(n), _N_STRETCHES):
        stretch = z[:, rows[0] : rows[-1] + 1]
        coef = np.linalg.solve(
            gram - stretch @ stretch.T, with_residuals - stretch @ residuals[rows]
        )
        predicted[rows] = coef[:-1] @ stretch[:-1]
    return float(np.clip(predicted @ residuals / (predicted @ predicted or 1.0), 0, 1))


def _functions_to_try(posterior: Posterior) -> list[ScalarFunction]:
    functions = [
        function
        for feature in posterior.features
        if posterior.probability(feature) >= _MIN_PROBABILITY
        for function in feature.basis(posterior.table)
    ]
    return list(dict.fromkeys(functions))


def _values(functions: list[ScalarFunction], x: Floats) -> Floats:
    values = [function.values(lambda wanted: x[list(wanted)]) for function in functions]
    return np.vstack([x[:0], *values])


def _unit_length(values: Floats) -> tuple[Floats, Floats]:
    """Return variables (k, n) centred and scaled to unit length, and 1 over their lengths."""
    centred = values - values[:, :1]
    centred -= centred.mean(axis=1, keepdims=True)
    # The square of a product of two columns could overflow.
    rough_scale = reciprocal(np.maximum(centred.max(axis=1), -centred.min(axis=1)))
    centred *= rough_scale[:, None]
    scale = reciprocal(np.sqrt(np.vecdot(centred, centred)))
    centred *= scale[:, None]
    return centred, rough_scale * scale


class _Choice:
    """Forward selection for the `remainder`, the part of the fit that the equation still lacks."""

    def __init__(
        self, x: Floats, remainder: Floats, ridge: float, term_of_column: Ints, support: Bools
    ) -> None:
        self._x = x
        self._remainder = remainder
        self._ridge = ridge
        self._term_of = term_of_column
        self.support = support.copy()
        self.always_in = x[:0]

    def solve(self, values: Floats, residuals: Floats) -> Floats:
        """Return the ridge regression's coefficients for `values`, and then for `always_in`.

        They also fit as much of the posterior's `residuals` as carries over to rows held out.
        """
        z, scale = _unit_length(np.vstack([values, self.always_in]))
        residuals = residuals - residuals.mean()
        target = self._remainder + _transferable_share(z, residuals) * residuals
        u, singular_values, vt = np.linalg.svd(z, full_matrices=False)
        factors = singular_values / (singular_values**2 + self._ridge)
        return np.asarray(u @ (factors * (vt @ target)) * scale)

    def add_functions(
        self, functions: list[ScalarFunction], least_gain: float, may_add_terms: bool
    ) -> list[ScalarFunction]:
        """Return the functions that are worth adding, and extend `support` by their terms."""
        if self._remainder @ self._remainder < least_gain:
            return []
        p = len(self._x)
        z, _ = _unit_length(np.vstack([self._x, _values(functions, self._x), self.always_in]))
        inputs = np.tile(self._term_of[:, None], 2)
        if functions:
            ends = [(function.inputs[0], function.inputs[-1]) for function in functions]
            inputs = np.vstack([inputs, self._term_of[np.array(ends)]])
        n_options = len(inputs)

        # Each column that enters is swept out of all the others, as in a Cholesky factorisation.
        is_in = np.zeros(len(z), dtype=bool)
        with_remainder = z @ self._remainder
        unexplained = np.full(len(z), 1 + self._ridge)
        factor = np.zeros((0, len(z)))
        wanted = np.arange(len(z)) >= n_options
        for _ in range(_MAX_FUNCTIONS):
            wanted[:p] = self.support[self._term_of]
            new = np.flatnonzero(wanted & ~is_in)
            if len(new):
                products = z[new] @ z.T - factor[:, new].T @ factor
                block = products[:, new] + self._ridge * np.eye(len(new))
                root = np.linalg.cholesky(block + 1e-10 * np.eye(len(new)))
                rows = np.linalg.solve(root, products)
                with_remainder -= np.linalg.solve(root, with_remainder[new]) @ rows
                unexplained -= np.einsum("kp,kp->p", rows, rows)
                factor = np.vstack([factor, rows])
                is_in[new] = True

            gains = (with_remainder**2 / np.maximum(unexplained, 1e-8) * ~is_in)[:n_options]
            gains[~self.support[inputs].all(axis=1)] *= may_add_terms / _NEW_TERM_FACTOR
            best = int(gains.argmax())
            if gains[best] < least_gain:
                break
            wanted[best] = True
            self.support[inputs[best]] = True
        return [function for i, function in enumerate(functions, start=p) if wanted[i]]
