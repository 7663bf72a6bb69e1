"""Convert an applicability domain to its records in a model file, and back.

The file has a record of limits for each column, and one of the columns' covariance.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plsformula.outliers.applicability import ApplicabilityDomain
from plsformula.outliers.probabilistic_pca import ProbabilisticPCA
from plsformula.saving import schema


def pack_limits(domain: ApplicabilityDomain, i: int) -> dict[str, Any]:
    """Return the fields of `schema.Limits` for the domain's column `i`."""
    return {
        "low": float(domain.low[i]),
        "high": float(domain.high[i]),
        "floor": float(domain.floor[i]),
        "ceiling": float(domain.ceiling[i]),
        "stuck_run_length": int(domain.stuck_run_length[i]),
        "asinh_scale": float(domain.knee[i]),
        "centre": float(domain.centre[i]),
        "scale": float(domain.scale[i]),
        "cell_limit": float(domain.cell_limits[i]),
    }


def pack_covariance(domain: ApplicabilityDomain) -> schema.ProbabilisticPCA:
    """Return the record of the columns' covariance."""
    return schema.ProbabilisticPCA(
        loadings=domain.ppca.loadings.tolist(),
        noise=domain.ppca.noise,
        distance_limit=domain.distance_limit,
    )


def unpack_domain(
    columns: Sequence[schema.Limits], covariance: schema.ProbabilisticPCA
) -> ApplicabilityDomain:
    """Rebuild the applicability domain of some columns."""
    scale = np.array([column.scale for column in columns])
    n_components = len(covariance.loadings)
    n_continuous = np.count_nonzero(scale)
    # Reshaping checks the size, and gives an empty list its number of columns.
    loadings = np.reshape(covariance.loadings, (n_components, n_continuous))
    return ApplicabilityDomain(
        low=np.array([column.low for column in columns]),
        high=np.array([column.high for column in columns]),
        floor=np.array([column.floor for column in columns]),
        ceiling=np.array([column.ceiling for column in columns]),
        stuck_run_length=np.array([column.stuck_run_length for column in columns]),
        knee=np.array([column.asinh_scale for column in columns]),
        centre=np.array([column.centre for column in columns]),
        scale=scale,
        ppca=ProbabilisticPCA(loadings=loadings, noise=covariance.noise),
        cell_limits=np.array([column.cell_limit for column in columns]),
        distance_limit=covariance.distance_limit,
    )
