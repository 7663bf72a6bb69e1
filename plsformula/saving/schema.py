"""The records that a model file holds, with the type and the bounds of every field.

`Model` is the whole file, and the other records are its parts. msgspec checks a file against these
declarations as it is read. docs/model-file.md describes the same format for users.

Every release must read all that any earlier one wrote. So a key never changes, and a new field
needs a default. A field's key in the file is its name, unless ``field(name=...)`` gives another.
The upper bounds are far above what a fit produces: they limit the work that a bad file can ask for.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

#: The name of a column or a class.
Label = str | bool | int | float
#: A position in a list, counted from 0, or another whole number that may be 0.
NonNegativeInt = Annotated[int, Meta(ge=0)]
#: A number of rows or columns.
Count = Annotated[int, Meta(ge=1, le=10**12)]
#: A quantity such as a standard deviation or a loss.
NonNegative = Annotated[float, Meta(ge=0)]
#: A quantity that must not be 0, as when it is a divisor.
Positive = Annotated[float, Meta(gt=0)]
#: A matrix, as a list of its rows.
Matrix = list[list[float]]


class Record(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A part of the file. A field with its default is left out, and an unknown one is refused."""


class About(Record):
    """Where the model came from. It is shown in the summary, and no prediction depends on it.

    Attributes
    ----------
    plsformula, saved
        The release that wrote the file, and the day on which it did, as YYYY-MM-DD.
    formula
        The formula's text, or None for a model that was built from arrays.
    method, title
        The method's name in code and in headings, such as "vip" and "PLS-VIP".
    tuned
        The tuning values that were chosen, in words.
    rows
        The number of training rows.
    folds, seed
        The folds on which the held-out errors were measured, in words, and the fit's seed.
    source
        Where the user said that the training data came from.
    notes
        Sentences on what a calibration chose, and on how the model has been adapted since.
    """

    plsformula: str
    saved: str
    formula: str | None
    method: str
    title: str
    tuned: str
    rows: Count
    folds: str
    seed: int
    source: str | None = None
    notes: tuple[str, ...] = ()


class Input(Record):
    """A column of the user's table that a variable reads.

    Attributes
    ----------
    numeric, boolean, dated
        Whether it is read as numbers, as true and false, or as times.
    date_order
        The order of day, month and year in the training rows, if its dates were text.
    """

    name: str
    numeric: bool = True
    boolean: bool = False
    dated: bool = False
    date_order: Literal["dmy", "mdy", "ymd"] | None = None


class Variable(Record):
    """A variable of the formula, such as a factor or ``log(a)``.

    Attributes
    ----------
    label
        Its text in the formula.
    width
        Its number of columns or, for a factor, of levels.
    code
        The expression that computes it, if any, in which ``_column0_`` is the first of `inputs`.
    learnt
        What each stateful call in that code learnt from the training rows, such as a spline's
        knots. Inner calls come first.
    levels
        A factor's levels.
    """

    label: str
    inputs: Annotated[list[Input], Meta(min_length=1)]
    width: Count
    code: Annotated[str, Meta(max_length=100_000)] | None = None
    learnt: tuple[dict[str, float | list[float | list[float]]], ...] = ()
    levels: Annotated[list[Label], Meta(min_length=1)] | None = None


class Part(Record):
    """How one variable is coded within a term.

    Attributes
    ----------
    variable
        Its position in `Design.variables`.
    suffixes
        What each of its columns adds to the variable's label, such as "[T.B]".
    first, contrast
        A factor's columns are the rows of `contrast`. Without one, they are the indicators of the
        levels from position `first` on.
    """

    variable: NonNegativeInt
    suffixes: Annotated[list[str], Meta(min_length=1)]
    first: NonNegativeInt = 0
    contrast: Matrix | None = None


class Term(Record):
    """A term of the formula: the product of the coded variables `parts`, and its columns' names."""

    name: Label
    columns: list[Label]
    parts: Annotated[list[Part], Meta(min_length=1)]


class Design(Record):
    """One side of the formula.

    Attributes
    ----------
    terms
        The terms in order. A plain numeric column, or a term that no prediction reads, is just its
        name.
    variables
        The variables that the other terms are made of.
    shown_as
        The name under which each preprocessed column, such as ``snv(x_001)``, is shown to users.
    """

    terms: Annotated[list[Label | Term], Meta(min_length=1)]
    variables: tuple[Variable, ...] = ()
    shown_as: dict[str, Label] | None = None


class Step(Record):
    """A step in preprocessing a spectrum.

    Attributes
    ----------
    options
        For the Savitzky-Golay filter: its window, its order and its derivative. For "detrend" and
        "emsc": the order of the baseline. For "normalize": the norm.
    reference
        For "msc" and "emsc": the mean spectrum of the training rows. For "pqn": their median.
    """

    function: Literal[
        "log", "log10", "log2", "log1p", "sqrt",
        "snv", "detrend", "msc", "emsc", "normalize", "pqn", "savgol",
    ]  # fmt: skip
    options: tuple[NonNegativeInt, ...] = ()
    reference: list[float] | None = None


