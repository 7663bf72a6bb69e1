"""scikit-learn feature selectors, which wrap the package's models for use in a pipeline.

After ``fit(X, y)`` each has ``get_support()``, ``get_feature_names_out()`` and ``result_``, the
model's full result with its summary and plots. A selector takes the options of its model's ``fit``,
with these differences:

``cv``
    None means the default folds, as elsewhere in scikit-learn.
``random_state``
    This is the models' ``rng``.
``adjust``
    The names of features that are covariates. They are always kept.
``family``
    "poisson" says that ``y`` holds counts, for all but the PLS selectors. Their exposure is a
    feature, which ``adjust=["offset(log(hours))"]`` names.
``classes``
    Whether a numeric ``y`` holds class labels. With "auto", it does if its dtype is categorical.
    It also does if it is an integer array that has two values, or the values 0, 1, ... up to at
    most 9, with at least five rows of each, and the method can take that many classes.
"""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from plsformula.analysis.cross_validation import DEFAULT_CV
from plsformula.drivers.chain import DEFAULT_MC_ERROR
from plsformula.errors import check_choice
from plsformula.models.lasso import Lasso
from plsformula.models.model import Model
from plsformula.models.pls import PLS
from plsformula.models.spikeslab import SpikeSlab
from plsformula.models.stepwise import Stepwise
from plsformula.numerics.arrays.folds import DEFAULT_N_FOLDS
from plsformula.numerics.types import Bools

__all__ = ["BetaSelector", "LassoSelector", "SpikeSlabSelector", "StepwiseSelector", "VIPSelector"]

#: With more distinct values than this, an integer response is taken as numeric, not as classes.
_MAX_INFERRED_CLASSES = 10


