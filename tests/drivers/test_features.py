"""The shapes, the sums by which they are screened, and the greedy search among them."""

from dataclasses import replace
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from plsformula.drivers import features as kinds
from plsformula.drivers.candidates import Candidates
from plsformula.drivers.error_model import ErrorModel
from plsformula.drivers.search import Model, Search
from plsformula.drivers.table import TrainingTable
from plsformula.methods.sample import Sample
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.kernels.bins import add_sums_by_bin
from plsformula.outliers.screening import gap_ratios
from tests.rates import holds, seeds
from tests.tables import SEEDS

N = 60
#: The columns of `mixed_table`. The last three are the indicators of a factor.
PLAIN, OPPOSED, SKEWED, CODED, FLAG, CONSTANT, FACTOR = range(7)
N_TERMS = 7
TIME_CONSTANTS = st.floats(0.3, 100)
UNITS = st.sampled_from([(1, 0), (1e-6, 0), (1e4, -3e5), (0.01, 273.15)])


def mixed_table(seed, unit=1, origin=0):
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((3, N))
    # The values of a lognormal distribution's quantiles, so that the column is always skewed.
    skewed = np.exp(rng.permutation(np.linspace(-2, 2, N)))
    coded = rng.permutation(np.resize([1, 2, 2.1, 7], N))
    numbers = origin + unit * np.array([z[0], z[1] - 2 * z[0], skewed, coded])
    flag = rng.permutation(N) < 20
    factor = rng.permutation(N) % 3 == np.arange(3)[:, None]
    x = np.vstack([numbers, flag, np.ones(N), factor])
    y = z[0] + z[0] ** 2 + np.log(skewed) + factor[1] + z[2]
    terms = Terms.of_sizes(np.array([1, 1, 1, 1, 1, 1, 3]))
    terms = replace(terms, is_reference_level=np.arange(len(x)) == FACTOR)
    return TrainingTable.of(Sample(Matrices(x, y[None], terms), None), screen=False)


@given(SEEDS, TIME_CONSTANTS, st.integers(1, 40))
def test_smoothing_is_a_first_order_filter_or_a_two_sided_exponential_kernel(seed, constant, n):
    z = np.random.default_rng(seed).standard_normal((n, 3)).T  # Its rows are not contiguous.
    kept = np.exp(-1 / constant)
    assert_allclose(
        kinds.smooth(z, constant, False), lfilter([1 - kept], [1, -kept], z), atol=1e-12
    )
    # Over all lags, positive and negative, these weights sum to 1.
    kernel = toeplitz(kept ** np.arange(n)) * (1 - kept) / (1 + kept)
    assert_allclose(kinds.smooth(z, constant, True), z @ kernel, atol=1e-12)


@given(SEEDS, TIME_CONSTANTS)
def test_a_two_sided_smooth_is_a_weighted_mean_even_at_the_ends(seed, constant):
    table = mixed_table(seed, origin=50)
    x = table.x[PLAIN]
    weights = toeplitz(np.exp(-np.arange(N) / constant))
    expected = (weights @ x / weights.sum(axis=1) - x.mean()) / x.std()
    assert_allclose(
        kinds.Smooth(PLAIN, constant, True, cost=0).values(table), [expected], atol=1e-9
    )


def basis_values(feature, table):
    functions = feature.basis(table)
    return np.vstack([function.values(lambda numbers: table.x[numbers]) for function in functions])


def unexplained(feature, table):
    """Return what the basis, the feature's lines and a constant leave of each of its columns."""
    x = np.vstack([table.x[list(feature.columns)], basis_values(feature, table)])
    x -= x.mean(axis=1, keepdims=True)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    values = feature.values(table)
    values = values - values.mean(axis=1, keepdims=True)
    return values - np.linalg.lstsq(x.T, values.T)[0].T @ x


@given(SEEDS, UNITS)
def test_steps_levels_squares_and_pairs_are_saved_exactly(seed, units):
    table = mixed_table(seed, *units)
    features = [
        kinds.Step(PLAIN, float(np.quantile(table.x[PLAIN], 0.3)), cost=0),
        kinds.Step(CODED, float(np.unique(table.x[CODED])[1]), cost=0),  # Rows lie on this knot.
        kinds.Levels(CODED, cost=0),
        kinds.Power(PLAIN, 2, False, cost=0),
        kinds.Power(SKEWED, 2, False, cost=0),
        kinds.Pair(PLAIN, SKEWED, False, cost=0),
        kinds.Pair(OPPOSED, FLAG, False, cost=0),
        kinds.Pair(PLAIN, FACTOR + 1, False, cost=0),
    ]
    for feature in features:
        size = feature.values(table).std(axis=1).min()
        assert np.abs(unexplained(feature, table)).max() < 1e-7 * size, feature


