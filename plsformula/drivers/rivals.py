"""Rival explanations of the response: hidden factors, operating states, trends and cycles.

A cause that was not measured can move many columns and the response together, and any of those
columns would then pass for a driver. So estimates of such causes are offered to the model beside
the columns, and the posterior decides. None of them is learnt from the response, but for the
periods of cycles. `features` defines the terms.
"""

import math
from itertools import combinations

import numpy as np

from plsformula.drivers.features import Rival
from plsformula.drivers.table import TrainingTable
from plsformula.drivers.time_series import find_cycles
from plsformula.numerics.arrays.collinearity import are_near_copies
from plsformula.numerics.arrays.grouping import first_rows, group_means, renumbered
from plsformula.numerics.types import Bools, Floats, Ints, evenly_spaced, reciprocal

#: The cost in nats of each kind of rival. An outlier costs the logarithm of n more.
_FACTOR_COST = 1.0
_STATES_COST = 2.5
_TIME_COST = 1.0
_COVARIATE_COST = 3.0
_OUTLIER_COST = 0.0

#: The shares of a covariate below the knots of its hinges.
_COVARIATE_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)

#: Factors and states are learnt from at most this many rows, evenly spaced.
_MAX_ROWS = 2000
#: The most factors, and the columns needed for each. A factor of a few columns is just their sum.
_MAX_FACTORS = 8
_COLUMNS_PER_FACTOR = 2.5
_MIN_COLUMNS_FOR_FACTORS = 10
#: The last factor's eigenvalue must be this many times the next one.
_EIGENVALUE_GAP = 1.6
#: The least share of a column's variance that is taken to be its own.
_MIN_UNIQUENESS = 0.05
#: Factors are tested on this many columns, each given this many of its closest relatives.
_MAX_TESTED_COLUMNS = 40
_N_RELATIVES = 3
#: They are real if their mean F ratio is above this,
_PERVASIVE_F = 2.0
#: and no more than this share of those columns have a near-copy.
_SHARE_OF_NEAR_COPIES = 0.4
#: The rounds of EM that fit the factor model.
_EM_ITERATIONS = 12
#: The rounds of subspace iteration that find the principal components.
_POWER_ITERATIONS = 5

#: The most operating states, and the fewest rows in one.
_MAX_STATES = 8
_MIN_STATE_ROWS = 6
#: States are sought along this many principal components, and this many single columns.
_N_COMPONENTS_FOR_STATES = 3
_N_COLUMNS_FOR_STATES = 5
#: The bins of the histogram in which a valley is sought.
_N_BINS = 14
#: A valley holds at most this share of the count in the lower of the peaks on its two sides,
_VALLEY_DEPTH = 0.15
#: and the square roots of the two counts, whose standard errors are 1/2, differ by this much.
_VALLEY_SIGNIFICANCE = 2.4
#: The centres of two states are at least this many deviations apart, along the line that joins
#: them. The two halves of one normal cloud are 2.65 apart.
_MIN_SEPARATION = 3.3
#: States must explain half the variance of this many columns. One alone is just its own cause.
_MIN_SHIFTED_COLUMNS = 2
#: A column with at most this many values names the states if it is constant within nearly all.
_MAX_LABELS = 30
_MIN_AGREEMENT = 0.97


