"""Credible sets from made-up draws, against their definitions and against brute force."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plsformula.drivers.credible_sets import MIN_PURITY, choose, grow_sets, least_probability
from plsformula.numerics.arrays.collinearity import are_near_copies
from tests.rates import assert_mean, assert_rare, seeds
from tests.tables import SEEDS

DRAW = np.arange(100)
ALWAYS = DRAW >= 0


def named(is_in, correlations, fdr=0.1):
    sets, probabilities = grow_sets(np.array(is_in), np.array(correlations, dtype=float))
    return {tuple(sets[i]): round(probabilities[i], 9) for i in choose(sets, probabilities, fdr)}


def test_stand_ins_are_named_together_only_if_they_are_related():
    halves = [DRAW < 50, DRAW >= 50]
    assert named(halves, [[1, 0.5], [0.5, 1]]) == {(0, 1): 1}
    assert named(halves, [[1, 0.49], [0.49, 1]]) == {}


def test_every_member_must_be_related_to_every_other():
    thirds = np.eye(3, dtype=bool)
    assert named(thirds, [[1, 0.8, 0.6], [0.8, 1, 0.8], [0.6, 0.8, 1]]) == {(0, 1, 2): 1}
    assert named(thirds, [[1, 0.8, 0.4], [0.8, 1, 0.8], [0.4, 0.8, 1]]) == {}


def test_a_sure_finding_leaves_room_for_a_likely_one():
    likely = [DRAW < 85, DRAW >= 85]
    assert named(likely, [[1, 0.8], [0.8, 1]]) == {(0, 1): 1}
    assert named([*likely, ALWAYS], [[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]]) == {(0,): 0.85, (2,): 1}


def test_a_sure_neighbour_is_no_stand_in():
    found = named([ALWAYS, DRAW < 50, DRAW >= 50], np.full((3, 3), 0.9))
    assert found == {(0,): 1, (1, 2): 1}


def test_variables_that_come_and_go_independently_make_no_set():
    """One or the other is in 96% of the draws, but neither stands in for the other."""
    assert named([DRAW % 10 < 8, DRAW // 10 < 8], np.full((2, 2), 0.9)) == {}


@pytest.mark.parametrize("count", [3, 20, 40])
def test_many_variables_that_take_equal_turns_are_one_set(count):
    assert named(np.eye(count, dtype=bool), np.ones((count, count)), 0.01) == {
        tuple(range(count)): 1
    }


def test_a_set_stops_growing_at_forty_variables():
    """One variable is in half of the draws, and the others take turns in the rest."""
    is_in = np.arange(51)[:, None] == np.maximum(DRAW - 49, 0)
    sets, _ = grow_sets(is_in, np.ones((51, 51)))
    assert max(map(len, sets)) == 40


def test_any_number_of_sure_variables_are_all_named():
    assert named(np.ones((130, 10), dtype=bool), np.eye(130)) == {(i,): 1 for i in range(130)}


def test_no_sets_give_no_choice():
    assert choose([], np.zeros(0), 0.1) == []


def random_draws(seed):
    """Return draws in which each of some effects is carried by one of a few nearby variables."""
    rng = np.random.default_rng(seed)
    p = 12
    is_in = rng.random((p, 200)) < 0.05
    for centre in rng.integers(p, size=rng.integers(1, 5)):
        carrier = np.rint(rng.normal(centre, rng.uniform(0, 1.2), 200)).clip(0, p - 1)
        is_in |= (np.arange(p)[:, None] == carrier) & (rng.random(200) < rng.uniform(0.6, 1.3))
    place = rng.uniform(0.05, 0.4, p).cumsum()
    return is_in, np.exp(-np.abs(place[:, None] - place))


@given(SEEDS)
def test_grown_sets_are_distinct_and_pure_and_have_the_share_of_draws_with_a_member(seed):
    is_in, correlations = random_draws(seed)
    sets, probabilities = grow_sets(is_in, correlations)
    assert len(set(map(frozenset, sets))) == len(sets)
    assert all([variable] in sets for variable in range(len(is_in)))
    for members, probability in zip(sets, probabilities, strict=True):
        assert probability == pytest.approx(is_in[members].any(axis=0).mean())
        assert correlations[np.ix_(members, members)].min() >= MIN_PURITY


@given(SEEDS)
def test_a_set_grows_by_the_relative_that_most_often_stands_in(seed):
    is_in, correlations = random_draws(seed)
    sets, _ = grow_sets(is_in, correlations)
    for members in sets:
        is_missed = ~is_in[members].any(axis=0)
        covariances = np.array([np.cov(row, is_missed, ddof=0)[0, 1] for row in is_in])
        covariances[correlations[members].min(axis=0) < MIN_PURITY] = -1
        best = np.flatnonzero(covariances > covariances.max() - 1e-6)
        if covariances.max() > 0.0021:
            assert any(sorted([*members, relative]) in sets for relative in best)


@given(SEEDS, st.sampled_from([0.01, 0.05, 0.1, 0.3]))
def test_the_chosen_sets_are_disjoint_and_false_in_few_enough_of_the_draws(seed, fdr):
    is_in, correlations = random_draws(seed)
    found = list(map(list, named(is_in, correlations, fdr)))
    variables = [variable for members in found for variable in members]
    assert len(set(variables)) == len(variables)
    expected_false = sum(np.mean(~is_in[members].any(axis=0)) for members in found)
    assert expected_false <= fdr * len(found) + 1e-9


def share_of_the_best_power(seed):
    """Return the chosen sets' power over the best possible, or below 0 if they are not allowed."""
    rng = np.random.default_rng(seed)
    sets = [rng.choice(7, rng.integers(1, 4), replace=False).tolist() for _ in range(8)]
    probabilities = 1 - 0.4 * rng.random(8) ** 2

    def power(some):
        variables = [variable for i in some for variable in sets[i]]
        if len(set(variables)) < len(variables) or sum(0.9 - probabilities[i] for i in some) > 1e-9:
            return -1
        return sum(probabilities[i] / len(sets[i]) for i in some)

    best = max(power(some) for k in range(8) for some in combinations(range(8), k))
    chosen = power(choose(sets, probabilities, 0.1))
    return chosen / best if best else chosen + 1


def test_the_choice_always_keeps_its_promise_and_is_nearly_always_near_the_best():
    """The search is greedy, so no share of the best is guaranteed."""
    shares = np.array([share_of_the_best_power(seed) for seed in seeds(400)])
    assert (shares > 0).all()
    assert_rare(shares < 0.75, 0.02)
    assert_mean(shares, at_least=0.98)


def test_the_least_probability_falls_from_three_quarters_to_a_half_as_more_errors_are_allowed():
    least = [least_probability(fdr) for fdr in (0.01, 0.1, 0.16, 0.2, 0.9)]
    assert least == pytest.approx([0.75, 0.75, 0.6, 0.5, 0.5])


def test_near_copies_have_either_sign_and_allow_for_rounding():
    correlations = np.array([0.98, -0.99, 0.979, 1 - 1e-15])
    assert list(are_near_copies(correlations)) == [True, True, False, True]
    assert list(are_near_copies(correlations, threshold=1)) == [False, False, False, True]
