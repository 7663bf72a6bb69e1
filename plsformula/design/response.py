"""The kinds of response. Other code asks a response what to do, and never which kind it is."""

import ast
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from plsformula import words
from plsformula.core.arrays import Floats, Ints
from plsformula.core.scaling import Linear
from plsformula.design.design import Design
from plsformula.design.expression import Transform
from plsformula.errors import OptionError, suggest
from plsformula.methods.sample import Sample

_CALL = re.compile(r"(?:np\.)?(\w+)\(_column0_\)")
_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log": np.exp,
    "log1p": np.expm1,
    "log2": np.exp2,
    "log10": lambda values: 10**values,
    "sqrt": lambda values: np.maximum(values, 0) ** 2,
}


@dataclass(frozen=True)
class Share:
    """A held-out figure beside RMSE and Q2. `by_row` scores decisions against the truth."""

    name: str
    title: str
    chance: float
    by_row: Callable[[Floats, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Response:
    """One numeric response. A model predicts *scores* (q, n), on which *decisions* are made.

    `design` computes it from a table. `levels` are the values that the codes 0, 1... stand for, if
    the response is coded.
    """

    design: Design
    names: list[Hashable]
    levels: Sequence[Any] = ()

    kind: ClassVar[str] = "one numeric response"
    #: Whether figures are pooled over columns, so that a predictor has no one sign or intercept.
    pooled: ClassVar[bool] = False
    shares: ClassVar[tuple[Share, ...]] = ()
    pls_title: ClassVar[str] = "PLS Regression"

    def strata(self, y: Floats) -> Ints | None:
        """Return codes that folds should spread evenly."""
        return None

    def boundary(self, linear: Linear, train: Sample) -> float:
        """Learn from the training rows what `decide` needs."""
        return 0.0

    def decide(self, scores: Floats, boundary: float) -> Floats:
        """Turn scores into coded predictions."""
        return scores

    def advantage(
        self, y: Floats, decided: Floats, guesses: Sequence[Floats], weights: Floats
    ) -> tuple[float, Floats]:
        """Return the gain over the best guess, and each row's part of that gain's error."""
        squares = squared_errors(y, decided, weights)
        baseline = min((squared_errors(y, guess, weights) for guess in guesses), key=np.sum)
        ratio = squares.mean() / baseline.mean()
        return 1 - ratio, (squares - ratio * baseline) / baseline.mean()

    def losses(self, y: Floats, decided: Floats) -> Floats:
        """Return what each decision costs. The mean cost is what a model promises."""
        return (y - decided) ** 2

    def loss_in_words(self, loss: float) -> str:
        """Write a mean cost as the figure that a reader knows."""
        return f"an RMSE of {words.number(np.sqrt(loss), 3)}"

    def test_figures(
        self, y: Floats, scores: Floats, decided: Floats, widths: Floats
    ) -> dict[str, float]:
        """Judge one response's predictions of test rows, whose intervals have these half-widths."""
        n, errors = len(y), scores - y
        sep, sd = (errors.std(ddof=1), y.std(ddof=1)) if n > 1 else (np.nan, np.nan)
        centred = scores - scores.mean()
        return {
            "n": n,
            "rmse": np.sqrt(np.mean(errors**2)),
            "bias": errors.mean(),
            "sep": sep,
            "slope": centred @ (y - y.mean()) / (centred @ centred) if np.ptp(scores) else np.nan,
            "q2": 1 - np.mean(errors**2) / y.var() if np.ptp(y) else np.nan,
            "rpd": sd / sep if sep else np.inf,
            "coverage": np.mean(np.abs(errors) <= widths),
        }

    def shortcomings(self, figures: Mapping[str, float]) -> list[str]:
        """Say what a test's figures show to be wrong, whatever was promised."""
        n, bias, said = figures["n"], figures["bias"], []
        if figures["q2"] <= 0:
            said.append("is predicted no better than by the test rows' own mean")
        if abs(bias) > figures["sep"] * max(0.5, 3 / np.sqrt(n)):
            way = "high" if bias > 0 else "low"
            said.append(f"is predicted {words.number(abs(bias), 3)} too {way} on average")
        if figures["coverage"] < min(0.85, 0.95 - 3 * np.sqrt(0.95 * 0.05 / n)):
            said.append(f"is inside only {figures['coverage']:.0%} of its 95% intervals")
        return said

    def untransformed(self, c: int) -> tuple[str, Callable[[Floats], Floats]] | None:
        """Return the column of which response `c` is a logarithm or a root, and the way back."""
        transform = self._transform(c)
        call = transform and _CALL.fullmatch(ast.unparse(transform.standalone()))
        if not transform or not call or call[1] not in _INVERSES or call[1] in transform.callers:
            return None
        return transform.expression.columns[0].strip(), _INVERSES[call[1]]

    def transformed_name(self, c: int = 0) -> Hashable:
        """Return the name of a response that is computed from columns, and otherwise None."""
        return self.names[c] if self._transform(c) and not self.levels else None

    def _transform(self, c: int) -> Transform | None:
        parts = self.design.parts.get(int(self.design.terms.owner[c]))
        return parts[0].encoder.transform if parts else None

    def harmless_error(self, y: Floats) -> Floats:
        """Return the size (q, 1) up to which a residual is no sign of a faulty row."""
        return np.asarray(1e-8 * y.std(axis=1, keepdims=True))

    def label(self, values: Floats, index: pd.Index) -> Any:
        """Label an array (q, len(index))."""
        return pd.Series(values[0], index, copy=True)

    def decode(self, decided: Floats, index: pd.Index) -> Any:
        """Label coded predictions in the user's own terms."""
        return self.named(decided, index)

    def named(self, scores: Floats, index: pd.Index) -> Any:
        """Label scores. Those of a computed response, such as log(y), carry its name."""
        labelled = self.label(scores, index)
        return labelled if self.pooled else labelled.rename(self.transformed_name())

    def columns(self, name: str, values: Floats) -> dict[str, Floats]:
        """Name each row of an array (q, k), to be a column of a table."""
        return {name: values[0]}

    def join(self, frames: Sequence[pd.DataFrame], **shared: Any) -> pd.DataFrame:
        """Make one table from one for each column of the response, then the `shared` columns."""
        return frames[0].assign(**shared)

    def position(self, name: Hashable) -> int:
        """Return the place of a response, by default the first."""
        if name is not None and name not in self.names:
            raise OptionError(f"{name!r} is not a response.{suggest(name, self.names)}")
        return 0 if name is None else self.names.index(name)

    def notes(self, standardised: bool) -> list[str]:
        """Explain how the response is scored."""
        return []

    def directions(self) -> tuple[str, str, str]:
        """Return the words for what a predictor moves, and for up and down."""
        return "the response", "higher", "lower"

    def how_well(self, errors: Mapping[str, float], sd: float, convincing: bool) -> str:
        """Finish a sentence on how well a model predicted held-out rows."""
        if not convincing:
            return f"was not clearly better than the average (Q² = {errors['q2']:.2f})."
        text = f"explained {np.floor(1000 * errors['q2']) / 10:g}% of the variation"
        if self.pooled:
            return f"{text}, pooled over the responses."
        return (
            f"{text}. Its typical error was {words.number(errors['rmse'], 3)}, against a standard "
            f"deviation of {words.number(sd, 3)} in the response itself."
        )


class Several(Response):
    """Several numeric responses."""

    kind, pooled = "several responses", True

    def label(self, values: Floats, index: pd.Index) -> Any:
        """Give each response a column."""
        return pd.DataFrame(values.T, index, self.names, copy=True)

    def columns(self, name: str, values: Floats) -> dict[str, Floats]:
        """Put the response's name in brackets."""
        return {f"{name}[{y}]": row for y, row in zip(self.names, values, strict=True)}

    def join(self, frames: Sequence[pd.DataFrame], **shared: Any) -> pd.DataFrame:
        """Put each table under its response's name."""
        joined = pd.concat(dict(zip(self.names, frames, strict=True)), axis=1)
        for name, values in shared.items():
            joined[name, ""] = values
        return joined

    def notes(self, standardised: bool) -> list[str]:
        """Explain the pooling."""
        unit = ", each in units of its standard deviation" if standardised else ""
        return [f"VIP and errors are pooled over the responses{unit}."]


def _balanced_hits(y: Floats, decided: Floats, miss: float = 0.0) -> Floats:
    """Score 1 more for a hit than for a `miss`, weighted so that each class counts equally."""
    truth = y[0].astype(np.int64)
    shares = np.bincount(truth) / len(truth)
    return np.asarray(((decided[0] == truth) + miss) / (shares[truth] * np.count_nonzero(shares)))


class TwoClasses(Response):
    """Two classes, coded 0 and 1."""

    kind, pls_title = "a two-class response", "PLS Discriminant Analysis"
    shares = (Share("balanced_accuracy", "Balanced accuracy", 0.5, _balanced_hits),)

    def strata(self, y: Floats) -> Ints:
        """Return the classes."""
        return y[0].astype(np.int64)

    def boundary(self, linear: Linear, train: Sample) -> float:
        """Return the score midway between the classes' mean scores, so that both count equally."""
        scores = linear.predict(*train.predictors(train.rows))[0]
        truth = train.matrices.y[0, train.rows]
        if np.ptp(scores) == 0 or np.ptp(truth) == 0:
            return 0.5
        return float(scores[truth > 0.5].mean() + scores[truth < 0.5].mean()) / 2

    def decide(self, scores: Floats, boundary: float) -> Floats:
        """Give 1 beyond the boundary."""
        return np.where(np.isnan(scores), np.nan, scores > boundary)

    def advantage(
        self, y: Floats, decided: Floats, guesses: Sequence[Floats], weights: Floats
    ) -> tuple[float, Floats]:
        """Take a guess's error, as a rare class with all its rows right would look certain."""
        hits = _balanced_hits(y, decided, miss=-0.5)
        return float(hits.mean()), hits

    def losses(self, y: Floats, decided: Floats) -> Floats:
        """Charge for a miss, so that each class counts equally."""
        return -_balanced_hits(y, decided, miss=-1.0)[None]

    def loss_in_words(self, loss: float) -> str:
        """Give the balanced accuracy."""
        return f"a balanced accuracy of {1 - loss:.0%}"

    def test_figures(
        self, y: Floats, scores: Floats, decided: Floats, widths: Floats
    ) -> dict[str, float]:
        """Count the hits, and the pairs of rows from the two classes that are in order."""
        ones, ranks = int(y.sum()), pd.Series(scores).rank().to_numpy()
        pairs = ones * (len(y) - ones)
        return {
            "n": len(y),
            "accuracy": np.mean(decided == y),
            "balanced_accuracy": _balanced_hits(y[None], decided[None]).mean() if pairs else np.nan,
            "auc": (ranks @ y - ones * (ones + 1) / 2) / pairs if pairs else np.nan,
        }

    def shortcomings(self, figures: Mapping[str, float]) -> list[str]:
        """Compare with guessing."""
        return ["is classed no better than by guessing"] * bool(figures["balanced_accuracy"] <= 0.5)

    def harmless_error(self, y: Floats) -> Floats:
        """Allow 2, since a score errs by 1 without any fault."""
        return np.full((1, 1), 2.0)

    def decode(self, decided: Floats, index: pd.Index) -> Any:
        """Name the classes."""
        classes = pd.Series(self.levels).take((decided[0] == 1).astype(int))
        return classes.set_axis(index).mask(np.isnan(decided[0]))

    def notes(self, standardised: bool) -> list[str]:
        """Explain the coding."""
        first, second = self.levels
        return [
            f"PLS-DA: {first} is coded 0 and {second} is 1, so a positive coefficient points to "
            f"{second}. Balanced accuracy is the mean share of each class predicted rightly."
        ]

    def directions(self) -> tuple[str, str, str]:
        """Speak of the class coded 1."""
        return str(self.levels[1]), "likelier", "less likely"

    def how_well(self, errors: Mapping[str, float], sd: float, convincing: bool) -> str:
        """Give the balanced accuracy."""
        return f"classed {errors['balanced_accuracy']:.0%} rightly; guessing gives 50%."


def make_response(design: Design, names: list[Hashable], classes: Sequence[Any] | None) -> Response:
    """Return the kind of response that has these columns and classes."""
    if classes:
        return TwoClasses(design, names, classes)
    return Several(design, names) if len(names) > 1 else Response(design, names)


def squared_errors(y: Floats, predicted: Floats, weights: Floats) -> Floats:
    """Return each row's squared error, pooled over the weighted responses."""
    return np.asarray((((y - predicted) * weights[:, None]) ** 2).mean(axis=0))
