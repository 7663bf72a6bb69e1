"""The choice of the candidates that a calibration tries.

Every recipe is tried on the whole spectrum, with and without autoscaling. Only the best few are
then tried on regions and with curvature. That saves time, and leaves chance fewer ways to win.
"""

from dataclasses import dataclass, replace
from functools import partial

from plsformula.methods.calibration.candidates import Candidate, Variant, cross_validate
from plsformula.methods.calibration.curvature import cross_validate_curved
from plsformula.methods.calibration.recipes import Recipe, Spectra, recipes_for
from plsformula.parallel import in_threads, threads_for

#: The number of recipes that are tried on regions and with curvature.
_N_REFINED = 4
#: The most times that the columns are reweighted. It stops sooner if the error does not fall.
_MAX_REWEIGHTINGS = 5


@dataclass(frozen=True)
class Search:
    """What a calibration may try. The attributes are the options of `CalibrationProcedure`."""

    max_ncomp: int
    regions: bool
    curvature: bool

    def candidates(self, spectra: Spectra) -> list[Candidate]:
        """Cross-validate the candidates. The first is plain PLS on the autoscaled columns."""
        max_threads = threads_for(spectra.sample.matrices.x.size)
        recipes = recipes_for(len(spectra.channels))
        by_recipe = list(in_threads(partial(self._screen, spectra), recipes, max_threads))

        best_of_recipes = [min(each, key=_rmse) for each in by_recipe if each]
        finalists = sorted(best_of_recipes, key=_rmse)[:_N_REFINED]
        refined = list(in_threads(partial(self._refine, spectra), finalists, max_threads))
        return [candidate for each in by_recipe + refined for candidate in each]

    def _screen(self, raw: Spectra, recipe: Recipe) -> list[Candidate]:
        """Try a recipe on the whole spectrum, unless it has no result for some row."""
        spectra = raw.preprocessed(recipe)
        if spectra is None:
            return []
        # Columns that are no spectrum have different units, and must be scaled.
        scalings = (True, False) if len(spectra.channels) else (True,)
        return [
            cross_validate(spectra, Variant(recipe, autoscaled), self.max_ncomp)
            for autoscaled in scalings
        ]

    def _refine(self, raw: Spectra, whole: Candidate) -> list[Candidate]:
        """Try a candidate of the whole spectrum on regions of it, and with curvature."""
        if whole.ncomp == 0:
            return []  # It predicts nothing, so whatever a refinement found would be chance.
        spectra = raw.preprocessed(whole.variant.recipe)
        assert spectra is not None
        refined = []
        if self.regions:
            refined += self._on_halves(spectra, whole)
            refined += self._reweighted(spectra, whole)
        if self.curvature:
            straight = min([whole, *refined], key=_rmse)
            curved = cross_validate_curved(spectra, straight)
            if curved.rmse < straight.rmse:  # Otherwise it is a longer form of the same model.
                refined.append(curved)
        return refined

    def _on_halves(self, spectra: Spectra, whole: Candidate) -> list[Candidate]:
        """Try the first, the middle and the last half of the spectrum."""
        n = len(spectra.channels)
        halves = [range(n * k // 4, n * (k + 2) // 4) for k in range(3)]
        variants = [replace(whole.variant, window=half) for half in halves if half]
        return [cross_validate(spectra, variant, self.max_ncomp) for variant in variants]

    def _reweighted(self, spectra: Spectra, whole: Candidate) -> list[Candidate]:
        """Reweight the columns again and again, for as long as that lowers the error."""
        chain = [whole]
        for _ in range(_MAX_REWEIGHTINGS):
            chain.append(cross_validate(spectra, chain[-1].reweighted(), self.max_ncomp))
            if chain[-1].rmse >= chain[-2].rmse:
                break
        return chain[1:]


def _rmse(candidate: Candidate) -> float:
    return candidate.rmse
