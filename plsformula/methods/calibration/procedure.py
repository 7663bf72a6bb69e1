"""The options of a calibration, and the way to fit it.

Each numeric response has its own search and weights. Classes are one response: their indicators are
fitted together by least squares, and the scores are turned into probabilities as in PLS-DA.

The tuning curve has a point for each *stage* of the search: plain PLS, and then the weighted mean
that may also use the other recipes, the regions, and the curvature. It chooses nothing, since the
weights do that, but it shows what each stage gains.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plsformula.errors import check_choice, check_count
from plsformula.methods.base import Fit
from plsformula.methods.calibration import assembly, stacking
from plsformula.methods.calibration.assembly import Member
from plsformula.methods.calibration.candidates import Candidate, smoothed_along
from plsformula.methods.calibration.recipes import Spectra
from plsformula.methods.calibration.search import Search
from plsformula.methods.sample import Sample
from plsformula.methods.tuning import LikelihoodCurve, TuningCurve
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.link import IDENTITY, Link
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal

#: What the candidates of each stage may use beyond those of the one before.
STAGES = ("plain PLS", "preprocessing", "regions", "curvature")
#: The weights are cross-validated in at most this many folds, however many the candidates had.
_MAX_WEIGHT_FOLDS = 10


@dataclass(frozen=True, eq=False)
class CalibrationFit(Fit):
    """A calibration. The other attributes are those of `Fit`.

    Attributes
    ----------
    members : sequence of Member
        The models that it averages: for one response after another, the heaviest first.
    n_candidates : int
        The number of models that were tried.
    shares : (p,) array
        Each column's share of the members' squared standardised coefficients, smoothed along the
        spectrum. They add up to 1, unless the model is the mean.
    """

    members: Sequence[Member]
    n_candidates: int
    shares: Floats

    def shortlist(self, terms: Terms) -> Bools:
        """Return the terms with more than an average share, since the model itself drops none."""
        return terms.touched(np.flatnonzero(self.shares > self.shares.mean()))


@dataclass(frozen=True)
class CalibrationProcedure:
    """The options of a calibration. See also `plsformula.Calibration.fit`.

    Attributes
    ----------
    channels : tuple of int
        The candidate columns that are a spectrum, in its order. The others are not preprocessed.
    regions, curvature : bool
        Whether candidates may use parts of the spectrum, and the products of their scores.
    combine : bool
        Whether to average the candidates. Otherwise the best one is taken alone.
    max_ncomp : int
        The most components in a candidate.
    """

    channels: tuple[int, ...] = ()
    regions: bool = True
    curvature: bool = True
    combine: bool = True
    max_ncomp: int = 25

    def __post_init__(self) -> None:
        for option in ("regions", "curvature", "combine"):
            check_choice(option, getattr(self, option), (True, False))
        check_count("max_ncomp", self.max_ncomp, 1)

    @property
    def tunes(self) -> bool:
        """Whether it needs folds, which it always does."""
        return True

    def fit(self, sample: Sample) -> CalibrationFit:
        """Cross-validate the candidates, weigh them, and refit those with a weight."""
        data = sample.matrices
        channels = np.array(self.channels, dtype=np.int64)
        max_ncomp = min(self.max_ncomp, len(data.x), sample.splits.smallest_training_size - 1)
        search = Search(max_ncomp, self.regions, self.curvature)
        weigh = stacking.stacking_weights if self.combine else stacking.best_candidate

        members = []
        residuals_by_stage = []
        n_candidates = 0
        q = len(data.y)
        variables = [slice(q)] if data.family.has_classes else [slice(c, c + 1) for c in range(q)]
        for responses in variables:
            spectra = Spectra.of(sample, channels, responses)
            candidates = search.candidates(spectra)
            weights = weigh(np.array([candidate.residuals for candidate in candidates]))
            members += assembly.refit(spectra, candidates, weights, responses)
            residuals_by_stage.append(_residuals_by_stage(sample, candidates, weigh))
            n_candidates += len(candidates)

        null_model = sample.whole().linear(channels[:0], np.zeros((q, 0)))
        linear = assembly.add_up(members, null_model, channels)
        curve = _curve(sample, np.concatenate(residuals_by_stage, axis=1))
        return CalibrationFit(
            linear=linear,
            support=data.terms.touched(_columns_read(linear)),
            curve=curve,
            chosen=len(STAGES) - 1,
            link=_link(sample, curve, linear),
            members=members,
            n_candidates=n_candidates,
            shares=_shares(members, channels),
        )


def _stage_of(candidate: Candidate) -> int:
    """Return the position among the `STAGES` of the first that has a candidate."""
    variant = candidate.variant
    if candidate.is_curved:
        return STAGES.index("curvature")
    if variant.has_regions:
        return STAGES.index("regions")
    if variant.recipe or not variant.autoscaled:
        return STAGES.index("preprocessing")
    return STAGES.index("plain PLS")


def _residuals_by_stage(
    sample: Sample, candidates: Sequence[Candidate], weigh: stacking.Weigher
) -> Floats:
    """Return the held-out residuals (stages, q, tested rows) of the weighted mean at each stage."""
    tests = sample.splits.tests
    fold_of_row = np.arange(len(tests)).repeat([len(test) for test in tests]) % _MAX_WEIGHT_FOLDS
    residuals = np.array([candidate.residuals for candidate in candidates])
    stages = np.array([_stage_of(candidate) for candidate in candidates])
    return np.array(
        [
            stacking.held_out_residuals(weigh, residuals[stages <= stage], fold_of_row)
            for stage in range(len(STAGES))
        ]
    )


def _curve(sample: Sample, residuals: Floats) -> TuningCurve:
    """Return the tuning curve that has the held-out `residuals` (stages, q, tested rows)."""
    y = sample.matrices.y
    y_mean = y[:, sample.rows].mean(axis=1, keepdims=True)
    tests = sample.splits.tests
    by_fold = np.split(residuals, np.cumsum([len(test) for test in tests])[:-1], axis=2)
    scores = []
    for k, (test, errors) in enumerate(zip(tests, by_fold, strict=True)):
        # This is the layout of `RowwiseFold.score`: two sums, and then some rows' centred scores.
        sums = np.array([errors.sum(axis=2), (errors**2).sum(axis=2)])
        centred_scores = (y[:, test] - y_mean - errors)[:, :, sample.calibration_rows[k].positions]
        scores.append(np.concatenate([sums, centred_scores.transpose(2, 0, 1)]))
    return TuningCurve.pool(sample, "stage", np.arange(len(STAGES)), scores, standardise=True)


def _link(sample: Sample, curve: TuningCurve, linear: LinearModel) -> Link:
    """Return what turns the scores into predictions: for classes, the last stage's calibration."""
    if not isinstance(curve, LikelihoodCurve):
        return IDENTITY
    link = sample.link()
    intercepts = curve.calibration[-1, 0]
    slopes = curve.calibration[-1, 1:].T
    log_odds = linear.rescaled(slopes, y_mean=intercepts)
    if not len(_columns_read(log_odds)) and linear.adjustment is None:
        # A model that ignores every column should give exactly the classes' shares.
        log_odds = replace(log_odds, y_mean=link.family.link(linear.y_mean))
    return replace(link, calibrated=replace(log_odds, y_sd=np.ones(len(slopes))))


def _columns_read(linear: LinearModel) -> Ints:
    """Return the candidate columns that a model's predictions depend on."""
    columns = np.flatnonzero(linear.coef.any(axis=0))
    if linear.expansion is None or not linear.expansion.coef.any():
        return columns
    return np.union1d(columns, linear.expansion.inputs)


def _shares(members: Sequence[Member], channels: Ints) -> Floats:
    """Return each column's share (p,) of the squared standardised coefficients."""
    weighted_shares = []
    for member in members:
        squares = (member.linear.std_coef**2).sum(axis=0)
        weighted_shares.append(member.weight * squares * reciprocal(squares.sum()))
    shares = smoothed_along(channels, np.sum(weighted_shares, axis=0))
    return np.asarray(shares * reciprocal(shares.sum()))