class Spectrum(Record):
    """A spectrum in the formula: the table's columns, their preprocessing, and the new names."""

    inputs: Annotated[list[str], Meta(min_length=1)]
    steps: Annotated[list[Step], Meta(max_length=100)]
    outputs: list[str]


class Lag(Record):
    """A lagged column, which holds the value that the column `source` had some `rows` earlier.

    A lag by the clock has `seconds` instead, and the `lifetime` in seconds of a row of the log. If
    its column `holds`, a blank stands for the last reading.
    """

    name: str
    source: str
    rows: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    seconds: Annotated[int, Meta(ge=0, le=10**12)] | None = None
    lifetime: Positive | None = None
    holds: bool = False


class Response(Record):
    """One column of the response: the model's constant, and its cross-validated errors.

    Attributes
    ----------
    mean, sd
        The `y_mean` and `y_sd` of the `LinearModel`. The first is the score at the columns' means.
    score_range
        The lowest and highest fitted score, then the lower and upper limits of an ordinary score.
    loss, loss_se, loss_rows
        The mean held-out loss, its standard error, and the number of rows that it is a mean of.
    error_knots, typical_errors, scaled_errors, n_units
        The `VarianceFunction` that gives prediction intervals. Classes have none.
    log_odds
        For classes fitted by least squares: the calibrated log odds at the columns' means.
    """

    name: Label
    mean: float
    sd: NonNegative
    score_range: tuple[float, float, float, float]
    loss: NonNegative
    loss_se: NonNegative
    loss_rows: Count
    error_knots: Annotated[list[float], Meta(min_length=1)] | None = None
    typical_errors: list[Positive] | None = field(default=None, name="error_sizes")
    scaled_errors: Annotated[list[NonNegative], Meta(min_length=1)] | None = None
    n_units: Count | None = field(default=None, name="error_count")
    log_odds: float | None = None


class Limits(Record):
    """One column's part in an `ApplicabilityDomain`.

    Attributes
    ----------
    low, high
        Its training range, rounded outwards.
    floor, ceiling
        That range with a margin. A value beyond these is flagged.
    stuck_run_length
        How many equal readings in a row show a sensor to be stuck, or 0 if no number does.
    asinh_scale
        Above 0 for a skewed column, which is compared with the others as asinh(x / asinh_scale).
    centre, scale
        The mean and standard deviation that then standardise it. With a scale of 0, it has no part
        in the `ProbabilisticPCA`.
    cell_limit
        The limit on its absolute entry in inv(Sigma) z, where z is the standardised row. A value
        beyond it disagrees with the rest of its row.
    """

    low: float
    high: float
    floor: float
    ceiling: float
    stuck_run_length: Annotated[int, Meta(ge=0, le=10**12)] = field(name="repeats")
    asinh_scale: NonNegative = field(name="knee")
    centre: float
    scale: NonNegative
    cell_limit: NonNegative = field(name="strain_limit")


class Column(Limits):
    """A column that the model uses: its coefficients, and its `Limits`.

    Attributes
    ----------
    coef
        Its coefficient for each response, in original units.
    mean, sd
        Its mean and standard deviation in the training rows.
    log_odds
        For classes fitted by least squares: its coefficients in the calibrated log odds.
    """

    name: Label
    coef: list[float]
    mean: float
    sd: NonNegative
    log_odds: list[float] | None = None


class ProbabilisticPCA(Record):
    """The covariance of the standardised columns, Sigma = loadings' loadings + noise * I.

    A row whose squared Mahalanobis distance exceeds `distance_limit` is flagged.
    """

    loadings: Annotated[Matrix, Meta(max_length=100)]
    noise: Positive
    distance_limit: NonNegative = field(name="limit")


class WholeSpectrum(Record):
    """The applicability domain of a whole spectrum, of which the model uses only some channels.

    Attributes
    ----------
    terms
        The positions of the right side's terms that it judges: the channels, and the model's terms.
    columns, covariance
        Their columns' limits and covariance.
    """

    terms: list[NonNegativeInt]
    columns: list[Limits]
    covariance: ProbabilisticPCA = field(name="pattern")


class Transfer(Record):
    """The standardisation of a second instrument's spectra, which precedes everything else.

    To each of the table's `channels` is added its intercept, and the product of its row of `slopes`
    with the window of channels around it. A window that passes an end repeats the last channel.
    """

    channels: Annotated[list[str], Meta(min_length=1)]
    intercepts: list[float]
    slopes: list[Annotated[list[float], Meta(min_length=1, max_length=1001)]]


class ColumnImputer(Record):
    """How the missing values of one column are imputed. It is that column's part of an `Imputer`.

    Attributes
    ----------
    column
        Its position among the right side's columns.
    mean, sd
        Those of its observed values.
    low, high
        The limits of an imputed value.
    donors
        The positions of the columns that it is imputed from.
    correlations
        The lower triangle, row by row, of the correlation matrix of its donors and, last, itself.
    """

    column: NonNegativeInt
    mean: float
    sd: Positive
    low: float
    high: float
    donors: Annotated[list[NonNegativeInt], Meta(max_length=20)] = field(name="relatives")
    correlations: list[float]


