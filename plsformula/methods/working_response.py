"""The working response of counts, by which a least-squares method can follow their log rate.

Near a pilot fit with the means m, the log-likelihood of counts y is that of a weighted regression
(McCullagh and Nelder, 1989, Generalized Linear Models, section 2.5). Its response is

    z = log(m) - offset + (y - m) / m.

To first order z is the true log rate plus noise, whatever the pilot's own errors are. The pilot is
the cross-validated Poisson Lasso. The variance of a count is taken to be m + k m^2, as for the
negative binomial, so z has the variance 1 / m + k.
"""

from dataclasses import replace

from plsformula.methods.lasso import LassoProcedure
from plsformula.methods.sample import Sample
from plsformula.numerics.arrays.matrices import Matrices
from plsformula.numerics.families.gaussian import GAUSSIAN
from plsformula.numerics.families.poisson import excess_variance


def working_matrices(sample: Sample) -> Matrices:
    """Return the data with z as a numeric response. The `sample` must have all the rows."""
    data = sample.matrices
    pilot = LassoProcedure().fit(sample.with_folds)
    eta = data.predicted_by(pilot.linear)
    mean = data.family.mean(eta)
    residuals = (data.y - mean) / mean

    return replace(
        data,
        y=eta - data.offset + residuals,
        covariates=data.free_covariates,
        family=GAUSSIAN,
        has_offset=False,
        precisions=1 / (1 / mean[0] + excess_variance(data.y[0], mean[0])),
    )
