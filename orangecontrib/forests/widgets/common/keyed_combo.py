"""A combo box whose setting is a key, so that its labels can be reworded without breaking saved workflows."""

from collections.abc import Callable, Mapping
from typing import Any

from AnyQt.QtWidgets import QComboBox, QWidget
from Orange.widgets import gui

from .controls import fill_combo
from .views import add, tooltip


class KeyedCombo(QComboBox):
    def __init__(self, widget: Any, setting: str, callback: Callable[[], object]) -> None:
        super().__init__()
        self._widget, self._setting, self._callback, self._keys = widget, setting, callback, list[str]()
        self.activated.connect(lambda index: self.choose(self._keys[index]))

    @property
    def key(self) -> str:
        """The setting if it is on offer, else the first key. The setting stays, for data that come later."""
        return self._keys[self.currentIndex()] if self._keys else ""

    def offer(self, labels: Mapping[str, str]) -> None:
        self._keys, wanted = list(labels), getattr(self._widget, self._setting)
        fill_combo(self, list(labels.values()), self._keys.index(wanted) if wanted in labels else 0)

    def choose(self, key: str) -> None:
        setattr(self._widget, self._setting, key)
        self.setCurrentIndex(self._keys.index(key))
        self._callback()


def keyed_choice(
    box: QWidget,
    widget: Any,
    setting: str,
    labels: Mapping[str, str],
    tip: str,
    callback: Callable[[], object],
    label: str = "",
) -> KeyedCombo:
    row, combo = gui.hBox(box), KeyedCombo(widget, setting, callback)
    if label:
        gui.widgetLabel(row, label, labelWidth=70)
    combo.setToolTip(tooltip(tip))
    combo.offer(labels)
    return add(row, combo, 1)
