"""The results and summaries of two checks that refit a model to artificial responses.

`PermutationTest` asks whether the model predicts better than it does for a shuffled response:

    The fit is unlikely to be chance (p = 0.005).

Its statistic is the cross-validated R^2, called Q2, or for classes the share of the log loss that
is saved. If b of m permuted responses reach the real one's, the p-value is (b + 1) / (m + 1).

`Simulation` asks which method best recovers known coefficients, when responses are simulated from
the user's own predictors. The terms that are given a coefficient are said to be *planted*:

    Lasso finds the planted terms best (G = 0.912).

G = sqrt(sensitivity * specificity) is the measure of Chong and Jun (2005, Chemometrics and
Intelligent Laboratory Systems 78). The refitting is done in `plsformula.analysis.resampling` and
`plsformula.analysis.planted`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from plsformula import words
from plsformula.analysis import measures
from plsformula.analysis.planted import Planting
from plsformula.analysis.resampling import permutation_p_value
from plsformula.design.dataset import Dataset
from plsformula.report.parts.wording import wording_of
from plsformula.report.render.summary import Facts, Summary, TextTable

#: The conventional significance level, at which the permutation test's verdict changes.
_SIGNIFICANCE = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest:
    """A test of whether a procedure predicts better than it does when the response is shuffled.

    Attributes
    ----------
    pvalue : float
        The overall p-value. For several methods its statistic is the highest Q2 among them, which
        allows for having tried them all.
    pvalues : Series
        Each method's own p-value.
    statistic : Series
        Each method's cross-validated Q2 on the real response or, for classes, the share of the log
        loss that it saves.
    null : DataFrame
        The null distribution: that statistic by method (columns) and permutation (rows).
    """

    pvalue: float
    pvalues: pd.Series
    statistic: pd.Series
    null: pd.DataFrame
    #: Each method's title for printing, by its name.
    _titles: Mapping[str, str]
    #: The notes for the summary that depend on the dataset.
    _notes: Sequence[str]
    #: What the summary calls the statistic.
    _statistic_title: str

    @classmethod
    def of(cls, q2: pd.DataFrame, titles: Mapping[str, str], dataset: Dataset) -> "PermutationTest":
        """Compute the p-values from the Q2 of the real response and of the permuted ones.

        Parameters
        ----------
        q2 : DataFrame
            A column for each method. The first row is for the real response, and each further row
            for one permutation.
        titles : mapping of str to str
            Each method's title for printing, by its name.
        dataset : Dataset
        """
        title = wording_of(dataset.response).loss_saved
        notes = []
        if dataset.covariates:
            notes.append("The covariates keep their link to the response.")

        highest_q2 = q2.to_numpy().max(axis=1)
        return cls(
            pvalue=permutation_p_value(highest_q2),
            pvalues=q2.apply(permutation_p_value, raw=True),
            statistic=q2.iloc[0].rename(title.lower().replace(" ", "_")),
            null=q2.iloc[1:],
            _titles=titles,
            _notes=notes,
            _statistic_title=title,
        )

    def __repr__(self) -> str:
        return f"<PermutationTest: pvalue={self.pvalue:.3g}, {len(self.null)} permutations>"

    def summary(self) -> Summary:
        """Return the verdict, and each method's Q2, critical value and p-value."""
        verdict = "is unlikely to be" if self.pvalue <= _SIGNIFICANCE else "could well be"
        finding = f"The fit {verdict} chance (p = {self.pvalue:.3g})."

        frame = pd.DataFrame(
            {
                self._statistic_title: self.statistic,
                "95% of permuted ones below": self.null.quantile(0.95),
                "p": self.pvalues,
            }
        )
        table = TextTable(frame.map("{:.3f}".format).rename(index=self._titles))

        n_permutations = len(self.null)
        smallest_p_value = 1 / (n_permutations + 1)
        note = (
            f"Selection and tuning were redone on {n_permutations} permuted responses, so p "
            f"cannot be below {smallest_p_value:.3g}."
        )
        return Summary("Permutation Test", [finding], [table], [note, *self._notes])


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """How well each method recovered the true terms of responses simulated from real predictors.

    Attributes
    ----------
    performance : DataFrame
        A row for each method, with the mean G as `g` and its standard error as `se`, and the mean
        `sensitivity`, `specificity` and number of terms selected, `n_selected`.
    g_by_cutoff : Series
        The mean G of selection by PLS's variable importance in projection (VIP), at each cutoff.
    replications : int
        The number of simulated responses.
    """

    performance: pd.DataFrame
    g_by_cutoff: pd.Series
    replications: int
    #: How the responses were simulated: the true coefficients and the noise.
    _planting: Planting
    #: Each method's title for printing, by its name.
    _titles: Mapping[str, str]

    @property
    def best_cutoff(self) -> float:
        """The VIP cutoff with the highest mean G."""
        return measures.best_cutoff(self.g_by_cutoff.to_numpy())

    @property
    def k(self) -> float:
        """The noise's standard deviation over the signal's."""
        return self._planting.k

    def __repr__(self) -> str:
        return f"<Simulation of {self.replications} replications>"

    def summary(self) -> Summary:
        """Return the best method, the best VIP cutoff, and each method's performance."""
        g_by_method = self.performance["g"]
        best_method = self._titles[g_by_method.idxmax()]
        g_at_usual_cutoff = self.g_by_cutoff[1.0]
        findings = [
            f"{best_method} finds the planted terms best (G = {g_by_method.max():.3f}).",
            f"The best VIP cutoff is {self.best_cutoff:.2f}, with G = {self.g_by_cutoff.max():.3f} "
            f"against {g_at_usual_cutoff:.3f} at the usual 1.",
        ]
        tables = [self._settings(), self._performance_table()]
        note = (
            "G is the geometric mean of sensitivity and specificity; 1 is perfect. The ranking "
            "depends on what is planted, so try the other location and signs too."
        )
        return Summary("Simulation on These Predictors", findings, tables, [note])

    def _settings(self) -> Facts:
        """Return the block at the top of the summary, which says what was simulated."""
        planting = self._planting
        if planting.coef is None:
            true_terms = f"{planting.n_relevant} {planting.location}, {planting.signs} signs"
        else:
            true_terms = "as given"
        true_r2 = 1 / (1 + self.k**2)  # The noise's variance is k^2 times the signal's.
        return Facts(
            left=[("Replications", str(self.replications)), ("Planted", true_terms)],
            right=[("Noise / signal", words.number(self.k, 3)), ("True R2", f"{true_r2:.3f}")],
        )

    def _performance_table(self) -> TextTable:
        """Format `performance` for printing."""
        cells = self.performance.map("{:.3f}".format)
        cells["n_selected"] = self.performance["n_selected"].map("{:.1f}".format)
        cells.columns = ["G", "Std. error", "Sensitivity", "Specificity", "Selected"]
        return TextTable(cells.rename(index=self._titles))