def hidden_causes(table: TrainingTable) -> list[Rival]:
    """Return the hidden factors and operating states that the columns show.

    Any trend, and the bends of the covariates, come with them.
    """
    terms = table.terms
    is_measured = (terms.sizes == 1) & ~terms.is_response_lag & (terms.lags <= 0)
    is_measured[terms.marginal_pairs[:, 0]] = False
    is_measured[terms.transform_pairs[:, 0]] = False
    is_continuous = table.n_distinct > min(_MAX_LABELS, table.n // 3)
    columns = np.flatnonzero(is_measured[terms.term_of_column] & is_continuous)

    rivals = _trend(table) + _bends_of_covariates(table)
    samples = table.layout.samples
    rows = np.arange(table.n) if samples is None else first_rows(samples)
    rows = rows[evenly_spaced(len(rows), _MAX_ROWS)]
    if len(columns) >= _MIN_SHIFTED_COLUMNS and len(rows) >= 3 * _MIN_STATE_ROWS:
        z = table.symmetric(columns)
        rivals += _factors(z, rows) + _states(table, z, rows)
    return rivals


def counts_time(table: TrainingTable, columns: Ints) -> Bools:
    """Tell which columns of a time series are near-copies of time itself, as an age is."""
    if not table.layout.serial:
        return np.zeros(len(columns), dtype=bool)
    time = table.layout.unit_of_row - table.layout.unit_of_row.mean()
    covariances = np.array([table.x[column] @ time for column in columns]) / table.n
    return are_near_copies(covariances * reciprocal(table.sd[columns] * time.std()))


def cycles(table: TrainingTable, residuals: Floats, kept: Bools) -> list[Rival]:
    """Return a sine and a cosine for each steady cycle that the `kept` residuals show."""
    if not table.layout.serial:
        return []
    times = table.layout.unit_of_row - table.layout.units[0]
    counts = np.bincount(times[kept], minlength=times[-1] + 1).astype(np.float64)
    series = np.bincount(times, residuals * kept) * reciprocal(counts)
    rivals = []
    for period in find_cycles(series, counts > 0):
        angles = 2 * np.pi * times / period
        waves = np.array([np.sin(angles), np.cos(angles)])
        # The period was the best of all the Fourier frequencies.
        cost = _TIME_COST + math.log(len(series) / 2)
        rivals.append(Rival("cycle", period, waves, cost=cost))
    return rivals


def start_up(table: TrainingTable, time_constant: float) -> Rival:
    """Return the decay of whatever a tank held before the first row."""
    decay = np.exp(-np.arange(table.n) / time_constant)
    return Rival("start-up", time_constant, decay[None], cost=_TIME_COST)


def outlier(table: TrainingTable, observation: int) -> Rival:
    """Return the indicator of one observation, which gives it a mean of its own."""
    samples = table.layout.samples
    observations = np.arange(table.n) if samples is None else samples
    indicator = 1.0 * (observations == observation)
    cost = _OUTLIER_COST + math.log(table.layout.m)
    return Rival("outlier", observation, indicator[None], cost=cost)


def _trend(table: TrainingTable) -> list[Rival]:
    """Return a straight line in time, unless a column is one. That column then gets a caution."""
    if not table.layout.serial or counts_time(table, np.arange(len(table.x))).any():
        return []
    times = table.layout.unit_of_row.astype(np.float64)
    return [Rival("trend", 0, times[None], cost=_TIME_COST)]


def _bends_of_covariates(table: TrainingTable) -> list[Rival]:
    """Return the square and some hinges of each covariate, whose line is always in the model.

    Without them, a candidate that follows the same curve would be named for it.
    """
    bends = []
    for values in () if table.covariates is None else table.covariates:
        if len(np.unique(values)) > 2:
            z = (values - values.mean()) / values.std()
            bends += [z**2, *np.maximum(z - np.quantile(z, _COVARIATE_KNOTS)[:, None], 0)]
    return [
        Rival("covariate", number, bend[None], cost=_COVARIATE_COST)
        for number, bend in enumerate(bends)
    ]


def _principal_components(z: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the largest eigenvalues (k,) of the covariance of centred `z`, and their vectors.

    They are found by randomised subspace iteration (Halko, Martinsson and Tropp, 2011, SIAM Review
    53). The start is drawn in the space of the rows, so the columns' order does not matter.
    """
    size = min(count + 3, *z.shape)
    directions = np.random.default_rng(0).standard_normal((size, z.shape[1])) @ z.T
    for _ in range(_POWER_ITERATIONS):
        directions = np.linalg.qr(directions.T)[0].T @ z @ z.T
    directions = np.linalg.qr(directions.T)[0].T
    scores = directions @ z
    eigenvalues, rotation = np.linalg.eigh(scores @ scores.T / z.shape[1])
    return eigenvalues[::-1][:count], (rotation.T @ directions)[::-1][:count]


def _factors(z: Floats, rows: Ints) -> list[Rival]:
    """Return the scores of the common factors that stand out, singly and all together."""
    p = len(z)
    if p < _MIN_COLUMNS_FOR_FACTORS:
        return []
    most = min(_MAX_FACTORS, int(p / _COLUMNS_PER_FACTOR), len(rows) // _MIN_STATE_ROWS)
    eigenvalues, vectors = _principal_components(z[:, rows], most + 1)
    # Independent columns give eigenvalues up to this edge (Marchenko and Pastur, 1967), in units
    # of the variance that the larger components leave.
    variance_left = (p - eigenvalues.cumsum()[:-1]) / (p - 1 - np.arange(most))
    noise_edge = (1 + math.sqrt(p / len(rows))) ** 2 * variance_left
    stands_out = eigenvalues[:-1] > np.maximum(noise_edge, _EIGENVALUE_GAP * eigenvalues[1:])
    if not stands_out.any():
        return []
    count = 1 + int(np.flatnonzero(stands_out)[-1])

    loadings = vectors[:count] * np.sqrt(np.maximum(eigenvalues[:count, None], 0))
    weights = _factor_score_weights(z[:, rows], loadings)
    if not _are_pervasive(z[:, rows], weights):
        return []
    scores = weights @ z
    cost = _FACTOR_COST + math.log(count)
    rivals = [Rival("factor", k + 1, scores[[k]], cost=cost) for k in range(count)]
    if count > 1:
        rivals.append(Rival("factor", 0, scores, cost=_FACTOR_COST))
    return rivals


def _factor_score_weights(z: Floats, loadings: Floats) -> Floats:
    """Return the weights (k, p) that give the factors' conditional means, from the columns `z`.

    The factor model is fitted by the EM algorithm (Rubin and Thayer, 1982, Psychometrika 47), from
    these `loadings` (k, p). Unlike a principal component, it gives little weight to a noisy column.
    """
    n = z.shape[1]
    identity = np.eye(len(loadings))
    variances = np.vecdot(z, z) / n
    explained = (loadings**2).sum(axis=0)
    for _ in range(_EM_ITERATIONS):
        scaled = loadings / np.maximum(variances - explained, _MIN_UNIQUENESS)
        uncertainty = np.linalg.inv(identity + scaled @ loadings.T)
        weights = uncertainty @ scaled
        with_columns = weights @ z @ z.T / n
        loadings = np.linalg.solve(uncertainty + with_columns @ weights.T, with_columns)
        explained = (loadings * with_columns).sum(axis=0)
    return np.asarray(weights)


def _are_pervasive(z: Floats, weights: Floats) -> bool:
    """Tell whether factors say more about a column than its few closest relatives do.

    Columns that are only linked in a chain, like the trays of a tower, also have large principal
    components. But given its neighbours, such a column is independent of all the others.

    The channels of a spectrum are near-copies, with next to no variance of their own. They measure
    the factors and are no rivals of them, so the answer is then no as well.
    """
    n = z.shape[1]
    tested = evenly_spaced(len(z), _MAX_TESTED_COLUMNS)
    strengths = np.abs(z[tested] @ z.T)
    strengths[np.arange(len(tested)), tested] = -1.0
    if are_near_copies(strengths.max(axis=1) / n).mean() > _SHARE_OF_NEAR_COPIES:
        return False
    relatives = np.argpartition(-strengths, _N_RELATIVES, axis=1)[:, :_N_RELATIVES]
    # A column must have no part in the scores that are to explain it.
    scores = weights @ z - weights.T[tested, :, None] * z[tested, None]
    variables = np.concatenate([z[relatives], scores, z[tested, None]], axis=1)
    n_variables = variables.shape[1]
    covariances = variables @ variables.transpose(0, 2, 1) / n + 1e-8 * np.eye(n_variables)
    # The last row of a Cholesky factor splits the column's variance among the other variables.
    parts = np.linalg.cholesky(covariances)[:, -1] ** 2
    f_ratios = parts[:, _N_RELATIVES:-1].mean(axis=1) / parts[:, -1] * (n - n_variables)
    return bool(f_ratios.mean() > _PERVASIVE_F)


def _states(table: TrainingTable, z: Floats, rows: Ints) -> list[Rival]:
    """Return the indicators of well separated clusters of rows, if no column names them."""
    thinned = z[:, rows]
    labels = _divide(thinned)
    if not labels.any():
        return []
    centres = group_means(thinned, labels)
    within = np.maximum(((thinned - centres[:, labels]) ** 2).mean(axis=1), 1e-6)
    if np.count_nonzero(within < thinned.var(axis=1) / 2) < _MIN_SHIFTED_COLUMNS:
        return []

    # Every row goes to the nearest centre, in units of the spread within the states.
    weighted_centres = centres / within[:, None]
    closeness = weighted_centres.T @ z - np.vecdot(weighted_centres.T, centres.T)[:, None] / 2
    states = _merge_unseparated(z / np.sqrt(within)[:, None], closeness.argmax(axis=0))
    if not states.any() or _are_named(table, states):
        return []
    indicators = 1.0 * (states == np.arange(states.max() + 1)[:, None])
    return [Rival("states", len(indicators), indicators, cost=_STATES_COST)]


def _merge_unseparated(z: Floats, labels: Ints) -> Ints:
    """Merge clusters that are parts of one cloud, as a cut just beside a valley leaves them."""
    labels = renumbered(labels)
    centres = group_means(z, labels)
    merged = np.arange(labels.max() + 1)
    for first, second in combinations(range(len(merged)), 2):
        direction = centres[:, first] - centres[:, second]
        rows = np.flatnonzero(np.isin(labels, [first, second]))
        deviations = direction @ (z[:, rows] - centres[:, labels[rows]])
        if direction @ direction < _MIN_SEPARATION * deviations.std():
            merged[merged == merged[second]] = merged[first]
    return renumbered(merged[labels])


def _divide(z: Floats) -> Ints:
    """Cluster rows by cutting them again and again at a valley of their density.

    This is the divisive method of Tasoulis, Tasoulis and Plagianakos (2010, Pattern Recognition
    43). Rows without a valley stay whole, where a mixture model would split any skewed cloud.
    """
    labels = np.zeros(z.shape[1], dtype=np.int64)
    to_examine = [0]
    while to_examine and labels.max() + 1 < _MAX_STATES:
        label = to_examine.pop(0)
        members = np.flatnonzero(labels == label)
        is_above = _deepest_valley(z[:, members])
        if _MIN_STATE_ROWS <= is_above.sum() <= len(members) - _MIN_STATE_ROWS:
            new_label = int(labels.max()) + 1
            labels[members[is_above]] = new_label
            to_examine += [label, new_label]
    return labels


def _deepest_valley(z: Floats) -> Bools:
    """Mark the rows beyond the clearest valley along a few directions, or none if there is none."""
    z = z - z.mean(axis=1, keepdims=True)
    squares = z * z
    # A column with two humps has a low kurtosis.
    kurtosis = np.vecdot(squares, squares) / np.maximum(squares.sum(axis=1) ** 2, 1e-300)
    _, vectors = _principal_components(z, _N_COMPONENTS_FOR_STATES)
    flattest = np.argsort(kurtosis, kind="stable")[:_N_COLUMNS_FOR_STATES]
    projections = np.vstack([vectors @ z, z[flattest]])

    ascending = np.sort(projections, axis=1)
    trimmed = len(ascending[0]) // 100
    low = ascending[:, [trimmed]]
    bin_width = (ascending[:, [-1 - trimmed]] - low) / _N_BINS
    bins = np.clip((projections - low) * reciprocal(bin_width), 0, _N_BINS - 1).astype(np.int64)
    counts = np.array([np.bincount(codes, minlength=_N_BINS) for codes in bins])

    peak_before = np.maximum.accumulate(counts, axis=1)
    peak_after = np.maximum.accumulate(counts[:, ::-1], axis=1)[:, ::-1]
    peaks = np.minimum(peak_before, peak_after)
    significance = (np.sqrt(peaks) - np.sqrt(counts)) * (counts <= _VALLEY_DEPTH * peaks)
    direction, valley = np.unravel_index(significance.argmax(), significance.shape)
    return np.asarray((bins[direction] > valley) & (significance.max() >= _VALLEY_SIGNIFICANCE))


def _are_named(table: TrainingTable, states: Ints) -> bool:
    """Tell whether the value of some term with few values gives a row's state."""
    term_of = table.terms.term_of_column
    for term in np.unique(term_of[table.n_distinct <= min(_MAX_LABELS, table.n // 3)]):
        columns = table.x[term_of == term]
        labels = renumbered(columns[0]) if len(columns) == 1 else columns.argmax(axis=0)
        counts = np.zeros((labels.max() + 1, states.max() + 1))
        np.add.at(counts, (labels, states), 1)
        if counts.max(axis=1).sum() >= _MIN_AGREEMENT * table.n:
            return True
    return False
