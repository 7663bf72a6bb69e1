"""Converting a whole fitted model to the records of a model file, and back.

A model is a `Predictor`, which has the formula and the coefficients, and a `PredictionUncertainty`,
which has the cross-validated errors and the applicability domain. Those hold arrays, whereas the
file holds a record for each response and for each column that the model uses.

Here q is the number of columns in the response, and p the number on the formula's right side. A
file may be damaged or may come from anyone, so unpacking checks that its records are consistent.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from plsformula.design.matrix.classes import make_response
from plsformula.design.predictor import Predictor
from plsformula.design.table.limits import check_size
from plsformula.design.transfer import Transfer
from plsformula.design.uncertainty import CrossValidatedError, PredictionUncertainty
from plsformula.numerics.arrays.imputation import Imputer
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.families.categorical import family_of_classes
from plsformula.numerics.families.poisson import POISSON
from plsformula.numerics.link import IDENTITY, Link
from plsformula.numerics.solvers.direct_standardisation import Standardisation
from plsformula.numerics.types import Floats, Ints
from plsformula.outliers.applicability import ApplicabilityDomain
from plsformula.outliers.variance_function import VarianceFunction
from plsformula.saving import expansion, file, formulas, schema
from plsformula.saving.domain import pack_covariance, pack_limits, unpack_domain
from plsformula.saving.formulas import as_json_label
from plsformula.saving.pruning import pruned

#: What unpacking may raise if the records have the right types but do not fit together, as when a
#: list has the wrong length or a position is out of range.
_UNPACKING_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    SyntaxError,
    ArithmeticError,
    RecursionError,
)


def check_savable(predictor: Predictor) -> None:
    """Raise FormulaError if any term, selected or not, has code that a model file may not hold.

    This is quick, so callers ask it before the cross-validation that the uncertainty needs.
    """
    formulas.pack_design(predictor.response.design)
    formulas.pack_design(predictor.design)


def to_text(about: schema.About, predictor: Predictor, uncertainty: PredictionUncertainty) -> str:
    """Return the text of a model's file."""
    return file.to_text(_pack_model(about, pruned(predictor), uncertainty))


def load(path: Path) -> tuple[schema.About, Predictor, PredictionUncertainty]:
    """Read a model's file. ModelFileError is raised if it is not a sound one."""
    saved = file.read(path)
    try:
        predictor = _unpack_predictor(saved)
        uncertainty = _unpack_uncertainty(saved, predictor)
    except _UNPACKING_ERRORS as error:
        raise file.damaged_file_error(path, str(error).rstrip(".")) from None
    return saved.about, predictor, uncertainty


def _pack_model(
    about: schema.About, predictor: Predictor, uncertainty: PredictionUncertainty
) -> schema.Model:
    """Return the record of a whole model."""
    response = predictor.response
    domain = uncertainty.domain
    exog_labels = None
    if predictor.exog_labels is not None:
        exog_labels = [as_json_label(label) for label in predictor.exog_labels]
    imputers = None
    if predictor.imputer is not None:
        imputers = _pack_imputer(predictor.imputer, predictor.columns)
    durations = [
        name for name in predictor.duration_columns if name in predictor.inputs(predictor.support)
    ]
    return schema.Model(
        about=about,
        selected=np.flatnonzero(predictor.support).tolist(),
        responses=[_pack_response(predictor, uncertainty, c) for c in range(len(response.names))],
        columns=_pack_columns(predictor, domain),
        covariance=pack_covariance(domain),
        left_side=formulas.pack_design(response.design),
        right_side=formulas.pack_design(predictor.design),
        n_covariates=predictor.n_covariates,
        classes=[as_json_label(level) for level in response.levels] or None,
        shares=predictor.link.shares.tolist() or None,
        detection_limits=dict(predictor.detection_limits) or None,
        matched_by=predictor.set_column,
        counts=response.family.has_counts,
        exog_labels=exog_labels,
        imputers=imputers,
        durations=tuple(durations),
        expansion=expansion.pack(predictor.linear, predictor.link.calibrated),
        whole_spectrum=_pack_whole_spectrum(predictor, uncertainty.spectrum_domain),
        transfer=_pack_transfer(predictor.transfer),
        **formulas.pack_derived(predictor.derived),
    )


