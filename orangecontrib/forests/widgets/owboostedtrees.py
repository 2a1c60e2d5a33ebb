"""The Boosted Trees widget."""

from ..analysis.summary import boosted_summary
from ..engine.work import Progress
from ..learners import BoostedLearner, BoostedModel
from .common.learner_widget import LearnerWidget, Reviewed


class OWBoostedTrees(LearnerWidget):
    name = "Boosted Trees"
    description = "Predict classes or numbers with gradient boosted trees, trained by XGBoost."
    icon = "icons/boosted_trees.svg"
    priority = 20
    keywords = "boosted trees, gradient boosting, xgboost, treenet, brt"

    LEARNER = BoostedLearner
    training_share = 0.5

    @staticmethod
    def review(model: BoostedModel, learner: BoostedLearner, progress: Progress) -> Reviewed:
        return boosted_summary(model, learner, progress), {}
