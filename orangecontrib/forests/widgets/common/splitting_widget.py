"""What Validate and Tune share: data, a learner, and a way to split the rows."""

from collections.abc import Sequence

from AnyQt.QtWidgets import QWidget
from Orange.base import Learner
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input

from ...analysis.splits import BLOCKS, GROUPS, HOLD_OUT, MAX_RUNS, Scheme
from ...learners.matching import columns_of
from .base import ForestWidget
from .controls import choice, number
from .keyed_combo import keyed_choice


class SplittingWidget(ForestWidget, openclass=True):
    class Inputs:
        data = Input("Data", Table)
        learner = Input("Learner", Learner)

    method: str
    n_folds: int
    group_column = Setting("", schema_only=True)
    #: 0 takes the suggested size.
    block_size = Setting(0.0, schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.data: Table | None = None
        self.learner: Learner | None = None

    def add_split_controls(self, box: QWidget, methods: Sequence[str]) -> None:
        tip = "Use groups or spatial blocks when related or nearby rows are alike: random splits then flatter."
        choice(box, self, "method", methods, tip, self.settings_changed)
        tip = "Rows with the same value are held out together."
        self.group_columns = keyed_choice(box, self, "group_column", {}, tip, self.settings_changed)
        self._folds_box, self._block_box = gui.vBox(box), gui.vBox(box)
        tip = "The rows are cut into this many parts, and each validates once."
        number(self._folds_box, self, "n_folds", "Folds:", (2, MAX_RUNS), tip, self.settings_changed)
        tip = "The side of a block, in metres where the coordinate system is known. 0 suggests one from the data."
        options = {"step": 100, "decimals": 1, "controlWidth": 110}
        size = number(
            self._block_box, self, "block_size", "Block size:", (0.0, 1e8), tip, self.settings_changed, **options
        )
        size.setSpecialValueText("Suggested")

    def update_controls(self) -> None:
        self.group_columns.parentWidget().setVisible(self.method == GROUPS)
        self._folds_box.setVisible(self.method != HOLD_OUT)
        self._block_box.setVisible(self.method == BLOCKS)

    def scheme(self) -> Scheme:
        return Scheme(
            self.method, n_folds=self.n_folds, group_column=self.group_column, block_size=self.block_size or None
        )

    def settings_changed(self) -> None:
        raise NotImplementedError

    @Inputs.data
    def set_data(self, data: Table | None) -> None:
        self.data = data
        columns = [] if data is None else [c for c in columns_of(data.domain) if c not in data.domain.class_vars]
        names = [column.name for column in sorted(columns, key=lambda column: column.is_continuous)]
        self.group_columns.offer({"": "(choose a column)"} | {name: name for name in names})
