"""Response curves as small multiples, and a two-variable heat map."""

import math
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import pyqtgraph as pg
from AnyQt.QtCore import QEvent, QRectF, Qt
from AnyQt.QtGui import QColor, QFont, QPalette
from AnyQt.QtWidgets import QGraphicsGridLayout
from Orange.data import Variable
from Orange.widgets.visualize.utils.plotutils import AxisItem, GraphicsView

from ...analysis.curves import Curve, Surface
from ...analysis.frames import as_text
from ...engine.coding import Array
from .plots import MOST_IN_LEGEND, NEUTRAL, Plot, shortened
from .views import tooltip

_RUG_MARKS = 200
_PIXELS = 400
_SHADES = pg.colormap.get("viridis")


def _faded(colour: QColor, alpha: int) -> QColor:
    return QColor(colour.red(), colour.green(), colour.blue(), alpha)


def _positions(variable: Variable, points: Array) -> Array:
    return np.arange(len(points), dtype=np.float64) if variable.is_discrete else points


def _label_axis(axis: pg.AxisItem, variable: Variable, points: Array, letters: int) -> None:
    """`letters` is about how many fit along the axis."""
    axis.enableAutoSIPrefix(False)
    axis.setLabel(escape(shortened(variable.name)))
    axis.setStyle(maxTickLevel=1, hideOverlappingLabels=True)
    if variable.is_discrete:
        upright = axis.orientation == "left"
        step = -(-len(points) // (30 if upright else max(letters // 4, 1)))
        most = 16 if upright else max(3, letters * step // len(points))
        axis.setTicks([[(i, shortened(variable.str_val(points[i]), most)) for i in range(0, len(points), step)]])
        axis.setStyle(hideOverlappingLabels=False)
    elif variable.is_time:
        moments = np.linspace(points[0], points[-1], 2 * max(letters // 20, 1) + 1)[1::2]
        axis.setTicks([[(moment, variable.str_val(round(moment))) for moment in moments]])


class Panel(pg.ViewBox):
    """A view with two axes. pyqtgraph's own plots take long to make, since each builds a hidden menu."""

    def __init__(self, layout: QGraphicsGridLayout, row: int, column: int) -> None:
        super().__init__(enableMouse=False, enableMenu=False)
        self.disableAutoRange()
        self.left, self.bottom = (AxisItem(side, linkView=self) for side in ("left", "bottom"))
        layout.addItem(self.left, 2 * row, 2 * column)
        layout.addItem(self, 2 * row, 2 * column + 1)
        layout.addItem(self.bottom, 2 * row + 1, 2 * column + 1)
        layout.setRowSpacing(2 * row + 1, 16)
        layout.setColumnSpacing(2 * column + 1, 8)


class CurveGrid(GraphicsView):
    """All panels share one vertical scale, so that a variable that matters little looks flat."""

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(360, 240)
        self.setAntialiasing(True)
        self.panels: list[Panel] = []
        self._texts: list[pg.LabelItem] = []
        self.figure = pg.GraphicsLayout()
        self.setCentralItem(self.figure)

    def reset(self) -> None:
        self.figure.clear()
        self.panels, self._texts = [], []

    def show_curves(self, curves: Sequence[Curve], lines: Mapping[int, tuple[str, QColor]], unit: str) -> None:
        """`lines` gives the outputs to draw, each with its name and colour."""
        self.reset()
        shown = [
            (curve.mean if curve.individual is None or len(lines) > 1 else curve.individual)[..., list(lines)]
            for curve in curves
        ]
        values = np.concatenate(
            [each.ravel() for each in shown] + [curve.mean[:, list(lines)].ravel() for curve in curves]
        )
        low, high = values.min(), values.max()
        span = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1.0
        n_columns = math.ceil(len(curves) ** 0.5)
        self._texts.append(self.figure.addLabel(escape(shortened(unit, 60)), 0, 0, angle=-90))
        grid = pg.GraphicsLayout()
        grid.setContentsMargins(0, 6, 6, 0)
        grid.setSpacing(0)
        for number, curve in enumerate(curves):
            panel = Panel(grid.layout, *divmod(number, n_columns))
            panel.bottom.setHeight(2.4 * self.fontMetrics().height())  # or the scales would not line up
            panel.setYRange(low - 0.12 * span, high + 0.05 * span, padding=0)
            panel.left.setStyle(showValues=number % n_columns == 0, maxTickLevel=1)
            _label_axis(panel.bottom, curve.variable, curve.points, 90 // n_columns)
            _name_categories_inside(panel, curve, 90 // n_columns, low - 0.05 * span)
            _draw_curve(panel, curve, lines)
            _draw_rug(panel, curve, low - 0.12 * span, 0.06 * span)
            self.panels.append(panel)
        self.figure.addItem(grid, 0, 1)
        if len(lines) > 1:
            keys = [
                f"<span style='color: {colour.name()}'>■</span> {escape(shortened(name, 18))}"
                for name, colour in list(lines.values())[:MOST_IN_LEGEND]
            ]
            rows = [" &nbsp; ".join(keys[start : start + 4]) for start in range(0, len(keys), 4)]
            self._texts.append(self.figure.addLabel("<br>".join(rows), 1, 1))
        self._colour_texts()

    def _colour_texts(self) -> None:
        for label in self._texts:
            label.setText(label.text, color=self.palette().color(QPalette.Text))

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.PaletteChange and "_texts" in vars(self):
            self._colour_texts()


def _name_categories_inside(panel: Panel, curve: Curve, letters: int, bottom: float) -> None:
    """Names that do not fit under the axis stand upright beside their dots."""
    names = [curve.variable.str_val(point) for point in curve.points]
    if curve.variable.is_discrete and max(map(len, names)) > letters // len(names) and len(names) <= 0.55 * letters:
        panel.bottom.setTicks([[(position, "") for position in range(len(names))]])
        font = QFont()
        font.setPointSizeF(0.85 * font.pointSizeF())
        for position, name in enumerate(names):
            label = pg.TextItem(shortened(name, 22), NEUTRAL, anchor=(0, 0.9), angle=90)
            label.setFont(font)
            label.setPos(position, bottom)
            panel.addItem(label)


def _draw_curve(panel: Panel, curve: Curve, lines: Mapping[int, tuple[str, QColor]]) -> None:
    x, is_discrete = _positions(curve.variable, curve.points), curve.variable.is_discrete
    for output, (_, colour) in lines.items():
        if curve.individual is not None and len(lines) == 1:
            each = curve.individual[..., output].T
            joined = np.tile(np.arange(len(x)) < len(x) - 1, len(each))
            panel.addItem(
                pg.PlotCurveItem(np.tile(x, len(each)), each.ravel(), connect=joined, pen=_faded(NEUTRAL, 80))
            )
        if is_discrete or len(x) == 1:
            tips = [tooltip(curve.variable.str_val(point)) for point in curve.points]
            style = {"size": 9, "pen": None, "brush": colour, "hoverable": True, "tip": lambda data, **_: data}
            panel.addItem(pg.ScatterPlotItem(x, curve.mean[:, output], data=tips, **style))
        else:
            panel.addItem(pg.PlotCurveItem(x, curve.mean[:, output], pen=pg.mkPen(colour, width=2.5), antialias=True))
    margin = 0.5 if is_discrete or len(x) == 1 else 0.02 * np.ptp(x)
    panel.setXRange(x[0] - margin - 0.3 * is_discrete, x[-1] + margin, padding=0)


def _draw_rug(panel: Panel, curve: Curve, bottom: float, height: float) -> None:
    """Where the rows are: a mark for each, or a bar for each category."""
    if curve.variable.is_discrete:
        counts = (curve.values[:, None] == curve.points).sum(axis=0)
        heights = height * counts / max(counts.max(), 1)
        panel.addItem(
            pg.BarGraphItem(
                x=np.arange(len(counts)), y0=bottom, height=heights, width=0.5, brush=NEUTRAL, pen=pg.mkPen(None)
            )
        )
        return
    values = np.sort(curve.values[~np.isnan(curve.values)])
    marks = values[:: len(values) // _RUG_MARKS + 1]
    ends = np.tile([bottom, bottom + height], len(marks))
    panel.addItem(pg.PlotCurveItem(marks.repeat(2), ends, connect="pairs", pen=_faded(NEUTRAL, 150)))


class HeatMap(Plot):
    def show_surface(self, surface: Surface, output: int) -> None:
        self.reset()
        values, cells, ranges = surface.mean[..., output], [], []
        marks: list[Array] = []
        for side, variable, points, column in zip(
            ("bottom", "left"), surface.variables, surface.points, surface.values.T, strict=True
        ):
            # Points may be unevenly spaced, so each pixel takes the nearest.
            x = _positions(variable, points)
            margin = np.diff(x).min() / 2 if len(x) > 1 else 0.5
            ranges.append((x[0] - margin, x[-1] + margin))
            cells.append(np.searchsorted(x[:-1] / 2 + x[1:] / 2, np.linspace(*ranges[-1], _PIXELS)))
            jitter = np.random.default_rng(len(marks)).uniform(-0.3, 0.3, len(column))
            placed = np.where(np.isin(column, points), np.searchsorted(points, column) + jitter, np.nan)
            marks.append(placed if variable.is_discrete else column)
            _label_axis(self.getAxis(side), variable, points, 44)
        low, high = values.min(), values.max()
        shades = _SHADES.map((values - low) / (high - low if high - low > 1e-9 * abs(high) else np.inf))
        image = pg.ImageItem(shades[np.ix_(*cells)], axisOrder="col-major", levels=None)
        (left, right), (bottom, top) = ranges
        image.setRect(QRectF(left, bottom, right - left, top - bottom))
        self.addItem(image)
        known = np.flatnonzero(~np.isnan(marks).any(axis=0))
        known = known[:: len(known) // 600 + 1]
        self.addItem(
            pg.ScatterPlotItem(marks[0][known], marks[1][known], size=3, pen=None, brush=_faded(QColor(Qt.white), 170))
        )
        self.show_legend(
            {as_text(low + share * (high - low)): _SHADES.mapToQColor(share) for share in np.linspace(1, 0, 7)}
        )
        self.frame(ranges[0], ranges[1])
