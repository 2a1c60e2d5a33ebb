"""Arrays in, arrays out: growing, boosting and walking trees. No Orange, no Qt."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from .estimators import BoostedClassifier, BoostedRegressor, ForestClassifier, ForestRegressor

__all__ = ["BoostedClassifier", "BoostedRegressor", "ForestClassifier", "ForestRegressor", "InputError"]


def __getattr__(name: str) -> Any:
    """The estimators need scikit-learn, which the processes that compile the kernels should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".estimators", __name__), name)
