"""SHAP values as a swarm of rows, and as one row's waterfall."""

import numpy as np
import pandas as pd
import pyqtgraph as pg
from AnyQt.QtCore import Qt
from AnyQt.QtGui import QColor
from Orange.data import Variable

from ...analysis.contributions import Contributions
from ...analysis.frames import as_text
from ...engine.coding import Array
from .plots import ACCENT, MAIN, NEUTRAL, Plot, shortened

_MOST_DOTS = 6000
_LOW, _HIGH, _CATEGORY = QColor("#2f7fd1"), QColor("#e0433a"), MAIN
_N_SHADES = 9


def _spread(values: Array, width: float) -> Array:
    """Vertical offsets that pile up the dots with nearly the same value."""
    bins = np.round(100 * values / (width or 1))
    places = pd.Series(bins).groupby(bins).cumcount().to_numpy()
    steps = (places + 1) // 2 * np.where(places % 2, 1, -1)
    return 0.38 * steps / max(np.abs(steps).max(), 6)


class SwarmPlot(Plot):
    def __init__(self) -> None:
        super().__init__()
        self.plotItem.invertY(True)
        self._rows, self._x, self._y = np.zeros(0, np.intp), np.zeros((0, 0)), np.zeros((0, 0))

    def show_rows(self, found: Contributions, n_variables: int) -> None:
        self.reset()
        places = found.ranked()[:n_variables]
        self._rows = np.random.default_rng(0).permutation(len(found.values))[: _MOST_DOTS // len(places)]
        self._x = found.values[np.ix_(self._rows, places)]
        self._y = np.column_stack([line + _spread(x, np.ptp(self._x)) for line, x in enumerate(self._x.T)])
        values, is_category = found.x[np.ix_(self._rows, places)], [found.variables[i].is_discrete for i in places]
        order = pd.DataFrame(values).rank(method="dense") - 1
        ranks = (order / order.max()).fillna(0.5).to_numpy()
        shades = np.where(
            np.isnan(values), _N_SHADES + 1, np.where(is_category, _N_SHADES, np.round(ranks * (_N_SHADES - 1)))
        )
        scale = pg.ColorMap([0, 1], [_LOW, _HIGH])
        inks = [*(scale.mapToQColor(share) for share in np.linspace(0, 1, _N_SHADES)), _CATEGORY, NEUTRAL]
        brushes = np.array([pg.mkBrush(ink) for ink in inks], object)[shades.astype(np.intp).ravel()]
        self.addItem(pg.InfiniteLine(0, pen=NEUTRAL))
        self.addItem(pg.ScatterPlotItem(self._x.ravel(), self._y.ravel(), size=5, pen=None, brush=brushes))
        for line in np.flatnonzero(is_category).tolist():
            self._name_extremes(found.variables[places[line]], values[:, line], line)
        legend = {"High value": _HIGH, "Low value": _LOW} if not all(is_category) else {}
        legend |= {"Category": _CATEGORY} if any(is_category) else {}
        self.show_legend(legend | ({"Missing": NEUTRAL} if np.isnan(values).any() else {}))
        self.label_axes(f"{found.unit}: contribution")
        self.name_ticks("left", [found.variables[place].name for place in places])
        named, room = self._x[:, is_category].ravel(), 0.36 * np.ptp(self._x)
        self.frame_data(np.concatenate([[0], self._x.ravel(), named - room, named + room]), [-0.5, len(places) - 0.5])

    def _name_extremes(self, variable: Variable, codes: Array, line: int) -> None:
        """Categories have no order to colour by. Name the one that lowers most, and the one that raises most."""
        means = pd.Series(self._x[:, line]).groupby(codes).mean()
        if len(means) < 2:
            return
        ends = (means.idxmin(), self._x[:, line].min(), 1), (means.idxmax(), self._x[:, line].max(), 0)
        for code, x, side in ends:
            label = pg.TextItem(f" {shortened(variable.str_val(code), 14)} ", self.ink, anchor=(side, 0.5))
            label.setPos(x, line)
            self.addItem(label)

    def row_at(self, x: float, y: float) -> int | None:
        """The row of the dot within a few pixels."""
        width, height = self.plotItem.vb.viewPixelSize()
        apart = np.hypot((self._x - x) / width, (self._y - y) / height)
        return int(self._rows[apart.min(axis=1).argmin()]) if apart.size and apart.min() < 8 else None


class WaterfallPlot(Plot):
    def __init__(self) -> None:
        super().__init__()
        self.plotItem.invertY(True)

    def show_row(self, found: Contributions, row: int, n_variables: int) -> None:
        """From the base value at the top to the prediction at the bottom."""
        self.reset()
        frame = found.steps(row, n_variables)
        steps, lines = frame["Contribution"].to_numpy(), np.arange(len(frame)) + 1
        ends = found.base + np.cumsum([0, *steps])
        joints = (np.arange(len(ends))[:, None] + [0, 1]).ravel()
        self.addItem(pg.PlotCurveItem(ends.repeat(2), joints, connect="pairs", pen=pg.mkPen(NEUTRAL, style=Qt.DotLine)))
        brushes = [ACCENT if step > 0 else _LOW for step in steps]
        self.addItem(
            pg.BarGraphItem(x0=ends[:-1], x1=ends[1:], y=lines, height=0.66, brushes=brushes, pen=pg.mkPen(None))
        )
        self.addItem(pg.ScatterPlotItem(ends[[0, -1]], [0, len(ends)], size=10, pen=None, brush=self.ink))
        texts = [as_text(ends[0]), *("+" * bool(step > 0) + as_text(step) for step in steps), as_text(ends[-1])]
        for line, (text, x) in enumerate(
            zip(texts, [ends[0], *np.maximum(ends[:-1], ends[1:]), ends[-1]], strict=True)
        ):
            label = pg.TextItem(f" {text}", self.ink, anchor=(0, 0.5))
            label.setPos(x, line)
            self.addItem(label)
        self.label_axes(found.unit)
        self.name_ticks("left", ["Base value", *frame.index, "This row"], 40)
        self.frame_data([ends.min(), ends.max() + 0.14 * np.ptp(ends)], [-0.5, len(ends) + 0.5])
