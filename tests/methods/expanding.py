"""Three methods that derive columns of their own, as a user who adds a method would write them."""

from dataclasses import dataclass

import numpy as np

from plsformula.design.matrix.classes import ManyClasses, TwoClasses
from plsformula.design.matrix.response import Response
from plsformula.methods.expansion import fit_expanded
from plsformula.methods.pls import PLSProcedure
from plsformula.methods.stepwise import StepwiseProcedure
from plsformula.models.results import Results
from plsformula.models.table import Method, register
from plsformula.numerics.arrays.basis_expansion import (
    Above,
    Centred,
    Column,
    Hinge,
    Parabola,
    Preprocessed,
    Product,
)
from plsformula.numerics.arrays.preprocessing import Step


def training_rows(sample):
    x, positions = sample.predictors(sample.rows)
    return x[:, positions]


@dataclass(frozen=True)
class Bends:
    """Stepwise regression, with a hinge at each median, and one of those in a product."""

    alpha: float = 1e-4
    tunes = False

    def fit(self, sample):
        medians = np.median(training_rows(sample), axis=1)
        hinges = [Hinge(Column(j), knot) for j, knot in enumerate(medians)]
        functions = [*hinges, Product(Column(0), hinges[-1])]
        return fit_expanded(StepwiseProcedure(self.alpha), sample, functions)


@dataclass(frozen=True)
class Shapes:
    """Least squares on a parabola, a step and products, of the last two columns and the first.

    The parabola spans only the middle half of its column, so that many rows lie on its tangents.
    The step is at a value that a row has, which must count as below it.
    """

    tunes = False

    def fit(self, sample):
        x = training_rows(sample)
        first = Column(0)
        stepped = Column(len(x) - 2)
        curved = Column(len(x) - 1)
        step = Above(stepped, np.quantile(x[-2], 0.4, method="lower"))
        parabola = Parabola(curved, *np.quantile(x[-1], [0.25, 0.75]))
        pair = Product(Centred(stepped, x[-2].mean()), Centred(curved, x[-1].mean()))
        functions = [step, parabola, pair, Product(first, step), Product(step, parabola)]
        return fit_expanded(StepwiseProcedure(alpha=1), sample, functions, keep_candidates=False)


@dataclass(frozen=True)
class Corrected:
    """PLS on all the columns as a spectrum, after MSC and a derivative."""

    ncomp: int = 2
    tunes = False

    def fit(self, sample):
        x = training_rows(sample)
        spectrum = Preprocessed.learn(range(len(x)), [Step("msc"), Step("savgol", (5, 2, 1))], x)
        return fit_expanded(PLSProcedure(self.ncomp), sample, [spectrum], keep_candidates=False)


def fit_with(name, model, **options):
    register(Method("bends", "Bends", Bends, Results, responses=(Response, TwoClasses)))
    register(Method("shapes", "Shapes", Shapes, Results, responses=(Response, TwoClasses)))
    takes = (Response, TwoClasses, ManyClasses)
    register(Method("corrected", "Corrected", Corrected, Results, responses=takes))
    return model.fit([name], options={name: options})[name]
