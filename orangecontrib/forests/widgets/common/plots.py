"""Plots that follow the light or dark theme and show users' text as text."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import pyqtgraph as pg
from AnyQt.QtCore import QEvent, QPointF, QSizeF, Qt, Signal
from AnyQt.QtGui import QColor, QPalette, qGray
from Orange.widgets.utils.colorpalettes import LimitedDiscretePalette
from Orange.widgets.visualize.utils.plotutils import PlotWidget

from ...engine.coding import Array

MAIN, ACCENT, NEUTRAL = QColor("#3f9b54"), QColor("#e8871e"), QColor("#8a8f94")
MOST_IN_LEGEND = 12


def colours(count: int) -> list[QColor]:
    """Orange's colours for this many classes, with its yellow and lime darkened to show as lines on white."""
    return [ink.darker(125) if qGray(ink.rgb()) > 185 else ink for ink in LimitedDiscretePalette(count).qcolors]


def shortened(text: str, most: int = 32) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


class Plot(PlotWidget):
    #: A left click: x and y in the data's units, and whether Ctrl or Shift asks to add to a selection.
    clicked = Signal(float, float, bool)

    def __init__(self, bottom: str = "", left: str = "") -> None:
        super().__init__(enableMenu=False)
        self.setMinimumSize(240, 160)
        self.setAntialiasing(True)
        self.plotItem.hideButtons()
        self.plotItem.setContentsMargins(6, 10, 14, 4)
        self.plotItem.setMouseEnabled(x=False, y=False)
        self.plotItem.vb.disableAutoRange()
        self._legend = pg.LabelItem(justify="left")
        self.plotItem.layout.addItem(self._legend, 2, 3, Qt.AlignTop)
        self.scene().sigMouseClicked.connect(self._on_click)
        self.label_axes(bottom, left)
        self.reset()

    @property
    def ink(self) -> QColor:
        """The colour of text and fine lines."""
        return self.palette().color(QPalette.Text)

    def label_axes(self, bottom: str = "", left: str = "") -> None:
        for side, text in (("bottom", bottom), ("left", left)):
            self.getAxis(side).enableAutoSIPrefix(False)
            self.getAxis(side).setStyle(maxTickLevel=1)
            self.getAxis(side).setLabel(escape(text) or None)
            self.getAxis(side).resizeEvent()  # which centres the label

    def name_ticks(self, side: str, names: Sequence[str], most: int = 32) -> None:
        """Name the positions 0, 1, 2, ... of an axis."""
        axis, texts = self.getAxis(side), [shortened(name, most) for name in names]
        axis.setTicks([list(enumerate(texts))])
        axis.setStyle(tickLength=0, hideOverlappingLabels=False)
        if side == "left":
            widest = max((self.fontMetrics().horizontalAdvance(text) for text in texts[:200]), default=0)
            axis.setWidth(widest + (34 if axis.labelText else 14))

    def show_legend(self, entries: Mapping[str, QColor]) -> None:
        self._entries = shown = dict(list(entries.items())[:MOST_IN_LEGEND])
        lines = [
            f'<span style="color: {ink.name()}">■</span> {escape(shortened(name, 22))}' for name, ink in shown.items()
        ]
        self._legend.setText("<br>".join(lines), color=self.ink)
        size = self._legend.itemRect().size() if lines else QSizeF(0, 0)
        self._legend.setMinimumSize(size)
        self._legend.setMaximumSize(size)

    def add_line(self, x: Array, y: Array, colour: QColor, width: float = 2) -> None:
        step = len(x) // 1000 + 1  # thick antialiased lines of many points are slow to draw
        self.addItem(
            pg.PlotCurveItem(x[::step], y[::step], pen=pg.mkPen(colour, width=width), connect="finite", antialias=True)
        )

    def add_points(self, x: Array, y: Array, colour: QColor = MAIN, most: int = 3000) -> None:
        """At most `most` of them, evenly picked."""
        step, fill = len(x) // most + 1, QColor(colour)
        fill.setAlpha(220 if len(x) < 200 else 120)
        self.addItem(pg.ScatterPlotItem(x[::step], y[::step], size=7 if len(x) < 200 else 5, pen=None, brush=fill))

    def frame_data(self, x: Any, y: Any) -> None:
        """Show the range of these values."""
        ranges = []
        for values in (x, y):
            finite = np.asarray(values, np.float64)[np.isfinite(values)]
            low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
            ranges.append((low, high) if high > low else (low - 0.5, high + 0.5))
        self.frame(ranges[0], ranges[1], padding=0.03)

    def frame(self, x_range: Sequence[float], y_range: Sequence[float], padding: float = 0) -> None:
        self.setRange(xRange=x_range, yRange=y_range, padding=padding)
        for side in ("left", "bottom"):
            self.getAxis(side).setOpacity(1)

    def reset(self) -> None:
        """Blank until the next `frame`, since axes from 0 to 1 would mean nothing."""
        self.plotItem.clear()
        self.show_legend({})
        self.frame_data([0, 1], [0, 1])
        for side in ("left", "bottom"):
            self.getAxis(side).setTicks(None)
            self.getAxis(side).setOpacity(0)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.PaletteChange and "_entries" in vars(self):
            self.show_legend(self._entries)

    def _on_click(self, event: Any) -> None:
        if event.button() == Qt.LeftButton:
            point: QPointF = self.plotItem.vb.mapSceneToView(event.scenePos())
            self.clicked.emit(point.x(), point.y(), bool(event.modifiers() & (Qt.ControlModifier | Qt.ShiftModifier)))