class _Selector(SelectorMixin, BaseEstimator):
    """The fitting that all the selectors share.

    A subclass names its model and lists its options in ``__init__``. scikit-learn reads the
    options from that signature, and requires each to be stored unchanged under its own name.
    """

    _model_class: ClassVar[type[Model]]

    def fit(self, X: Any, y: Any, groups: Any = None, time: Any = None) -> Self:
        """Select among the columns of `X`.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            Numbers or classes. The PLS selectors also take several responses.
        groups : array of shape (n_samples,) or False, optional
            Group labels. A group is never split between folds. False declares that there are no
            groups, and None lets the model infer them.
        time : array of shape (n_samples,) or bool, optional
            Each row's time. True declares that the rows are in time order, False that they have
            no such order, and None lets the model infer it.

        Returns
        -------
        self
        """
        # Validation turns y into a plain array, so its dtype has to be looked at first.
        is_categorical = _has_categorical_dtype(y)
        allows_several_responses = self._model_class is PLS
        X, y = validate_data(
            self,
            X,
            y,
            dtype=np.float64,
            ensure_min_samples=2,
            multi_output=allows_several_responses,
        )
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
        groups = _without_index(groups)
        time = _without_index(time)

        options = self.get_params(deep=False)
        # A selector that has no such option goes by the dtype alone.
        classes = options.pop("classes", is_categorical)
        family = options.pop("family", None)
        if not family and self._holds_classes(y, classes, is_categorical):
            y = pd.Series(np.ravel(y), dtype="category")

        predictors = pd.DataFrame(X, columns=names, copy=False)
        covariates = options.pop("adjust")
        model = self._model_class(
            y, predictors, groups=groups, time=time, adjust=covariates, family=family
        )
        self.result_ = self._fit_model(model, _as_model_options(options))

        kept_names = [*self.result_.selected, *model.dataset.covariate_inputs]
        self.support_ = pd.Index(names).isin(kept_names)
        return self

    def _holds_classes(self, y: np.ndarray, classes: bool | str, is_categorical: bool) -> bool:
        """Tell whether to treat `y` as class labels, which scikit-learn often codes as integers."""
        check_choice("classes", classes, ("auto", True, False))
        if classes != "auto":
            return bool(classes)
        if is_categorical:
            return True
        is_integer_vector = y.ndim == 1 and y.dtype.kind in "iu"
        if not is_integer_vector:
            return False

        labels, counts = np.unique(y, return_counts=True)
        looks_like_codes = len(labels) == 2 or np.array_equal(labels, np.arange(len(labels)))
        has_few_labels = len(labels) <= self._max_inferred_classes()
        has_a_row_per_fold = counts.min() >= DEFAULT_N_FOLDS
        return bool(looks_like_codes and has_few_labels and has_a_row_per_fold)

    def _max_inferred_classes(self) -> int:
        """Return the largest number of distinct integers that may be taken as classes."""
        return _MAX_INFERRED_CLASSES

    def _fit_model(self, model: Any, options: dict[str, Any]) -> Any:
        """Fit the model, and return a result whose `selected` names the features to keep."""
        return model.fit(**options)

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return np.asarray(self.support_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _has_categorical_dtype(y: Any) -> bool:
    """Tell whether `y`, or the only column of a DataFrame `y`, is a pandas categorical."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    return isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)


def _without_index(values: Any) -> Any:
    """Make a value per row into an array, as `X` has lost its index too. Pass None or a bool on."""
    if np.ndim(values) == 0:
        return values
    return np.asarray(values)


def _as_model_options(selector_options: dict[str, Any]) -> dict[str, Any]:
    """Translate scikit-learn's ``random_state`` and ``cv=None`` into the models' conventions."""
    options = dict(selector_options)
    seed = options.pop("random_state")
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31)
    options["rng"] = seed
    # To a model, cv=None would mean no cross-validation at all.
    if options["cv"] is None:
        options["cv"] = DEFAULT_CV
    return options


class VIPSelector(_Selector):
    """Keep the features whose PLS variable importance in projection (VIP) reaches a cutoff.

    This is the PLS-VIP method of Chong and Jun (2005). For the options, see `PLS.fit` and
    `PLSResults.select`.
    """

    _model_class = PLS

    def __init__(
        self,
        cutoff: float | str = 1.0,
        *,
        ncomp: int | None = None,
        max_ncomp: int = 20,
        scale: bool | str = True,
        balance: bool | float = False,
        cv: Any = None,
        rule: str = "min",
        random_state: Any = 0,
        adjust: Sequence[str] = (),
        classes: bool | str = "auto",
    ) -> None:
        self.cutoff = cutoff
        self.ncomp = ncomp
        self.max_ncomp = max_ncomp
        self.scale = scale
        self.balance = balance
        self.cv = cv
        self.rule = rule
        self.random_state = random_state
        self.adjust = adjust
        self.classes = classes

    def _fit_model(self, model: PLS, options: dict[str, Any]) -> Any:
        cutoff = options.pop("cutoff")
        return model.fit(**options).select("vip", cutoff=cutoff)


class BetaSelector(_Selector):
    """Keep the features with the largest absolute standardised PLS coefficients.

    This is the PLS-BETA method of Chong and Jun (2005). For the options, see `PLS.fit` and
    `PLSResults.select`.
    """

    _model_class = PLS

    def __init__(
        self,
        n_select: int | None = None,
        *,
        ncomp: int | None = None,
        max_ncomp: int = 20,
        scale: bool | str = True,
        balance: bool | float = False,
        cv: Any = None,
        rule: str = "min",
        random_state: Any = 0,
        adjust: Sequence[str] = (),
        classes: bool | str = "auto",
    ) -> None:
        self.n_select = n_select
        self.ncomp = ncomp
        self.max_ncomp = max_ncomp
        self.scale = scale
        self.balance = balance
        self.cv = cv
        self.rule = rule
        self.random_state = random_state
        self.adjust = adjust
        self.classes = classes

    def _fit_model(self, model: PLS, options: dict[str, Any]) -> Any:
        n_select = options.pop("n_select")
        return model.fit(**options).select("beta", n_select=n_select)


class LassoSelector(_Selector):
    """Keep the features whose Lasso coefficient is not 0. See `Lasso.fit`."""

    _model_class = Lasso

    def __init__(
        self,
        fraction: float | None = None,
        *,
        lambda_: float | None = None,
        l1_ratio: float = 1,
        tune: str = "lambda",
        cv: Any = None,
        rule: str = "min",
        random_state: Any = 0,
        adjust: Sequence[str] = (),
        classes: bool | str = "auto",
        family: str | None = None,
    ) -> None:
        self.fraction = fraction
        self.lambda_ = lambda_
        self.l1_ratio = l1_ratio
        self.tune = tune
        self.cv = cv
        self.rule = rule
        self.random_state = random_state
        self.adjust = adjust
        self.classes = classes
        self.family = family

    def _max_inferred_classes(self) -> int:
        # For classes the Lasso's path has no end, so a fraction of it implies a numeric response.
        if self.fraction is not None or self.tune != "lambda":
            return 0
        return _MAX_INFERRED_CLASSES

    def __sklearn_is_fitted__(self) -> bool:
        # By default, any attribute that ends in "_" means fitted, and the option lambda_ does.
        return hasattr(self, "support_")


class StepwiseSelector(_Selector):
    """Keep the features in the final model of stepwise regression. See `Stepwise.fit`."""

    _model_class = Stepwise

    def __init__(
        self,
        alpha: float | Sequence[float] | None = None,
        *,
        alpha_remove: float | None = None,
        direction: str = "both",
        criterion: str = "p",
        keep: Sequence[Hashable] = (),
        cv: Any = None,
        rule: str = "min",
        random_state: Any = 0,
        adjust: Sequence[str] = (),
        classes: bool | str = "auto",
        family: str | None = None,
    ) -> None:
        self.alpha = alpha
        self.alpha_remove = alpha_remove
        self.direction = direction
        self.criterion = criterion
        self.keep = keep
        self.cv = cv
        self.rule = rule
        self.random_state = random_state
        self.adjust = adjust
        self.classes = classes
        self.family = family

    def _max_inferred_classes(self) -> int:
        return 2  # Stepwise logistic regression takes only two classes.


class SpikeSlabSelector(_Selector):
    """Keep the features that the spike-and-slab posterior favours. See `SpikeSlab.fit`."""

    _model_class = SpikeSlab

    def __init__(
        self,
        fdr: float | None = None,
        *,
        mc_error: float = DEFAULT_MC_ERROR,
        shapes: bool = True,
        cv: Any = None,
        random_state: Any = 0,
        adjust: Sequence[str] = (),
        family: str | None = None,
    ) -> None:
        self.family = family
        self.fdr = fdr
        self.mc_error = mc_error
        self.shapes = shapes
        self.cv = cv
        self.random_state = random_state
        self.adjust = adjust
