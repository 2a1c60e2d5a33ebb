"""The Pick Tree widget."""

from typing import Any

from Orange.base import Model
from Orange.data import Table
from Orange.tree import TreeModel
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, Output

from ..engine.errors import InputError
from ..engine.parameters import MAX_TREES
from ..learners import EnsembleModel
from ..learners.single_tree import SingleTree
from .common.base import Findings, ForestWidget, Job
from .common.controls import number
from .common.views import TextLabel, add


class OWPickTree(ForestWidget):
    name = "Pick Tree"
    description = "Take one tree out of a forest or a boosted model, for Tree Viewer."
    icon = "icons/pick_tree.svg"
    priority = 48
    keywords = "pick tree, single tree, cart, tree viewer, rules, select"
    want_main_area = resizing_enabled = False

    class Inputs:
        model = Input("Model", Model, default=True)
        data = Input("Data", Table)

    class Outputs:
        tree = Output("Tree", TreeModel, dynamic=False)

    #: From 1.
    tree_number = Setting(1, schema_only=True)
    most_levels = Setting(8)

    def __init__(self) -> None:
        super().__init__()
        self.model = self.data = None
        self.tree: SingleTree | None = None
        box = gui.vBox(self.controlArea, True)
        number(box, self, "tree_number", "Tree:", (1, MAX_TREES), "In the order in which they were grown.", self._pick)
        tip = "Deeper nodes are not drawn, as Tree Viewer is slow with thousands. Predictions use the whole tree."
        number(box, self, "most_levels", "Levels, at most:", (1, 100), tip, self._pick)
        self.label = add(box, TextLabel())
        self.label.setMinimumWidth(280)
        self.clear_results()

    def handleNewSignals(self) -> None:
        self._pick()

    def _pick(self) -> None:
        self.clear_results()
        model, data, tree_number, most_levels = self.model, self.data, self.tree_number, self.most_levels
        if model is None:
            self.stop()
            return

        def work(_job: Job) -> tuple[Any, ...]:
            if not isinstance(model, EnsembleModel):
                raise InputError("Trees can be picked from this add-on's Random Forest and Boosted Trees only.")
            if data is None and model.source is None:
                raise InputError("This model does not carry its training rows. Connect data.")
            if data is not None and not len(data):
                raise InputError("The data has no rows.")
            tree = SingleTree(model, tree_number - 1, data, most_levels)
            return tree, tree.describe()

        self.run(work, lambda result: self._show(*result))

    def _show(self, tree: SingleTree, description: str) -> None:
        self.tree = tree
        self.label.setText(description)
        cut, first = f"Only the top {self.most_levels} levels are drawn.", "The first of the targets is shown."
        self.tell(notes=[cut * tree.is_cut, first * (len(tree.ensemble.domain.class_vars) > 1)])
        self.Outputs.tree.send(tree)

    def clear_results(self) -> None:
        self.tree = None
        self.label.setText("Connect a model." if self.model is None else "")

    def findings(self) -> Findings:
        return {} if self.tree is None else {"Tree": self.label.text()}