def _pack_whole_spectrum(
    predictor: Predictor, domain: ApplicabilityDomain | None
) -> schema.WholeSpectrum | None:
    """Return the record of the whole spectrum's domain, if the model has one."""
    if domain is None or predictor.monitored is None:
        return None
    return schema.WholeSpectrum(
        terms=np.flatnonzero(predictor.monitored).tolist(),
        columns=[schema.Limits(**pack_limits(domain, i)) for i in range(len(domain.low))],
        covariance=pack_covariance(domain),
    )


def _pack_transfer(transfer: Transfer | None) -> schema.Transfer | None:
    """Return the record of the standardisation of a second instrument's spectra, if any."""
    if transfer is None:
        return None
    return schema.Transfer(
        channels=list(transfer.channels),
        intercepts=transfer.standardisation.intercepts.tolist(),
        slopes=transfer.standardisation.slopes.tolist(),
    )


def _pack_response(
    predictor: Predictor, uncertainty: PredictionUncertainty, c: int
) -> schema.Response:
    """Return the record of column `c` of the response."""
    # Several responses have an error each. The columns that code one set of classes share one.
    cv_error = uncertainty.cv_errors[c % len(uncertainty.cv_errors)]
    calibrated = predictor.link.calibrated
    record = schema.Response(
        name=as_json_label(predictor.response.names[c]),
        mean=float(predictor.linear.y_mean[c]),
        sd=float(predictor.linear.y_sd[c]),
        score_range=tuple(uncertainty.score_ranges[c].tolist()),
        loss=cv_error.loss,
        loss_se=cv_error.se,
        loss_rows=cv_error.n_rows,
        log_odds=None if calibrated is None else float(calibrated.y_mean[c]),
    )
    if not predictor.link.family.has_classes:
        variance_function = uncertainty.variance_functions[c]
        record.error_knots = variance_function.knots.tolist()
        record.typical_errors = variance_function.typical_errors.tolist()
        record.scaled_errors = variance_function.scaled_errors.tolist()
        record.n_units = variance_function.n_units
    return record


def _pack_columns(predictor: Predictor, domain: ApplicabilityDomain) -> list[schema.Column]:
    """Return a record for each column that the model uses."""
    linear = predictor.linear
    calibrated = predictor.link.calibrated
    # The linear model has all p columns, indexed by j. The domain has those used, indexed by i.
    return [
        schema.Column(
            name=as_json_label(predictor.design.column_names[j]),
            coef=linear.coef[:, j].tolist(),
            mean=float(linear.x_mean[j]),
            sd=float(linear.x_sd[j]),
            **pack_limits(domain, i),
            log_odds=None if calibrated is None else calibrated.coef[:, j].tolist(),
        )
        for i, j in enumerate(predictor.columns)
    ]


def _pack_imputer(imputer: Imputer, used_columns: Ints) -> list[schema.ColumnImputer]:
    """Return a record for each of the `used_columns`, their donors, their donors', and so on."""
    records = []
    for j in imputer.all_donors(used_columns).tolist():
        is_donor = imputer.donors[j] >= 0  # The rest is padding.
        is_donor_or_self = np.append(is_donor, True)
        correlations = imputer.correlations[j][np.ix_(is_donor_or_self, is_donor_or_self)]
        lower_triangle = correlations[np.tril_indices(len(correlations))]
        records.append(
            schema.ColumnImputer(
                column=j,
                mean=float(imputer.mean[j]),
                sd=float(imputer.sd[j]),
                low=float(imputer.low[j]),
                high=float(imputer.high[j]),
                donors=imputer.donors[j, is_donor].tolist(),
                correlations=lower_triangle.tolist(),
            )
        )
    return records