class Candidate(Record, tag_field="kind", tag="column"):
    """The basis function that is one of the right side's columns, given by its position."""

    column: NonNegativeInt


class Centred(Record, tag_field="kind", tag="centred"):
    """The basis function `of` - `centre`."""

    of: "ScalarFunction"
    centre: float


class Hinge(Record, tag_field="kind", tag="hinge"):
    """The basis function max(`of` - `knot`, 0)."""

    of: "ScalarFunction"
    knot: float


class Above(Record, tag_field="kind", tag="above"):
    """The basis function that is 1 where `of` exceeds `knot`, and 0 elsewhere."""

    of: "ScalarFunction"
    knot: float


class Parabola(Record, tag_field="kind", tag="parabola"):
    """The square of `of` about the middle of `low` and `high`, and its tangents beyond them."""

    of: "ScalarFunction"
    low: float
    high: float


class Product(Record, tag_field="kind", tag="product"):
    """The product of two basis functions."""

    first: "ScalarFunction"
    second: "ScalarFunction"


class Preprocessed(Record, tag_field="kind", tag="spectrum"):
    """The right side's columns at the positions, preprocessed as a spectrum by the `steps`."""

    columns: Annotated[list[NonNegativeInt], Meta(min_length=1)]
    steps: Annotated[list[Step], Meta(max_length=100)]


class ScoreProducts(Record, tag_field="kind", tag="scores"):
    """The products s_i s_j for i <= j, in order, where s = 3 tanh(t / 3).

    The scores t are `rotations` times the columns of the `parts` less their `centre`.
    """

    parts: Annotated[list[Preprocessed], Meta(min_length=1, max_length=2)]
    centre: list[float]
    rotations: Annotated[Matrix, Meta(max_length=100)]
    label: str


#: A basis function that gives one column, and so can be the argument of another.
ScalarFunction = Candidate | Centred | Hinge | Above | Parabola | Product
#: Any function by which a method derives columns from the right side's.
BasisFunction = ScalarFunction | Preprocessed | ScoreProducts


class Expansion(Record):
    """The columns that the method derived for itself, such as hinges and products.

    Attributes
    ----------
    coef
        Their coefficients, with a row for each response.
    mean
        Their means in the training rows.
    log_odds
        For classes fitted by least squares: their coefficients in the calibrated log odds.
    """

    functions: Annotated[list[BasisFunction], Meta(min_length=1)]
    coef: Matrix
    mean: list[float]
    log_odds: Matrix | None = None


class Model(Record):
    """The whole file, apart from its format, version and checksum.

    Attributes
    ----------
    selected
        The positions of the right side's terms that are in the model, with any covariates.
    responses, columns
        A record for each column of the response, and for each column of those terms.
    covariance
        The covariance of those columns, by which unusual rows are flagged.
    left_side, right_side
        The two sides of the formula.
    n_covariates
        How many of the right side's last terms are covariates, and so were not candidates.
    classes, shares
        Any classes, and their shares of the training rows.
    counts
        Whether the score is the logarithm of an expected count. Any offset is the last covariate.
    matched_by
        The column that labels matched sets. Every column of the model is then a row's value less
        the mean of the other rows in its set.
    detection_limits
        By a column's name, the limit of a cell such as ``<LOD``. The cell is given half of it.
    boundary
        In version 1 only: the score that divides two classes. See `migrations`.
    exog_labels
        For a model built without a formula: the labels of its columns, in order.
    imputers
        If missing values are imputed: a record for each column that a prediction may need.
    spectra, lags
        The preprocessed and the lagged columns, which are added to a table before it is coded.
    series
        The column within whose labels the lags stay.
    step
        The seconds between training rows.
    time
        The column whose order the lags follow, or True for the table's order. Here and in `series`,
        False says that there is none, and None that one is looked for in the new rows.
    durations
        The model's columns that a data file held as durations, and that were read in minutes.
    """

    about: About
    selected: list[NonNegativeInt]
    responses: Annotated[list[Response], Meta(min_length=1)]
    columns: list[Column]
    covariance: ProbabilisticPCA = field(name="pattern")
    left_side: Design
    right_side: Design
    n_covariates: NonNegativeInt = field(default=0, name="covariates")
    classes: Annotated[list[Label], Meta(min_length=2)] | None = None
    shares: list[NonNegative] | None = None
    counts: bool = False
    matched_by: str | None = None
    detection_limits: dict[str, Positive] | None = None
    boundary: float = 0.0
    exog_labels: list[Label] | None = field(default=None, name="exog")
    imputers: list[ColumnImputer] | None = field(default=None, name="fillings")
    spectra: tuple[Spectrum, ...] = ()
    lags: tuple[Lag, ...] = ()
    series: str | bool | None = None
    step: Positive | None = None
    time: str | bool | None = None
    durations: tuple[str, ...] = ()
    expansion: Expansion | None = None
    whole_spectrum: WholeSpectrum | None = None
    transfer: Transfer | None = None
