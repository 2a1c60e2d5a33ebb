"""Arrays in, arrays out: growing, boosting and walking trees. No Orange, no Qt."""

from .errors import InputError
from .estimators import BoostedClassifier, BoostedRegressor, ForestClassifier, ForestRegressor

__all__ = ["BoostedClassifier", "BoostedRegressor", "ForestClassifier", "ForestRegressor", "InputError"]