def _unpack_predictor(saved: schema.Model) -> Predictor:
    """Rebuild the formula, the coefficients and any imputer."""
    design = formulas.unpack_design(saved.right_side)
    response_design = formulas.unpack_design(saved.left_side)
    p = len(design.column_names)
    q = len(saved.responses)
    check_size(p, q)
    # Two classes are coded by one column, and more by one column each.
    classes_match = not saved.classes or len(saved.classes) == max(q, 2)
    counts_match = not saved.counts or (q == 1 and not saved.classes)
    if len(response_design.column_names) != q or not (classes_match and counts_match):
        raise ValueError("its responses do not match its formula")

    support = np.zeros(len(design.terms), dtype=bool)
    support[saved.selected] = True
    used_columns = design.terms.columns(support)
    used_names = [design.column_names[j] for j in used_columns]
    if used_names != [column.name for column in saved.columns]:
        raise ValueError("its coefficients do not match its terms")

    monitored = None
    if saved.whole_spectrum is not None:
        monitored = support.copy()
        monitored[saved.whole_spectrum.terms] = True

    linear = _unpack_linear_model(saved, used_columns, p)
    link = _unpack_link(saved, linear, used_columns)
    return Predictor(
        design=design,
        derived=formulas.unpack_derived(saved),
        exog_labels=None if saved.exog_labels is None else list(saved.exog_labels),
        imputer=None if saved.imputers is None else _unpack_imputer(saved.imputers, p),
        support=support,
        linear=linear,
        response=make_response(response_design, saved.classes, saved.counts),
        link=link,
        n_covariates=saved.n_covariates,
        duration_columns=saved.durations,
        monitored=monitored,
        set_column=saved.matched_by,
        detection_limits=saved.detection_limits or {},
        transfer=None if saved.transfer is None else _unpack_transfer(saved.transfer),
    )


def _unpack_linear_model(saved: schema.Model, used_columns: Ints, p: int) -> LinearModel:
    """Rebuild the fitted model on all `p` columns, with zeros for those that it does not use."""
    q = len(saved.responses)
    coef = _coefficient_matrix([column.coef for column in saved.columns], used_columns, q, p)
    x_mean = np.zeros(p)
    x_mean[used_columns] = [column.mean for column in saved.columns]
    x_sd = np.zeros(p)
    x_sd[used_columns] = [column.sd for column in saved.columns]
    return LinearModel(
        coef=coef,
        x_mean=x_mean,
        y_mean=np.array([response.mean for response in saved.responses]),
        x_sd=x_sd,
        y_sd=np.array([response.sd for response in saved.responses]),
        expansion=expansion.unpack(saved.expansion, q, used_columns),
    )


def _coefficient_matrix(by_column: list[Any], used_columns: Ints, q: int, p: int) -> Floats:
    """Return a (q, p) matrix from a list of q coefficients for each of the `used_columns`."""
    coef = np.zeros((q, p))
    coef[:, used_columns] = np.array(by_column).reshape(len(used_columns), q).T
    return coef


def _unpack_link(saved: schema.Model, linear: LinearModel, used_columns: Ints) -> Link:
    """Rebuild what turns the scores into predictions."""
    if not saved.classes:
        return Link(POISSON) if saved.counts else IDENTITY
    shares = np.reshape(saved.shares or [], len(saved.classes))
    if not shares.any():
        raise ValueError("its classes have no shares")

    q, p = linear.coef.shape
    family = family_of_classes(q)
    if saved.responses[0].log_odds is None:
        # This is a logistic regression, whose own scores are the log odds.
        return Link(family, shares)

    # A response that lacks its log odds raises TypeError here, which reports the file as damaged.
    log_odds_at_means = [float(response.log_odds) for response in saved.responses]  # type: ignore[arg-type]
    by_column = [column.log_odds for column in saved.columns]
    calibrated = replace(
        linear,
        coef=_coefficient_matrix(by_column, used_columns, q, p),
        y_mean=np.array(log_odds_at_means),
        expansion=expansion.unpack(saved.expansion, q, used_columns, in_log_odds=True),
    )
    return Link(family, shares, calibrated)


