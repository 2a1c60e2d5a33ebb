"""The engine as scikit-learn estimators."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import r2_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from .boosting import boost, staged_losses
from .coding import Array, Matrix
from .errors import InputError
from .forest import grow_forest
from .out_of_bag import OutOfBag, out_of_bag
from .parameters import BoostedClassSettings, BoostedSettings, ForestClassSettings, ForestSettings, Settings
from .prediction import apply, predict
from .quantiles import QuantileForest, fit_quantiles
from .training import Fit, Training, number_groups
from .work import Progress, silent

_ACCEPTED = {"accept_sparse": ("csr", "csc"), "dtype": (np.float64, np.float32), "ensure_all_finite": "allow-nan"}


@dataclass(eq=False, repr=False, kw_only=True)
class _Estimator(Settings, BaseEstimator):
    #: The columns that hold category codes, as indices or a mask. Any numbers serve as codes.
    categorical_features: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, progress: Progress = silent) -> Self:
        """Rows with the same label in `groups` are sampled and held out together."""
        self.check_settings()
        for name in [name for name in vars(self) if name.endswith("_") or name.startswith("_lazy")]:
            delattr(self, name)
        training = self._training(X, y, sample_weight, groups)
        fit = self._fit(training, progress)
        self._lazy_rows = training, fit
        self.trees_, self.importances_, self.history_ = fit.trees, fit.importances, fit.history
        return self

    def apply(self, X: Any) -> Array:
        """Rows by trees: the leaf that each row reaches."""
        x = self._checked(X)
        return apply(self.trees_, x, self.n_jobs).T

    @property
    def feature_importances_(self) -> Array:
        """Each variable's share of the decrease in impurity, or of the gain."""
        check_is_fitted(self)
        gains = next(iter(self.importances_.values()))
        return gains / (gains.sum() or 1)

    def _fit(self, training: Training, progress: Progress) -> Fit:
        raise NotImplementedError

    def _training(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Training:
        # The rows are kept for figures that are computed on demand: later changes to X must not reach them.
        x, y = validate_data(self, X, y, y_numeric=not is_classifier(self), copy=True, **_ACCEPTED)
        if sample_weight is not None:
            sample_weight = check_array(sample_weight, ensure_2d=False, dtype=np.float64, copy=True)
            if sample_weight.shape != y.shape:
                raise InputError(f"sample_weight needs one number for each of the {len(y)} rows.")
        check_consistent_length(y, groups)
        categorical = np.zeros(x.shape[1], np.bool_)
        if self.categorical_features is not None:
            try:
                categorical[list(self.categorical_features)] = True
            except (IndexError, TypeError):
                raise InputError(
                    f"categorical_features must be indices or a mask of the {x.shape[1]} columns."
                ) from None
        n_classes = 0
        if is_classifier(self):
            check_classification_targets(y)
            self.classes_, y = np.unique(y, return_inverse=True)
            n_classes = len(self.classes_)
        groups = None if groups is None else number_groups(groups)
        training = Training(x, y.astype(np.float64), n_classes, categorical, sample_weight, groups)
        if isinstance(by_label := getattr(self, "class_weight", None), dict):
            return training.weighted_by_class([by_label.get(label, 1.0) for label in self.classes_])
        return training

    def _checked(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_ACCEPTED)

    def _outputs(self, X: Any) -> Array:
        x = self._checked(X)
        return predict(self.trees_, x, self.n_jobs)

    @property
    def _rows(self) -> tuple[Training, Fit]:
        check_is_fitted(self)
        if not hasattr(self, "_lazy_rows"):
            raise AttributeError("A pickled estimator has no training rows. Read this figure before pickling.")
        return self._lazy_rows

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_lazy_rows"}

    def __sklearn_is_fitted__(self) -> bool:
        return "trees_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class _Classifier(ClassifierMixin, _Estimator):
    def predict_proba(self, X: Any) -> Array:
        return self._outputs(X)

    def predict(self, X: Any) -> Array:
        winners = self._outputs(X).argmax(axis=1)
        return self.classes_[winners]


class _Regressor(RegressorMixin, _Estimator):
    def predict(self, X: Any) -> Array:
        return self._outputs(X)[:, 0]


class _Forest(ForestSettings, _Estimator):
    def _fit(self, training: Training, progress: Progress) -> Fit:
        return grow_forest(training, self, progress)

    @cached_property
    def out_of_bag_(self) -> OutOfBag:
        """Predictions and errors by number of trees, computed when first read."""
        return out_of_bag(*self._rows, self.n_jobs)

    @cached_property
    def oob_score_(self) -> float:
        """Out-of-bag accuracy or R², over the rows that some tree left out."""
        found = self.out_of_bag_
        if is_classifier(self) or not found.covered.any():
            return float(1 - found.errors[-1])
        return float(r2_score(self._rows[0].y[found.covered], found.predictions[found.covered, 0]))


@dataclass(eq=False, repr=False, kw_only=True)
class ForestClassifier(ForestClassSettings, _Forest, _Classifier):
    """A random forest for classes."""

    @property
    def oob_decision_function_(self) -> Array:
        return self.out_of_bag_.predictions


@dataclass(eq=False, repr=False, kw_only=True)
class ForestRegressor(_Forest, _Regressor):
    """A random forest for a numeric target."""

    @property
    def oob_prediction_(self) -> Array:
        return self.out_of_bag_.predictions[:, 0]

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """Rows by quantiles of the target, calibrated out of bag."""
        x = self._checked(X)
        if isinstance(self._lazy_quantiles, str):
            raise InputError(self._lazy_quantiles)
        return self._lazy_quantiles.quantiles(self.trees_, x, quantiles, self.n_jobs)

    @cached_property
    def _lazy_quantiles(self) -> QuantileForest | str:
        """What intervals need, or why there can be none."""
        try:
            return fit_quantiles(*self._rows, self.n_jobs)
        except InputError as refusal:
            return str(refusal)

    def __getstate__(self) -> dict[str, Any]:
        kept = {"_lazy_quantiles": self._lazy_quantiles} if self.__sklearn_is_fitted__() else {}
        return super().__getstate__() | kept


class _Boosted(BoostedSettings, _Estimator):
    def _fit(self, training: Training, progress: Progress) -> Fit:
        return boost(training, self, progress)

    @cached_property
    def training_loss_(self) -> Array:
        """Log loss or root mean squared error after each round, computed when first read."""
        training, fit = self._rows
        return staged_losses(fit.trees, fit.trained_part(training), self.n_jobs)


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedClassifier(BoostedClassSettings, _Boosted, _Classifier):
    """Gradient boosted trees for classes."""


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedRegressor(_Boosted, _Regressor):
    """Gradient boosted trees for a numeric target."""