@given(SEEDS, UNITS, st.floats(0.1, 0.45))
def test_a_saved_hinge_moves_its_knot_by_at_most_a_hundredth_of_a_deviation(seed, units, share):
    table = mixed_table(seed, *units)
    x = table.x[PLAIN]
    low, high = np.quantile(x, [share, 1 - share]).tolist()
    limit = 0.01 * x.std()

    rising = kinds.Threshold(PLAIN, low, 1, cost=0)
    assert_allclose(rising.values(table), [np.where(x > low, x - low, 0)])
    assert_allclose(basis_values(rising, table), rising.values(table), rtol=0, atol=limit)
    falling = kinds.Threshold(PLAIN, high, -1, cost=0)
    saved = basis_values(falling, table) - (x - high)
    assert_allclose(saved, falling.values(table), rtol=0, atol=limit)
    ramp = kinds.Ramp(PLAIN, low, high, cost=0)
    saved = low + np.array([[1, -1]]) @ basis_values(ramp, table)
    assert_allclose(saved, ramp.values(table), rtol=0, atol=2 * limit)


@pytest.mark.parametrize("degree", [1, 2])
@given(SEEDS, UNITS)
@settings(max_examples=8)
def test_a_spline_imitates_a_power_of_a_logarithm(degree, seed, units):
    table = mixed_table(seed, *units)
    feature = kinds.Power(SKEWED, degree, True, cost=0)
    assert unexplained(feature, table).var() < 0.01 * feature.values(table).var()


@pytest.mark.parametrize("unit", [1, -20])
def test_the_logarithm_of_a_shifted_lognormal_column_is_taken_from_its_threshold(unit):
    table = mixed_table(seeds(1)[0], unit, origin=300)
    assert table.log_origins[SKEWED] == pytest.approx(300, abs=0.01 * abs(unit))
    (found,) = kinds.Power(SKEWED, 1, True, cost=0).values(table)
    assert np.std(found - np.log((table.x[SKEWED] - 300) / unit)) < 0.01


@given(SEEDS, st.floats(0.1, 0.9), st.sampled_from([-1, 1]))
def test_the_like_hinge_of_an_opposed_column_faces_back_and_has_as_many_rows(seed, share, side):
    table = mixed_table(seed)
    knot = np.sort(table.x[PLAIN])[int(share * N) :][:2].mean()
    hinge = kinds.Threshold(PLAIN, float(knot), side, cost=0)
    like = hinge.for_column(table, OPPOSED)
    assert (like.column, like.side) == (OPPOSED, -side)
    assert np.count_nonzero(like.values(table)) == np.count_nonzero(hinge.values(table))


@given(SEEDS, st.integers(0, 6), st.integers(1, 19))
def test_the_sums_by_bin_are_added_to_what_was_there(seed, n_knots, n_vectors):
    rng = np.random.default_rng(seed)
    # With whole numbers, some values lie on knots, some knots coincide and some bins are empty.
    x = 1.0 * rng.integers(-4, 5, (3, 30))
    knots = 1.0 * np.sort(rng.integers(-5, 6, (3, n_knots)))
    vectors = rng.standard_normal((30, n_vectors))
    before = rng.standard_normal((2, 3, n_knots + 1, n_vectors))
    sums = before.copy()
    add_sums_by_bin(x, knots, vectors, sums)
    for j in range(3):
        in_bin = np.digitize(x[j], knots[j], right=True) == np.arange(n_knots + 1)[:, None]
        expected = [in_bin @ vectors, in_bin * x[j] @ vectors]
        assert_allclose(sums[:, j] - before[:, j], expected, atol=1e-12)


