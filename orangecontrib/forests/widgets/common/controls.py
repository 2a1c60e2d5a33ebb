"""Orange's controls, with a tooltip that cannot be forgotten."""

from collections.abc import Callable, Sequence
from typing import Any

from AnyQt.QtCore import Qt
from AnyQt.QtWidgets import QComboBox, QPushButton, QWidget
from Orange.widgets import gui

from .views import tooltip

Callback = Callable[[], object]


def choice(
    box: QWidget,
    widget: Any,
    setting: str,
    items: Sequence[str],
    tip: str,
    callback: Callback,
    label: str | None = None,
) -> QComboBox:
    """A combo box whose setting is the chosen text."""
    return gui.comboBox(
        box,
        widget,
        setting,
        label=label,
        items=items,
        sendSelectedValue=True,
        callback=callback,
        tooltip=tooltip(tip),
        orientation=Qt.Horizontal,
    )


def number(
    box: QWidget,
    widget: Any,
    setting: str,
    label: str,
    bounds: tuple[float, float],
    tip: str,
    callback: Callback,
    **options: Any,
) -> Any:
    """A spin box, for whole numbers if the bounds are ints. It calls back when an entry is finished."""
    kind = type(bounds[0])
    options = {"step": 1 if kind is int else 0.05, "controlWidth": 80} | options
    spin = gui.spin(
        box,
        widget,
        setting,
        *bounds,
        label=label,
        spinType=kind,
        callback=callback,
        tooltip=tooltip(tip),
        alignment=Qt.AlignRight,
        **options,
    )
    (spin[-1] if isinstance(spin, tuple) else spin).setKeyboardTracking(False)
    return spin


def switch(box: QWidget, widget: Any, setting: str, label: str, tip: str, callback: Callback) -> Any:
    return gui.checkBox(box, widget, setting, label, callback=callback, tooltip=tooltip(tip))


def button(box: QWidget, label: str, tip: str, callback: Callback) -> QPushButton:
    made = QPushButton(label, autoDefault=False, toolTip=tooltip(tip))
    made.clicked.connect(lambda: callback())
    box.layout().addWidget(made)
    return made


def fill_combo(combo: QComboBox, items: Sequence[str], current: int) -> None:
    """For lists that depend on the data. Connect to `activated`, which this does not emit."""
    combo.setSizeAdjustPolicy(QComboBox.AdjustToMinimumContentsLengthWithIcon)
    combo.setMinimumContentsLength(12)
    combo.clear()
    combo.addItems(items)
    combo.setCurrentIndex(current)
