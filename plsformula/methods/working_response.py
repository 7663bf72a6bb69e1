"""The working response of counts, by which a least-squares method can follow their log rate.

Near a pilot fit with the means m, the log-likelihood of counts y is that of a weighted regression
(McCullagh and Nelder, 1989, Generalized Linear Models, section 2.5). Its response is

    z = log(m) - offset + (y - m) / m.

To first order z is the true log rate plus noise, whatever the pilot's own errors are. The pilot is
tuned stepwise regression. The Lasso would not do: its many small terms follow the noise, and make
the rows look too precise. The variance of a count is taken to be m + k m^2, as for the negative
binomial, so z has the variance 1 / m + k.

One faulty count, such as 9999, would wreck the pilot. So counts that a very wide gap cuts off from
the others have no part in it. Those that it then fails to predict get the weight 0.
"""

from dataclasses import replace

import numpy as np

from plsformula.methods.baseline import Baseline
from plsformula.methods.sample import Sample
from plsformula.methods.stepwise import StepwiseProcedure
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.families.gaussian import GAUSSIAN
from plsformula.numerics.families.poisson import count_limits, excess_variance
from plsformula.numerics.types import Floats, Ints
from plsformula.outliers.screening import gap_ratios

#: The probability that some row of a table without faults is beyond its limit.
_FAULT_ALPHA = 0.01


def working_matrices(sample: Sample, screen: bool = True) -> Matrices:
    """Return the data with z as a numeric response, in the sample's rows.

    Without `screen`, no count is taken for a fault.
    """
    data = sample.matrices
    rows = sample.rows
    y = data.y[0, rows]
    is_far = gap_ratios(y[None])[0] > 0 if screen else np.zeros(len(rows), dtype=bool)
    mean = _pilot_means(sample, rows[~is_far])[rows]
    excess = excess_variance(y[~is_far], mean[~is_far])
    _, upper_limits = count_limits(mean, excess, _FAULT_ALPHA)
    is_sound = ~is_far | (y <= upper_limits)

    z = np.zeros(data.y.shape)
    z[0, rows] = np.log(mean) - data.offset[rows] + is_sound * (y - mean) / mean
    precisions = np.zeros(data.n)
    precisions[rows] = is_sound / (1 / mean + excess)
    return replace(
        data,
        y=z,
        covariates=data.free_covariates,
        family=GAUSSIAN,
        has_offset=False,
        precisions=precisions,
    )


def _pilot_means(sample: Sample, trusted: Ints) -> Floats:
    """Return every row's mean (n,) under the pilot, which is fitted to the `trusted` rows."""
    data = sample.matrices
    # The default folds are used whatever the user's are, so that the drivers do not depend on them.
    training = Sample(data, None, trusted, sample.structure).with_folds
    pilot = StepwiseProcedure().fit(training)
    return data.family.mean(training.predicting(np.arange(data.n))(pilot.linear)[0])


def as_model_of_counts(linear: LinearModel, sample: Sample, rows: Ints) -> LinearModel:
    """Turn a model of z into one of the counts' log mean, whose total is right in the `rows`."""
    data = sample.matrices
    null_model = Baseline().fit(sample).linear
    covariate_coef = null_model.covariate_coef
    if covariate_coef is not None and linear.covariate_coef is not None:
        # Any offset comes last, and keeps its coefficient of 1.
        fixed = covariate_coef[:, linear.covariate_coef.shape[1] :]
        covariate_coef = np.hstack([linear.covariate_coef, fixed])
    model = replace(
        null_model, coef=linear.coef, expansion=linear.expansion, covariate_coef=covariate_coef
    )
    fitted_total = data.family.mean(sample.predicting(rows)(model)).sum()
    shortfall = data.family.link(data.y[:, rows].sum(axis=1) / fitted_total)
    return replace(model, y_mean=model.y_mean + shortfall)
