"""A map's legend. It is part of the scene, so that saved images and reports have it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyqtgraph as pg
from AnyQt.QtCore import QRectF, Qt
from AnyQt.QtGui import QColor, QFontMetrics, QLinearGradient, QPainter, QPalette

from ...engine.coding import Array
from ...geo.display import Colour

_WIDEST, _BAR = 190, 170


class Legend(pg.GraphicsWidget):
    def __init__(self, view: Any) -> None:
        super().__init__()
        self._view = view
        self.describe()

    def describe(
        self,
        title: str = "",
        ramp: tuple[Array, Array] | None = None,
        classes: Mapping[str, Colour] | None = None,
        features: Mapping[str, Colour] | None = None,
    ) -> None:
        """`ramp` is the values at its ends, and its colours."""
        self.title, self._ramp = title, ramp
        self.ticks = (
            [] if ramp is None else [_number(value, ramp[0]) for value in np.linspace(ramp[0][1], ramp[0][0], 5)]
        )
        self.entries = [
            (label, colour, group is features)
            for group in (classes, features)
            for label, colour in (group or {}).items()
        ]
        texts = [title, *self.ticks, *(label for label, _, _ in self.entries)]
        widest = max(QFontMetrics(self.font()).horizontalAdvance(text) for text in texts)
        self.setFixedWidth(min(widest, _WIDEST) + 34 if widest else 0)
        self.update()

    def paint(self, painter: QPainter, *_: Any) -> None:
        metrics, ink = QFontMetrics(self.font()), self._view.palette().color(QPalette.Text)
        line, width = metrics.height() + 3, self.width()
        painter.setFont(self.font())
        painter.setRenderHint(QPainter.Antialiasing)

        def write(left: float, top: float, text: str) -> None:
            painter.setPen(ink)
            shown = metrics.elidedText(" ".join(text.split()), Qt.ElideMiddle, int(width - left))
            painter.drawText(QRectF(left, top, width - left, line), Qt.AlignVCenter, shown)

        write(10, 0, self.title)
        top = line + 4.0 if self.title else 0
        if self._ramp is not None:
            gradient = QLinearGradient(0, top + line / 2 + _BAR, 0, top + line / 2)
            gradient.setStops(
                [(shade / 255, QColor(*self._ramp[1][shade, :3].tolist())) for shade in range(0, 256, 15)]
            )
            painter.fillRect(QRectF(10, top + line / 2, 14, _BAR), gradient)
            for number, text in enumerate(self.ticks):
                write(30, top + number * _BAR / 4, text)
            top += _BAR + line + 8
        room = max(1, int((self.height() - top) // line))
        shown = self.entries if len(self.entries) <= room else self.entries[: room - 1]
        for number, (label, colour, is_feature) in enumerate(shown):
            painter.setBrush(QColor(*colour))
            painter.setPen(QColor(110, 110, 110))
            (painter.drawEllipse if is_feature else painter.drawRect)(
                QRectF(11, top + number * line + line / 2 - 6, 12, 12)
            )
            write(30, top + number * line, label)
        if len(shown) < len(self.entries):
            write(10, top + len(shown) * line, f"and {len(self.entries) - len(shown):,} more")


def _number(value: float, limits: Array) -> str:
    """With the digits that tell the ticks apart."""
    span = float(limits[1] - limits[0]) or 1
    decimals = max(0, 2 - int(np.floor(np.log10(span))))
    grouping = "," * bool(np.abs(limits).max() >= 10_000)  # years have none
    return f"{value:{grouping}.{decimals}f}" if decimals < 7 and abs(value) < 1e10 else f"{value:.4g}"
