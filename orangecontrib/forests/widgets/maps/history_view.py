"""A map of breaks, and the observations and fitted curves of the cell that is clicked."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from AnyQt.QtCore import Qt
from AnyQt.QtWidgets import QVBoxLayout, QWidget
from Orange.widgets import gui

from ...engine.coding import Array
from ...engine.work import Progress
from ...geo.change import ChangeAnalysis, History, read_history
from ...geo.change_file import curve
from ...geo.dates import decimal_year
from ...geo.grid import Grid
from ...geo.observations import Observations
from ..common.keyed_combo import keyed_choice
from ..common.plots import ACCENT, MAIN, NEUTRAL, Plot
from ..common.views import FrameView, TextLabel, add
from .canvas import MapCanvas
from .latest import LatestTask

_LAYERS = {"break_count": "Number of breaks", "first_break": "First break", "last_break": "Last break"}
_BREAK = pg.mkColor("#d1495b")


def _years(days: Array) -> Array:
    return np.array([decimal_year(day) for day in days])


class HistoryView(QWidget):
    """It keeps its choices in the widget's settings `layer`, `plotted_band` and `place`."""

    def __init__(self, widget: Any) -> None:
        super().__init__()
        self._widget, self.reader = widget, LatestTask(self)
        self.observations: Observations | None = None
        self.analysis: ChangeAnalysis | None = None
        self.history: History | None = None
        #: The last cell read, and what it was read from. Hundreds of files take seconds.
        self._observed: tuple[object, History] | None = None
        self.setLayout(QVBoxLayout())
        top = gui.hBox(self)
        top.setFixedHeight(290)
        self.map, side = add(top, MapCanvas(axes=False), 1), gui.vBox(top)
        self.map.setToolTip("Click a cell to plot its observations.")
        self.map.clicked.connect(self._on_click)
        self.marker = pg.ScatterPlotItem(symbol="+", size=15, brush=_BREAK, pen="w")
        self.map.addItem(self.marker)
        side.setFixedWidth(470)
        self.layers = keyed_choice(side, widget, "layer", _LAYERS, "What the map shows.", self._show_map, "Map:")
        self.bands = keyed_choice(side, widget, "plotted_band", {}, "The band in the plot.", self._draw, "Plot:")
        self.label, self.periods = add(side, TextLabel()), add(side, FrameView(), 1)
        self.plot = add(self, Plot("Year"), 4)

    def show_result(self, observations: Observations | None, analysis: ChangeAnalysis | None = None) -> None:
        """Observations can be looked at while they are being analysed."""
        self.observations, self.analysis = observations, analysis
        self.bands.offer({name: name for name in observations.names} if observations else {})
        self.layers.setEnabled(analysis is not None)
        self._show_map()
        self._read()

    @property
    def _grid(self) -> Grid | None:
        return self.analysis.file.grid if self.analysis else self.observations.grid if self.observations else None

    def _show_map(self) -> None:
        if self.analysis is not None:
            self.map.show_map([self.analysis.breaks[self.layers.key]], clip=0)
        else:
            first = self.observations and self.observations.scenes[0].bands[self.observations.names[0]]
            self.map.show_map([first] if first else [], ramp="Grey")

    def _on_click(self, x: float, y: float, _adding: bool) -> None:
        if (grid := self._grid) is not None and grid.cell_at(np.array([x]), np.array([y]), self.map.crs)[0] >= 0:
            self._widget.place = x, y
            self._read()

    def _read(self) -> None:
        self.reader.cancel()
        self.marker.clear()
        self._on_read(None)
        if (grid := self._grid) is None or self.observations is None:
            return
        x, y = np.reshape(self._widget.place or (np.nan, np.nan), (2, 1))
        cell = int(grid.cell_at(x, y, None)[0])
        row, column = divmod(cell, grid.width) if cell >= 0 else (grid.height // 2, grid.width // 2)
        self.marker.setData(*grid.centres(np.array([row]), np.array([column])))
        observations, analysis, key = self.observations, self.analysis, (self.observations, grid, row, column)

        def read(progress: Progress) -> History:
            if self._observed is None or self._observed[0] != key:
                self._observed = key, read_history(observations, grid, row, column, progress)
            history = self._observed[1]
            return history._replace(periods=analysis.periods(row, column)) if analysis else history

        self.plot.label_axes("Reading the cell's observations…")
        self.reader.start(read, self._on_read)

    def _on_read(self, history: History | None) -> None:
        self.history = history
        self._draw()

    def _draw(self) -> None:
        history, band = self.history, self.bands.currentIndex()
        self.plot.reset()
        self.periods.show_frame(history.frame(band) if history is not None and len(history.periods) else None)
        if history is None:
            self.plot.label_axes()
            return
        years, values, used = _years(history.days), history.values[:, band], history.is_used
        self.plot.add_points(years[~used & ~np.isnan(values)], values[~used & ~np.isnan(values)], NEUTRAL)
        self.plot.add_points(years[used], values[used], MAIN)
        shown = [values[used] if used.any() else values]
        for period in history.periods:
            days = np.linspace(period["start"], period["end"], 1000).round()
            shown.append(curve(period["coefficients"][band], days))
            self.plot.add_line(_years(days), shown[-1], ACCENT)
            if period["broken"]:
                pen = pg.mkPen(_BREAK, width=2, style=Qt.DashLine)
                self.plot.addItem(pg.InfiniteLine(decimal_year(period["broken"]), pen=pen))
        self.plot.label_axes("Year", self.bands.key)
        self.plot.show_legend({"Clear": MAIN, "Left out": NEUTRAL, "Fitted": ACCENT, "Break": _BREAK})
        self.plot.frame_data(years, np.concatenate(shown))

    def shut_down(self) -> None:
        self.map.shut_down()
        self.reader.shut_down()
