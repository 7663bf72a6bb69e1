"""One round's search for shapes: screen the dictionary, search, and refine the shapes that entered.

A greedy search changes one candidate at a time, and so can stop at a model that is good only
locally. It is therefore restarted from the three places that it is known not to reach: the whole
second-order model, the model without hidden factors, and one step in place of several knots.
"""

import numpy as np

from plsformula.drivers import rivals
from plsformula.drivers.dictionary import N_PROBES, Dictionary
from plsformula.drivers.features import Feature, Knotted, Rival, Smooth
from plsformula.drivers.refinement import best_step, refinements
from plsformula.drivers.search import Model, Search
from plsformula.numerics.types import Floats

#: The most times that the knots of the model's shapes are moved.
_MAX_REFINEMENTS = 4


class ShapeSearch:
    """Offers shapes from a `dictionary` to a `search`. `rng` supplies the probes for screening."""

    def __init__(self, search: Search, dictionary: Dictionary, rng: np.random.Generator) -> None:
        self._search = search
        self._candidates = search.candidates
        self._table = search.candidates.table
        self._dictionary = dictionary
        self._rng = rng

    def improve(self, model: Model) -> Model:
        """Screen the dictionary, search again, and move the knots of the shapes that entered."""
        candidates = self._candidates
        in_model = candidates.table_columns(model.members)
        candidates.offer(self._dictionary.screen(self._screening_vectors(model), in_model))
        second_order = candidates.offer(self._dictionary.second_order_model(in_model))
        lines = np.setdiff1d(candidates.variables[second_order], -1).tolist()
        model = self._search.run_from_both_ends(model.members, lines + second_order)
        model = self._without_factors(model)

        refined: set[Feature] = set()
        for _ in range(_MAX_REFINEMENTS):
            new = [feature for feature in model.features if feature not in refined]
            refined.update(new)
            offers = [other for feature in new for other in refinements(self._table, feature)]
            for feature in new:
                if isinstance(feature, Smooth) and not feature.two_sided:
                    offers.append(rivals.start_up(self._table, feature.time_constant))
            if not offers:
                break
            candidates.offer(offers)
            model = self._search.run(model.members)
        return self._with_steps(model)

    def _without_factors(self, model: Model) -> Model:
        """Search afresh without any hidden factors, and return the better model.

        A factor is a sum of columns, and so can hide the shapes of the few that really act.
        """
        candidates = self._candidates
        factors = [each for each in model.features if isinstance(each, Rival) and each.predicts]
        if not factors:
            return model
        others = Model(self._search, sorted(set(model.members) - set(candidates.offer(factors))))
        in_model = candidates.table_columns(others.members)
        candidates.offer(self._dictionary.screen(self._screening_vectors(others), in_model))
        trials = [self._search.run(members) for members in (model.members, [])]
        return max(trials, key=lambda trial: trial.score)

    def _with_steps(self, model: Model) -> Model:
        """Try one exactly placed step instead of all the knots of each column.

        Two close hinges imitate a step, and no change of one at a time leads away from them.
        """
        candidates = self._candidates
        knotted = [
            feature
            for feature in model.features
            if isinstance(feature, Knotted) and not feature.as_recorded
        ]
        for column in sorted({feature.column for feature in knotted}):
            own = candidates.offer(feature for feature in knotted if feature.column == column)
            others = [member for member in model.members if member not in own]
            residuals = self._candidates.errors.whiten_transposed(
                Model(self._search, others).residuals[None]
            )
            (step,) = candidates.offer([best_step(self._table, column, residuals[0])])
            if step not in others and Model(self._search, [*others, step]).score > model.score:
                model = self._search.run([*others, step])
        return model

    def _screening_vectors(self, model: Model) -> Floats:
        """Return the residuals and the probes, as `Dictionary.screen` takes them."""
        probes = self._rng.standard_normal((N_PROBES, len(model.residuals)))
        for basis in (self._candidates.fixed_basis, model.basis):
            probes -= probes @ basis.T @ basis
        return self._candidates.errors.whiten_transposed(
            np.vstack([model.residuals / model.sigma, probes])
        )
