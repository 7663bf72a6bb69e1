"""Variable selection from PLS: rate the terms, keep the important ones, and refit PLS on those.

The *base* model is PLS on all the terms. It gives each term an importance, by one of four methods:

- "vip" keeps the terms whose variable importance in projection reaches a cutoff.
- "beta" keeps a number of terms, those with the largest standardised coefficients.
- "wold" drops a term only if its VIP is below the cutoff and its coefficient is also small. What
  counts as small is our own choice: below the cutoff times the root mean square of all the terms'
  standardised coefficients, which is the yardstick that the VIP has.
- "sr" keeps the terms whose selectivity ratio reaches a cutoff.

The first two are PLS-VIP and PLS-BETA, and the third is Wold's rule, as described by Chong and Jun
(2005, Chemometrics and Intelligent Laboratory Systems 78, 103-112). `methods.pls` defines the VIP
and the selectivity ratio.

The cutoff or the number of terms is called the *threshold* here. Unless it is given, it is tuned
together with the refit's number of components. Each fold rates the terms again from its own
training rows: selecting once, on all the rows, would make even pure noise cross-validate well.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from plsformula.errors import OptionError, check_choice, check_count, check_number
from plsformula.methods.pls import (
    DEFAULT_VIP_CUTOFF,
    PLSFit,
    PLSProcedure,
    loadings,
    needs_cross_validation,
    reaches_cutoff,
    selectivity_ratio_and_smc,
    term_vip,
)
from plsformula.methods.sample import Sample
from plsformula.methods.tuning import TuningCurve
from plsformula.numerics.arrays.scaling import Fold, ScaledData
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.link import IDENTITY
from plsformula.numerics.solvers.pls import PLSPath
from plsformula.numerics.types import Bools, Floats, Ints

#: The methods of selection.
SELECTIONS = ("vip", "beta", "wold", "sr")

# The thresholds that cross-validation tries, the strictest first, as that gives the simplest model.
#: For "vip" and "wold": 2.0, 1.9, ..., 0.5.
_VIP_CUTOFFS = np.arange(20, 4, -1) / 10
#: For "sr": five values a decade from 100 to 0.001, and then 0, which keeps every term.
_SELECTIVITY_CUTOFFS = np.append(np.geomspace(100, 0.001, 26), 0)
#: For "beta": every number of terms up to this one.
_MAX_CONSECUTIVE_COUNT = 20
#: From there, this many geometric steps lead up to all the terms.
_N_GEOMETRIC_COUNTS = 12

#: Relative sizes of coefficients that agree to this many decimals tie, and the earlier term wins.
_TIE_DECIMALS = 11


class Tuning(NamedTuple):
    """The tuning values of a selection, whether they were chosen or given.

    Attributes
    ----------
    threshold : float
        The cutoff, or the number of terms or of intervals.
    ncomp : int
        The number of components for the refit.
    curve : TuningCurve or None
        The cross-validated errors, if there are any.
    chosen : int
        The position of these values on that curve.
    """

    threshold: float
    ncomp: int
    curve: TuningCurve | None
    chosen: int


@dataclass(frozen=True, eq=False)
class SelectionFit(PLSFit):
    """PLS refitted on the selected terms. Its `vip` is that of the base model.

    Attributes
    ----------
    base : PLSFit
        PLS on all the terms.
    threshold : float
        The threshold: the cutoff, or the number of terms or of intervals.
    rating_ncomp : int
        The number of components in the model that rated the terms.
    requested_ncomp : int
        The number of components requested for the refit. The selected terms may allow fewer.
    """

    base: PLSFit
    threshold: float
    rating_ncomp: int
    requested_ncomp: int

    @classmethod
    def from_refit(
        cls,
        train: ScaledData,
        path: PLSPath,
        *,
        support: Bools,
        base: PLSFit,
        rating_ncomp: int,
        tuning: Tuning,
    ) -> "SelectionFit":
        """Assemble the fit from `path`, which is PLS on the terms in `support`."""
        coef = path.coef()
        link = IDENTITY
        if tuning.curve is not None:
            link = tuning.curve.link(tuning.chosen, train, path.columns, coef)
        return cls(
            linear=train.linear(path.columns, coef),
            support=support,
            curve=tuning.curve,
            chosen=tuning.chosen,
            link=link,
            path=path,
            loadings=loadings(train, path),
            vip=base.vip,
            rmse_adj=None,
            base=base,
            threshold=tuning.threshold,
            rating_ncomp=rating_ncomp,
            requested_ncomp=tuning.ncomp,
        )

    def shortlist(self, terms: Terms) -> Bools:
        """Return the selected terms, whatever their VIP."""
        return self.support


@dataclass(frozen=True)
class PLSSelection:
    """The options of a selection from PLS. See also `plsformula.PLSResults.select`.

    Attributes
    ----------
    pls : PLSProcedure
        The options of both the base model and the refit.
    method : {"vip", "beta", "wold", "sr"}
    cutoff : float, "cv" or None
        The threshold of every method but "beta". "cv" tunes it. None means "cv" for "sr", and 1
        for the others.
    n_select : int or None
        The number of terms that "beta" keeps. None tunes it.
    """

    pls: PLSProcedure = PLSProcedure()
    method: str = "vip"
    cutoff: float | str | None = None
    n_select: int | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, SELECTIONS)
        check_count("n_select", self.n_select, 0, optional=True)
        if self.cutoff != "cv":
            check_number("cutoff", self.cutoff, 0, optional=True)
        other_option = "cutoff" if self.method == "beta" else "n_select"
        if getattr(self, other_option) is not None:
            raise OptionError(
                f"{other_option} does not apply to {self.method!r}. Use {self._threshold_name}."
            )

    @property
    def fixed_threshold(self) -> float | None:
        """The cutoff or the number of terms, or None if it is to be tuned."""
        if self.method == "beta":
            return self.n_select
        if self.cutoff == "cv":
            return None
        if self.cutoff is None:
            return None if self.method == "sr" else DEFAULT_VIP_CUTOFF
        return float(self.cutoff)

    @property
    def tunes(self) -> bool:
        """Whether the number of components or the threshold is left for cross-validation."""
        return self.pls.tunes or self.fixed_threshold is None

    @property
    def _threshold_name(self) -> str:
        """The name of the option that holds this method's threshold."""
        return "n_select" if self.method == "beta" else "cutoff"

    def fit(self, sample: Sample) -> SelectionFit:
        """Fit PLS on all the terms, select some, and refit PLS on those."""
        terms = sample.matrices.terms
        if self.n_select is not None and self.n_select > len(terms):
            raise OptionError(
                f"n_select={self.n_select} is more than the {len(terms)} candidate terms. Lower it."
            )
        base = self.pls.fit(sample)
        rating_ncomp = self._rating_ncomp(sample, base)
        tuning = self._tuning(sample, rating_ncomp)
        if rating_ncomp == 0 and self.method == "beta":
            # Without a component no term can be kept, so the number that is reported must be 0.
            tuning = tuning._replace(threshold=0.0)

        train = sample.whole()
        rating_path = base.path if base.path.ncomp > 0 else self.pls.path(train, rating_ncomp)
        support = self._select(self._importance(train, terms, rating_path), tuning.threshold)
        path = self.pls.path_on_terms(train, terms, support, tuning.ncomp)
        fit = SelectionFit.from_refit(
            train, path, support=support, base=base, rating_ncomp=rating_ncomp, tuning=tuning
        )
        if sample.splitter is None:
            # Folds that were made only to calibrate probabilities are not reported.
            return replace(fit, curve=None)
        return fit

    def refit(self, train: ScaledData, terms: Terms, fit: SelectionFit) -> PLSPath:
        """Select and refit on other rows, at the tuning values of `fit`."""
        support = self._select_as(fit, train, terms)
        return self.pls.path_on_terms(train, terms, support, fit.requested_ncomp)

    def reselect(self, sample: Sample, fit: SelectionFit) -> Bools:
        """Select on other rows, at the tuning values of `fit`."""
        return self._select_as(fit, sample.whole(), sample.matrices.terms)

    def _select_as(self, fit: SelectionFit, train: ScaledData, terms: Terms) -> Bools:
        importance = self._importance(train, terms, self.pls.path(train, fit.rating_ncomp))
        return self._select(importance, fit.threshold)

    def _rating_ncomp(self, sample: Sample, base: PLSFit) -> int:
        """Return the number of components with which to rate the terms: as a rule, the base's.

        If the base model has none, nothing is selected. We make one exception, because many
        irrelevant columns can hide a few strong ones from PLS. If "beta" is left to tune
        everything, it rates by one component, provided that its best model then beats the mean by
        a standard error.
        """
        if base.path.ncomp > 0:
            return base.path.ncomp
        if self.method != "beta" or self.fixed_threshold is not None or not self.pls.tunes:
            return 0
        trial = self._cross_validate(sample, rating_ncomp=1)
        assert trial.curve is not None
        assert base.curve is not None
        upper_loss = trial.curve.loss[trial.chosen] + trial.curve.loss_se[trial.chosen]
        null_loss = base.curve.loss[0]
        return 1 if upper_loss < null_loss else 0

    def _tuning(self, sample: Sample, rating_ncomp: int) -> Tuning:
        """Return the threshold and the refit's components, cross-validating only if necessary."""
        if self.tunes:
            return self._cross_validate(sample, rating_ncomp)
        if needs_cross_validation(sample):
            return self._cross_validate(sample.with_folds, rating_ncomp)
        assert self.fixed_threshold is not None
        ncomp = self.pls.ncomp_limit(sample)
        return Tuning(threshold=float(self.fixed_threshold), ncomp=ncomp, curve=None, chosen=0)

    def _candidate_thresholds(self, n_terms: int) -> Floats | Ints:
        """Return the thresholds to try, the strictest first."""
        if self.fixed_threshold is not None:
            return np.array([self.fixed_threshold])
        if self.method == "sr":
            return _SELECTIVITY_CUTOFFS
        if self.method != "beta":
            return _VIP_CUTOFFS
        last_consecutive = min(n_terms, _MAX_CONSECUTIVE_COUNT)
        consecutive = np.arange(1, last_consecutive + 1)
        geometric = np.geomspace(last_consecutive, n_terms, _N_GEOMETRIC_COUNTS + 1)
        return np.union1d(consecutive, geometric.round().astype(np.int64))

    def _cross_validate(self, sample: Sample, rating_ncomp: int) -> Tuning:
        """Choose the threshold and the refit's number of components together.

        With a fixed threshold, the curve runs over the numbers of components. Otherwise it runs
        over the thresholds, each with the number of components that gives it the lowest loss.
        """
        thresholds = self._candidate_thresholds(len(sample.matrices.terms))
        limit = self.pls.ncomp_limit(sample)
        grid = self._grid_errors(sample, rating_ncomp, thresholds, limit)
        # The model with threshold i and a components is at position offsets[i] + a of the grid.
        offsets = np.arange(len(thresholds)) * (limit + 1)

        if self.pls.tunes:
            # If any terms can be selected, they get at least one component.
            allowed_ncomps = np.arange(limit + 1)[min(rating_ncomp, 1) :]
        else:
            allowed_ncomps = np.array([limit])

        def choose_ncomp(offset: int, rule: str) -> int:
            by_ncomp = grid.take(offset + allowed_ncomps, "ncomp", allowed_ncomps)
            return int(allowed_ncomps[by_ncomp.choose(rule)])

        if self.fixed_threshold is not None:
            ncomp = choose_ncomp(0, self.pls.rule)
            return Tuning(threshold=float(thresholds[0]), ncomp=ncomp, curve=grid, chosen=ncomp)

        best_ncomps = np.array([choose_ncomp(offset, "min") for offset in offsets.tolist()])
        curve = grid.take(offsets + best_ncomps, self._threshold_name, thresholds)
        chosen = curve.choose(self.pls.rule)
        return Tuning(
            threshold=float(thresholds[chosen]),
            ncomp=int(best_ncomps[chosen]),
            curve=curve,
            chosen=chosen,
        )

    def _grid_errors(
        self, sample: Sample, rating_ncomp: int, thresholds: Floats | Ints, limit: int
    ) -> TuningCurve:
        """Cross-validate each threshold in turn with 0 to `limit` components, as one long curve."""
        terms = sample.matrices.terms

        def evaluate(fold: Fold) -> Floats:
            rating_path = self.pls.path(fold.train, rating_ncomp)
            importance = self._importance(fold.train, terms, rating_path)
            scores = []
            for threshold in thresholds:
                support = self._select(importance, threshold)
                path = self.pls.path_on_terms(fold.train, terms, support, limit)
                scores.append(fold.score(path.columns, path.coefs_by_ncomp(limit)))
            return np.concatenate(scores, axis=1)

        ncomps = np.tile(np.arange(limit + 1), len(thresholds))
        fold_scores = sample.map_folds(evaluate)
        return TuningCurve.pool(sample, "ncomp", ncomps, fold_scores, self.pls.autoscales)

    def _select(self, importance: Floats, threshold: float) -> Bools:
        """Return the mask of the terms whose `importance` passes the threshold."""
        if self.method == "beta":
            return reaches_cutoff(importance, -threshold)  # The importance is minus the rank.
        return reaches_cutoff(importance, threshold)

    def _importance(self, train: ScaledData, terms: Terms, path: PLSPath) -> Floats:
        """Rate each term in the model `path`, on a scale where higher is more important.

        A term that must not be selected gets -inf. That is any constant term, and every term if the
        model has no component.
        """
        if path.ncomp == 0:
            return np.full(len(terms), -np.inf)
        term_varies = terms.sum(train.varies) > 0
        if self.method == "sr":
            importance = _largest_selectivity_ratio(train, terms, path)
        elif self.method == "beta":
            importance = -self._coefficient_ranks(train, terms, path, term_varies)
        else:
            importance = term_vip(self.pls.vip(train, path), terms, train.varies)
            if self.method == "wold":
                # A term stays if either measure reaches the cutoff, and so if the larger does.
                relative_sizes = self._relative_coefficient_sizes(train, terms, path, term_varies)
                importance = np.maximum(importance, relative_sizes)
        return np.where(term_varies, importance, -np.inf)

    def _coefficient_ranks(
        self, train: ScaledData, terms: Terms, path: PLSPath, term_varies: Bools
    ) -> Floats:
        """Rank the terms by the size of their coefficients, from 1. A cluster shares one rank."""
        sizes = self._coefficient_sizes(train, terms, path)
        first_terms, variable_of_term = self._distinct_variables(train, terms)
        # A size of -1 puts the constant terms last.
        relative_sizes = np.where(term_varies, (sizes / sizes.max()).round(_TIE_DECIMALS), -1.0)
        largest_first = np.argsort(-relative_sizes[first_terms], kind="stable")
        variable_ranks = 1.0 + np.argsort(largest_first)
        return np.asarray(variable_ranks[variable_of_term])

    def _relative_coefficient_sizes(
        self, train: ScaledData, terms: Terms, path: PLSPath, term_varies: Bools
    ) -> Floats:
        """Divide the terms' coefficient sizes by their root mean square. A cluster counts once."""
        sizes = self._coefficient_sizes(train, terms, path)
        first_terms, _ = self._distinct_variables(train, terms)
        counted_terms = first_terms[term_varies[first_terms]]
        return np.asarray(sizes / np.sqrt(np.mean(sizes[counted_terms] ** 2)))

    def _coefficient_sizes(self, train: ScaledData, terms: Terms, path: PLSPath) -> Floats:
        """Return each term's root sum of squared standardised coefficients, over all responses.

        Under `balance`, each column has the sum of its cluster's coefficients, with signs aligned.
        """
        clusters = self.pls.clusters(train)
        std_coef = train.linear(path.columns, path.coef()).residualised().std_coef
        pooled_squares = [clusters.pool(coef * clusters.signs) ** 2 for coef in std_coef]
        return np.sqrt(terms.sum(np.sum(pooled_squares, axis=0)))

    def _distinct_variables(self, train: ScaledData, terms: Terms) -> tuple[Ints, Ints]:
        """Group the terms that count as one variable: those of one column in the same cluster.

        Returns
        -------
        first_terms : (variables,) int array
            The first term of each variable.
        variable_of_term : (terms,) int array
            The variable that each term belongs to.
        """
        last_columns = terms.sizes.cumsum() - 1
        cluster_codes = self.pls.clusters(train).labels[last_columns]
        # Clusters have codes below p, so these are free for the terms of several columns.
        separate_codes = len(train.x) + np.arange(len(terms))
        codes = np.where(terms.sizes == 1, cluster_codes, separate_codes)
        _, first_terms, variable_of_term = np.unique(codes, return_index=True, return_inverse=True)
        return first_terms, variable_of_term


def _largest_selectivity_ratio(train: ScaledData, terms: Terms, path: PLSPath) -> Floats:
    """Return each term's largest selectivity ratio, over its columns and the responses."""
    selectivity_ratio, _ = selectivity_ratio_and_smc(train, path)
    by_term = np.zeros(len(terms))
    np.maximum.at(by_term, terms.term_of_column[path.columns], selectivity_ratio.max(axis=0))
    return by_term
