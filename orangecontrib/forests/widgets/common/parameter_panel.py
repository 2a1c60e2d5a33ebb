"""Controls for declared parameters."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from AnyQt.QtCore import QSignalBlocker, Qt, Signal
from AnyQt.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from ...engine.parameters import Parameter
from .views import tooltip


class NumberBox(QDoubleSpinBox):
    """A number within a parameter's bounds, in the parameter's own unit."""

    def __init__(self, parameter: Parameter, digits: int = 7) -> None:
        super().__init__(keyboardTracking=False, alignment=Qt.AlignRight, focusPolicy=Qt.StrongFocus)
        assert parameter.bounds is not None
        self._is_whole, self._factor = parameter.is_whole, 100 if parameter.percent else 1
        self.setDecimals(0 if parameter.is_whole else 2 if parameter.percent else 4)
        self.setRange(*(bound * self._factor for bound in parameter.bounds))
        self.setSingleStep(5 if parameter.percent else 0.05 if parameter.bounds[1] <= 1 else 1)
        self.setSuffix(" %" if parameter.percent else "")
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("0" * digits) + 28)

    @property
    def number(self) -> float:
        return round(self.value()) if self._is_whole else round(self.value() / self._factor, 6)

    def show_number(self, number: float) -> None:
        with QSignalBlocker(self):
            self.setValue(number * self._factor)

    def textFromValue(self, value: float) -> str:
        text = super().textFromValue(value)
        return text.rstrip("0").rstrip(self.locale().decimalPoint()) if self.decimals() else text

    def wheelEvent(self, event: Any) -> None:
        """Scrolling the settings must not change them."""
        if self.hasFocus():
            super().wheelEvent(event)
        else:
            event.ignore()


class ParameterControl(QWidget):
    """A check box, a choice, a number, or a choice that includes a number."""

    edited = Signal(object)

    def __init__(self, parameter: Parameter) -> None:
        super().__init__(toolTip=tooltip(parameter.tooltip))
        self._parameter, self._choices = parameter, list(parameter.choices)
        self.check = QCheckBox(parameter.label) if parameter.is_switch else None
        self.combo = QComboBox() if parameter.choices and not parameter.is_switch else None
        self.spin = NumberBox(parameter) if parameter.bounds else None
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        if self.check is not None:
            self.check.toggled.connect(self._emit)
            layout.addWidget(self.check)
        if self.combo is not None:
            self.combo.addItems([*parameter.choices.values(), *["Set to"] * (self.spin is not None)])
            self.combo.currentIndexChanged.connect(self._emit)
            layout.addWidget(self.combo, 1)
        if self.spin is not None:
            start = parameter.default if not parameter.names(parameter.default) else parameter.suggested or -math.inf
            self.spin.show_number(start)
            self.spin.valueChanged.connect(self._emit)
            layout.addWidget(self.spin, 0, Qt.AlignRight)

    @property
    def value(self) -> Any:
        if self.check is not None:
            return self._choices[self.check.isChecked()]
        if self.combo is not None and self.combo.currentIndex() < len(self._choices):
            return self._choices[self.combo.currentIndex()]
        assert self.spin is not None
        return self.spin.number

    def show_value(self, value: Any) -> None:
        named = self._parameter.names(value)
        with QSignalBlocker(self):
            if self.check is not None:
                self.check.setChecked(value == self._choices[1])
            if self.combo is not None:
                self.combo.setCurrentIndex(self._choices.index(value) if named else self.combo.count() - 1)
            if self.spin is not None:
                self.spin.setVisible(not named)
                if not named and isinstance(value, int | float):
                    self.spin.show_number(value)

    def _emit(self) -> None:
        self.edited.emit(self.value)


class ParameterPanel(QWidget):
    """Basic parameters in view, the rest folded away. It edits a dict of those that are not automatic."""

    edited = Signal(object)

    def __init__(self, declared: Mapping[str, Parameter], changed: Mapping[str, Any]) -> None:
        super().__init__()
        self._declared = declared
        self.controls = {name: ParameterControl(parameter) for name, parameter in declared.items()}
        self._labels = {
            name: QLabel(f"{parameter.label}:", toolTip=tooltip(parameter.tooltip))
            for name, parameter in declared.items()
            if not parameter.is_switch
        }
        self.replicable = QCheckBox("Replicable training", toolTip=tooltip(declared["random_state"].tooltip))
        self.replicable.clicked.connect(lambda on: self._set("random_state", 0 if on else None))
        self.more = QToolButton(checkable=True, autoRaise=True, toolButtonStyle=Qt.ToolButtonTextBesideIcon)
        self.more.setToolTip("Show or hide the settings that are rarely needed.")
        self.restore = QPushButton("Automatic", autoDefault=False, toolTip="Return every setting to its default.")
        self.restore.clicked.connect(lambda: self._change({}))
        self._folded = QWidget(visible=False)
        self.more.toggled.connect(self._unfold)

        basic, folded, buttons = QFormLayout(), QFormLayout(self._folded), QHBoxLayout()
        for name in sorted(declared, key=lambda name: name in ("random_state", "n_jobs")):
            self.controls[name].edited.connect(lambda value, name=name: self._set(name, value))
            row = [self._labels[name]] if name in self._labels else []
            (basic if declared[name].basic else folded).addRow(*row, self.controls[name])
        basic.addRow(self.replicable)
        buttons.addWidget(self.more)
        buttons.addStretch()
        buttons.addWidget(self.restore)
        layout = QVBoxLayout(self)
        layout.addLayout(basic)
        layout.addLayout(buttons)
        layout.addWidget(self._folded)
        for each in (layout, basic, folded):
            each.setContentsMargins(0, 0, 0, 0)
            each.setSpacing(4)
        self._unfold(False)
        self.show_values(changed)

    def show_values(self, changed: Mapping[str, Any]) -> None:
        self._changed = dict(changed)
        for name, parameter in self._declared.items():
            self.controls[name].show_value(changed.get(name, parameter.default))
        self.replicable.setChecked(changed.get("random_state", 0) is not None)
        self.restore.setEnabled(bool(changed))
        n_hidden = sum(not parameter.basic for name, parameter in self._declared.items() if name in changed)
        self.more.setText(f"More ({n_hidden} changed)" if n_hidden else "More settings")

    def enable_only(self, names: Collection[str]) -> None:
        for name, control in [*self.controls.items(), *self._labels.items()]:
            control.setEnabled(name in names)

    def _set(self, name: str, value: Any) -> None:
        others = {other: kept for other, kept in self._changed.items() if other != name}
        self._change(others if value == self._declared[name].default else others | {name: value})

    def _change(self, changed: dict[str, Any]) -> None:
        self.show_values(changed)
        self.edited.emit(changed)

    def _unfold(self, shown: bool) -> None:
        self.more.setArrowType(Qt.DownArrow if shown else Qt.RightArrow)
        self._folded.setVisible(shown)