class Regression:
    """Some candidates, and the search's criterion by plain least squares."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.table = table = mixed_table(seed)
        features = [
            kinds.Power(PLAIN, 2, False, cost=2.0),
            kinds.Threshold(PLAIN, float(np.median(table.x[PLAIN])), 1, cost=4.5),
            kinds.Power(SKEWED, 1, True, cost=1.0),
            kinds.Levels(CODED, cost=1.5),  # It spans the line of its column.
            kinds.Pair(PLAIN, SKEWED, False, cost=3.5),
            kinds.Pair(OPPOSED, FACTOR + 1, False, cost=3.0),
            kinds.Rival("trend", 0, np.arange(N)[None] / N, cost=0.5),
            kinds.Rival("cycle", 9, rng.standard_normal((2, N)), cost=2.5),
        ]
        self.blocks = [*table.x[:FACTOR, None], table.x[FACTOR:]]
        self.blocks += [feature.values(table) for feature in features]
        self.ranks = np.array([1, 1, 1, 1, 1, 0, 2, 1, 1, 1, 3, 1, 1, 1, 2])
        self.costs = np.array([0] * N_TERMS + [feature.cost for feature in features])
        self.variables = [{term} for term in range(N_TERMS)]
        self.variables += [{min(j, FACTOR) for j in feature.columns} for feature in features]
        self.usable = np.flatnonzero(self.ranks).tolist()

        candidates = Candidates(table, ErrorModel(table.layout, np.ones(N, dtype=bool)), table.y)
        self.search = Search(candidates)
        # The search has already stored some inner products when the features are offered.
        Model(self.search, [PLAIN, FACTOR])
        candidates.offer(features)
        self.members = rng.permutation(self.usable)[: rng.integers(9)].tolist()

    def fitted(self, members):
        x = np.vstack([np.ones(N), *(self.blocks[c] for c in members)])
        return np.linalg.lstsq(x.T, self.table.y, rcond=1e-10)[0] @ x

    def score(self, members):
        rss = np.sum((self.table.y - self.fitted(members)) ** 2)
        k = self.ranks[members].sum()
        n_variables = len(set().union(*(self.variables[c] for c in members)))
        n_sets = comb(N_TERMS, min(n_variables, N_TERMS // 2))
        costs = 2 * k * N / (N - k) + np.log(n_sets) + self.costs[members].sum()
        return -(N - 1) / 2 * np.log(rss) - costs

    def gain(self, members, out=None, new=None):
        changed = [c for c in [*members, new] if c not in (out, None)]
        return self.score(changed) - self.score(members)


@given(SEEDS)
def test_a_models_score_is_the_stated_criterion_of_its_least_squares_fit(seed):
    regression = Regression(seed)
    model = Model(regression.search, regression.members)
    assert model.score == pytest.approx(regression.score(regression.members), abs=1e-4)
    assert_allclose(model.fitted, regression.fitted(regression.members), atol=1e-5)


@given(SEEDS)
@settings(max_examples=25)
def test_the_gain_of_each_step_is_the_difference_between_refitted_models(seed):
    regression = Regression(seed)
    members = regression.members
    model = Model(regression.search, members)
    outside = [c for c in regression.usable if c not in members]

    adding = np.full(len(regression.ranks), -np.inf)
    adding[outside] = [regression.gain(members, new=c) for c in outside]
    assert_allclose(model.gains_of_adding(), adding, atol=1e-3)
    if not members:
        return
    dropping = [regression.gain(members, out=c) for c in members]
    assert_allclose(model.gains_of_dropping(), dropping, atol=1e-3)

    exchanging = np.full((len(members), len(adding)), -np.inf)
    for i, out in enumerate(members):
        for new in outside:
            if len(regression.blocks[out]) == len(regression.blocks[new]) == 1:
                exchanging[i, new] = regression.gain(members, out, new)
    assert_allclose(model.gains_of_exchanging(), exchanging, atol=1e-3)


@given(SEEDS)
@settings(max_examples=15)
def test_the_search_ends_where_no_step_gains_anything(seed):
    regression = Regression(seed)
    found = regression.search.run([CONSTANT, *regression.members, *regression.members]).members
    assert len(set(found) - {CONSTANT}) == len(found)
    assert regression.score(found) >= regression.score(regression.members)
    outside = [c for c in regression.usable if c not in found]
    is_single = [len(block) == 1 for block in regression.blocks]
    steps = [(out, None) for out in found] + [(None, new) for new in outside]
    steps += [(out, new) for out in found for new in outside if is_single[out] and is_single[new]]
    assert max(regression.gain(found, *step) for step in steps) < 2e-3


@holds(rate=0.95, runs=20)
def test_a_gross_error_needs_a_gap_which_spares_skew_settings_and_rare_values(seed):
    rng = np.random.default_rng(seed)
    ordinary = [rng.normal(size=300), rng.lognormal(size=300), rng.integers(0, 2, 300)]
    assert gap_ratios(np.array([*ordinary, np.arange(300) < 3], dtype=float)).max() < 2


def test_a_gap_is_measured_against_the_span_of_the_values_before_it():
    x = np.linspace(-1, 1, 101)[None].copy()
    x[0, [0, 1, 100]] = -9999, np.nan, 21
    (found,) = gap_ratios(x)
    assert_array_equal(np.flatnonzero(found), [0, 100])
    assert found[100] == pytest.approx((21 - 0.98) / (0.98 + 0.8), rel=0.02)
