"""A confusion matrix as a heat map with totals, or as stacked bars."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyqtgraph as pg
from AnyQt.QtCore import QRectF, Qt
from AnyQt.QtGui import QColor, QPainter

from ...analysis.confusion import VIEWS, Confusion
from ...analysis.metrics import ratio
from ...engine.coding import Array
from .plots import ACCENT, MAIN, Plot, colours

Cell = tuple[int, int]  # actual, predicted

CHARTS = ("Heat map", "Bars by actual class", "Bars by predicted class")


class _CellTexts(pg.GraphicsObject):
    """All the cells' numbers and selection frames as one item, which is far quicker than one each."""

    def __init__(self, plot: Plot, values: Array, counts: Array, as_shares: bool, selected: Collection[Cell]) -> None:
        super().__init__()
        self._plot, self._values, self._counts = plot, values, counts
        self._as_shares, self._selected = as_shares, selected

    def boundingRect(self) -> QRectF:
        return QRectF(-0.5, -0.5, len(self._values) + 1, len(self._values) + 1)

    def _texts(self) -> dict[Cell, str]:
        size, counts = len(self._values), self._counts
        texts = {
            (row, column): f"{self._values[row, column]:.1%}" if self._as_shares else f"{counts[row, column]:,}"
            for row, column in zip(*np.nonzero(counts if size > 10 else ~np.isnan(self._values)), strict=True)
        }
        texts |= {(row, size): f"{total:,}" for row, total in enumerate(counts.sum(axis=1))}
        texts |= {(size, column): f"{total:,}" for column, total in enumerate(counts.sum(axis=0))}
        return texts | {(size, size): f"{counts.sum():,}"}

    def paint(self, painter: QPainter, *_: Any) -> None:
        width, height = (1 / size for size in self._plot.plotItem.vb.viewPixelSize())
        painter.scale(1 / width, 1 / height)  # to pixels, so that text is not stretched

        def area(row: int, column: int) -> QRectF:
            return QRectF((column - 0.5) * width, (row - 0.5) * height, width, height)

        painter.setPen(pg.mkPen(self._plot.ink, width=2))
        for cell in self._selected:
            painter.drawRect(area(*cell).adjusted(1, 1, -1, -1))
        if height < 9:
            return
        font = self._plot.font()
        for cell, text in self._texts().items():
            font.setPixelSize(int(np.clip(min(height * 0.75, 1.55 * width / len(text)), 6, 15)))
            painter.setFont(font)
            painter.drawText(area(*cell), Qt.AlignCenter, text)


class MatrixPlot(Plot):
    def __init__(self) -> None:
        super().__init__()
        self.plotItem.invertY(True)

    def show_confusion(self, confusion: Confusion, chart: str, view: str, selected: Collection[Cell]) -> None:
        self.reset()
        self._confusion, self._chart, self._view = confusion, chart, view
        if chart == CHARTS[0]:
            self._draw_heat_map(selected)
        else:
            self._draw_bars(selected)

    def cells_at(self, x: float, y: float) -> set[Cell]:
        """The cell at a point; for a total, its whole row or column."""
        size, row = len(self._confusion.classes), round(y)
        if self._chart == CHARTS[0]:
            rows, columns = (range(size) if place == size else [place] for place in (row, round(x)))
            return {(i, j) for i in rows for j in columns if 0 <= i < size and 0 <= j < size}
        if not 0 <= row < size or x < 0:
            return set()
        other = int(np.searchsorted(self._lengths()[row].cumsum(), x))
        return set() if other == size else {(row, other) if self._chart == CHARTS[1] else (other, row)}

    def _draw_heat_map(self, selected: Collection[Cell]) -> None:
        classes, counts, size = self._confusion.classes, self._confusion.counts, len(self._confusion.classes)
        values = self._confusion.matrix(self._view).to_numpy(np.float64)
        # The square root keeps a few errors visible beside a large diagonal.
        strength = np.sqrt(np.nan_to_num(ratio(values, np.nanmax(values))))
        pixels = np.where(np.eye(size, dtype=np.bool_)[..., None], MAIN.getRgb(), ACCENT.getRgb())
        pixels[..., 3] = 200 * strength
        zoom = max(1, 400 // size)  # viewers of a saved SVG would blur single pixels
        image = pg.ImageItem(
            pixels.astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1), axisOrder="row-major", levels=None
        )
        image.setRect(QRectF(-0.5, -0.5, size, size))
        self.addItem(image)
        self.addItem(_CellTexts(self, values, counts, self._view != VIEWS[0], selected))
        self.label_axes("Predicted", "Actual")
        self.name_ticks("left", [*classes, "Total"], 22)
        self.name_ticks("bottom", [*classes, "Total" if size < 12 else "Σ"], max(3, 64 // (size + 1)))
        self.frame((-0.5, size + 0.5), (-0.5, size + 0.5))

    def _lengths(self) -> Array:
        counts = self._confusion.counts if self._chart == CHARTS[1] else self._confusion.counts.T
        return (
            counts if self._view == VIEWS[0] else np.nan_to_num(100 * ratio(counts, counts.sum(axis=1, keepdims=True)))
        )

    def _draw_bars(self, selected: Collection[Cell]) -> None:
        classes, lengths, by_actual = self._confusion.classes, self._lengths(), self._chart == CHARTS[1]
        inks, ends = colours(len(classes)), lengths.cumsum(axis=1)

        def bars(rows: Array, parts: Array, **style: Any) -> None:
            self.addItem(pg.BarGraphItem(x1=ends[rows, parts], width=lengths[rows, parts], y=rows, height=0.7, **style))

        rows, parts = np.nonzero(lengths)
        brushes = [pg.mkBrush(ink) for ink in inks]
        bars(rows, parts, brushes=[brushes[part] for part in parts], pen=pg.mkPen(None))
        if selected:
            bars(
                *np.array(list(selected)).T[:: 1 if by_actual else -1],
                brush=QColor(0, 0, 0, 0),
                pen=pg.mkPen(self.ink, width=2),
            )
        amount = "Rows" if self._view == VIEWS[0] else "Share (%)"
        self.label_axes(
            f"{amount}, coloured by {'predicted' if by_actual else 'actual'} class",
            "Actual" if by_actual else "Predicted",
        )
        self.name_ticks("left", classes, 22)
        self.show_legend(dict(zip(classes, inks, strict=True)))
        self.frame_data([0, ends.max()], [-0.5, len(classes) - 0.5])
