"""Controls that several map widgets have."""

from collections.abc import Callable
from typing import Any

from AnyQt.QtWidgets import QLineEdit, QWidget
from Orange.widgets import gui

from ..common.controls import number
from ..common.views import tooltip


def crs_entry(box: QWidget, widget: Any, callback: Callable[[], object]) -> QLineEdit:
    """For the widget's setting `crs`."""
    entry = gui.lineEdit(box, widget, "crs", callback=callback, callbackOnType=False)
    entry.setPlaceholderText("As in the file, or such as EPSG:4326")
    entry.setToolTip(
        tooltip(
            "Says which system the coordinates are in, where the file says nothing or is wrong: an EPSG code, "
            "a PROJ string or WKT. It moves nothing. Layers in different systems are aligned without it."
        )
    )
    return entry


def cell_size_entry(box: QWidget, widget: Any, callback: Callable[[], object]) -> None:
    """For the widget's setting `cell_size`, where 0 is the coarsest raster's."""
    tip = "In the units of the first raster's coordinate system: usually metres, or degrees."
    spin = number(
        box, widget, "cell_size", "Cell size:", (0.0, 1e7), tip, callback, step=10.0, decimals=6, controlWidth=110
    )
    spin.setSpecialValueText("Coarsest")
