"""Orange's controls, with a tooltip that cannot be forgotten."""

from collections.abc import Callable, Sequence
from typing import Any

from AnyQt.QtCore import Qt
from AnyQt.QtWidgets import QComboBox, QPushButton, QWidget
from Orange.widgets import gui

from .views import tooltip

Callback = Callable[[], object]

DECIMAL_MARKS = {"Automatic": None, "Point": ".", "Comma": ","}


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


def interval(box: QWidget, widget: Any, wanted: str, percent: str, callback: Callback) -> QWidget:
    """A tick box and a level, for the two settings that are named. Returns their row."""
    tip, row = "For a numeric target: bounds that should hold this share of the true values.", gui.hBox(box)
    options: dict[str, Any] = {"step": 1, "decimals": 1, "checked": wanted, "checkCallback": callback}
    number(row, widget, percent, "Prediction interval (%):", (1.0, 99.9), tip, callback, **options)
    return row


def threshold(box: QWidget, widget: Any, callback: Callback) -> None:
    """For the widget's setting `threshold`, where 0 is automatic."""
    tip = (
        "Presence, or else the second of two classes, is predicted from this probability. Automatic is the best "
        "threshold on held-out rows for presence against background, and otherwise the likelier class."
    )
    spin = number(box, widget, "threshold", "Threshold:", (0.0, 1.0), tip, callback, decimals=3, controlWidth=110)
    spin.setSpecialValueText("Automatic")


def decimal_mark(box: QWidget, widget: Any, callback: Callback) -> None:
    """For the widget's setting `decimal`, a key of DECIMAL_MARKS."""
    tip = "For tables in which 1,234 could mean either."
    choice(box, widget, "decimal", list(DECIMAL_MARKS), tip, callback, "Decimal mark:")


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