def _unpack_imputer(records: list[schema.ColumnImputer], p: int) -> Imputer:
    """Rebuild the imputer of all `p` columns. No prediction reads a column without a record."""
    max_donors = max((len(record.donors) for record in records), default=0)
    # The rows are each column's mean, standard deviation, and lowest and highest imputed value.
    summaries: Floats = np.tile([[0.0], [1.0], [0.0], [0.0]], p)
    donors = np.full((p, max_donors), -1)
    correlations = np.zeros((p, max_donors + 1, max_donors + 1))
    for record in records:
        j = record.column
        n_donors = len(record.donors)
        summaries[:, j] = [record.mean, record.sd, record.low, record.high]
        donors[j, :n_donors] = record.donors
        # In the padded matrix the donors come first, and the column itself last.
        positions = np.append(np.arange(n_donors), max_donors)
        rows, columns = positions[np.array(np.tril_indices(n_donors + 1))]
        correlations[j, rows, columns] = record.correlations
        correlations[j, columns, rows] = record.correlations
    if (donors >= p).any():  # Compiled code indexes by the donors without checking them.
        raise ValueError("a missing value is to be imputed from a column that it does not have")
    mean, sd, low, high = summaries
    return Imputer(mean=mean, sd=sd, low=low, high=high, donors=donors, correlations=correlations)


def _unpack_uncertainty(saved: schema.Model, predictor: Predictor) -> PredictionUncertainty:
    """Rebuild the errors and the domains."""
    n_variables = len(predictor.response.variable_slices)  # One set of classes counts as one.
    variance_functions = []
    if not saved.classes:
        variance_functions = [_unpack_variance_function(response) for response in saved.responses]
    cv_errors = [
        CrossValidatedError(response.loss, response.loss_se, response.loss_rows)
        for response in saved.responses[:n_variables]
    ]
    return PredictionUncertainty(
        variance_functions=variance_functions,
        domain=unpack_domain(saved.columns, saved.covariance),
        spectrum_domain=_unpack_spectrum_domain(saved, predictor),
        cv_errors=cv_errors,
        score_ranges=np.array([response.score_range for response in saved.responses]),
    )


def _unpack_spectrum_domain(
    saved: schema.Model, predictor: Predictor
) -> ApplicabilityDomain | None:
    """Rebuild the domain of the whole spectrum, if the model has one of its own."""
    if saved.whole_spectrum is None:
        return None
    if len(saved.whole_spectrum.columns) != len(predictor.monitored_columns):
        raise ValueError("its limits for the whole spectrum do not match its terms")
    return unpack_domain(saved.whole_spectrum.columns, saved.whole_spectrum.covariance)


def _unpack_transfer(saved: schema.Transfer) -> Transfer:
    """Rebuild the standardisation of a second instrument's spectra."""
    n_channels = len(saved.channels)
    slopes = np.reshape(saved.slopes, (n_channels, -1))
    if slopes.shape[1] % 2 == 0:
        raise ValueError("its standardisation's window has no middle")
    return Transfer(
        saved.channels, Standardisation(np.reshape(saved.intercepts, n_channels), slopes)
    )


def _unpack_variance_function(response: schema.Response) -> VarianceFunction:
    """Rebuild the variance function that gives one response's prediction intervals."""
    if not (response.error_knots and response.scaled_errors and response.n_units):
        raise ValueError(f"it lacks the errors of {response.name!r}")
    # Stacking the two lists raises ValueError unless they have the same length.
    knots, typical_errors = np.array([response.error_knots, response.typical_errors])
    return VarianceFunction(
        knots=knots,
        typical_errors=typical_errors,
        scaled_errors=np.array(response.scaled_errors),
        n_units=response.n_units,
    )
