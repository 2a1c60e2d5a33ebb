"""The ranges in which tuning searches."""

from collections.abc import Mapping
from dataclasses import replace

from AnyQt.QtCore import Qt, Signal
from AnyQt.QtWidgets import QCheckBox, QGridLayout, QLabel, QWidget

from ...analysis.search_space import Space
from ...engine.parameters import Parameter
from .parameter_panel import NumberBox
from .views import tooltip

Range = tuple[bool, float, float, float]  # tuned or not, lowest, highest, step


class SpaceEditor(QWidget):
    edited = Signal(str, object)

    def __init__(self) -> None:
        super().__init__()
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(3)
        self.rows: dict[str, tuple[QCheckBox, list[NumberBox]]] = {}
        self.setMinimumWidth(420)

    def show_ranges(self, declared: Mapping[str, Parameter], ranges: Mapping[str, Range]) -> None:
        while item := self._grid.takeAt(0):
            item.widget().hide()
            item.widget().deleteLater()
        self.rows = {}
        for column, heading in enumerate(("From", "To", "Step") if ranges else (), 1):
            self._grid.addWidget(QLabel(heading), 0, column, Qt.AlignCenter)
        for row, (name, (is_tuned, *limits)) in enumerate(ranges.items(), 1):
            parameter = declared[name]
            assert parameter.bounds is not None
            steps = replace(parameter, bounds=(1 if parameter.is_whole else 0.0001, parameter.bounds[1]))
            check = QCheckBox(parameter.label, checked=is_tuned, toolTip=tooltip(parameter.tooltip))
            starts = (
                replace(parameter, bounds=(0, parameter.bounds[1])) if parameter.names(0) else parameter
            )  # exact bins
            boxes = [NumberBox(starts, digits=5), NumberBox(parameter, digits=5), NumberBox(steps, digits=5)]
            self.rows[name] = check, boxes
            check.toggled.connect(lambda _on, name=name: self._on_edited(name))
            self._grid.addWidget(check, row, 0)
            for column, (box, number) in enumerate(zip(boxes, limits, strict=True), 1):
                box.show_number(number)
                box.setEnabled(is_tuned)
                box.valueChanged.connect(lambda _value, name=name: self._on_edited(name))
                self._grid.addWidget(box, row, column)

    def space(self) -> Space:
        return {
            name: (low.number, high.number, step.number)
            for name, (check, (low, high, step)) in self.rows.items()
            if check.isChecked()
        }

    def _on_edited(self, name: str) -> None:
        check, boxes = self.rows[name]
        for box in boxes:
            box.setEnabled(check.isChecked())
        self.edited.emit(name, (check.isChecked(), *(box.number for box in boxes)))
