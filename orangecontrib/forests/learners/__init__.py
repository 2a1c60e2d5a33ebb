"""Orange learners and models: preprocessing, matching variables, and the model file."""

from .learner import BoostedLearner, EnsembleLearner, ForestLearner
from .model import BoostedModel, EnsembleModel, ForestModel, load_model

__all__ = [
    "BoostedLearner",
    "BoostedModel",
    "EnsembleLearner",
    "EnsembleModel",
    "ForestLearner",
    "ForestModel",
    "load_model",
]
