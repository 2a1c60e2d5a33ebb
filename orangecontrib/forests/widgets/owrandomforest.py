"""The Random Forest widget."""

from Orange.data import Table
from Orange.evaluation import Results
from Orange.widgets.utils.owlearnerwidget import OWBaseLearner
from Orange.widgets.widget import Output

from ..analysis.frames import as_table
from ..analysis.results import as_results
from ..analysis.scoring import score_out_of_bag
from ..analysis.summary import forest_summary, tree_statistics
from ..engine.work import Progress
from ..learners import ForestLearner, ForestModel
from .common.base import Findings
from .common.learner_widget import LearnerWidget, Reviewed


def _results(model: ForestModel) -> Results | None:
    """Orange's evaluation results hold one target."""
    return as_results([score_out_of_bag(model)]) if model.domain.class_var and model.figure("oob_rows") else None


class OWRandomForest(LearnerWidget):
    name = "Random Forest"
    description = "Predict classes or numbers with a fast random forest, and see its out-of-bag error."
    icon = "icons/random_forest.svg"
    priority = 10
    keywords = "random forest, bagging, random trees, ensemble, out-of-bag, cart"

    LEARNER = ForestLearner
    training_share = 0.8

    class Outputs(OWBaseLearner.Outputs):
        results = Output("Evaluation Results", Results)
        statistics = Output("Tree Statistics", Table)

    @staticmethod
    def review(model: ForestModel, _learner: ForestLearner, progress: Progress) -> Reviewed:
        summary = forest_summary(model, progress)
        return summary, {"results": _results(model), "statistics": as_table(tree_statistics(model), "Tree statistics")}

    def learner_name_changed(self) -> None:
        super().learner_name_changed()
        if self.view.summary is not None:
            self.Outputs.results.send(_results(self.model))

    def findings(self) -> Findings:
        mean_tree = {} if self.model is None else {"Trees": tree_statistics(self.model).tail(1)}
        return {**super().findings(), **mean_tree}
