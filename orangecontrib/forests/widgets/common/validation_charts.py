"""Charts of a validation: of its rows, and of its scores over runs."""

import numpy as np
import pyqtgraph as pg
from AnyQt.QtWidgets import QComboBox, QVBoxLayout, QWidget
from Orange.data import Variable
from Orange.widgets import gui

from ...analysis.confusion import VIEWS, Confusion
from ...analysis.diagnostics import score_name
from ...analysis.metrics import confusion_counts
from ...analysis.validation import Validation
from ...engine.coding import Array
from .controls import fill_combo
from .matrix_plot import CHARTS, MatrixPlot
from .plots import ACCENT, MAIN, NEUTRAL
from .views import add

_SCATTER, _RESIDUALS, _HISTOGRAM = "Observed against predicted", "Residuals", "Scores over runs"


class ValidationCharts(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._found: Validation | None = None
        QVBoxLayout(self).setContentsMargins(4, 4, 4, 4)
        row = gui.hBox(self)
        self.kinds = add(row, QComboBox(toolTip="What to plot."), 1)
        self.targets = add(row, QComboBox(toolTip="The target to plot."))
        self.plot = add(self, MatrixPlot(), 1)
        self.kinds.activated.connect(self._draw)
        self.targets.activated.connect(self._offer_kinds)

    def show_validation(self, found: Validation | None) -> None:
        self._found = found
        names = [] if found is None else [target.name for target in found.trained_data.domain.class_vars]
        fill_combo(self.targets, names, max(0, min(self.targets.currentIndex(), len(names) - 1)))
        self.targets.setVisible(len(names) > 1)
        self.kinds.setEnabled(found is not None)
        self._offer_kinds()

    def _offer_kinds(self) -> None:
        """The chosen kind stays, so that settings can be compared in it."""
        if (found := self._found) is not None:
            target, chosen = found.trained_data.domain.class_vars[self.targets.currentIndex()], self.kinds.currentText()
            kinds = [*(CHARTS if target.is_discrete else (_SCATTER, _RESIDUALS)), *[_HISTOGRAM] * (len(found.runs) > 1)]
            fill_combo(self.kinds, kinds, kinds.index(chosen) if chosen in kinds else 0)
        self._draw()

    def _draw(self) -> None:
        self.plot.reset()
        if (found := self._found) is None:
            return
        place, kind = self.targets.currentIndex(), self.kinds.currentText()
        target = found.trained_data.domain.class_vars[place]
        observed, predicted = found.observed[:, place], found.predicted[:, place]
        self.plot.plotItem.invertY(kind in CHARTS)
        if kind in CHARTS:
            counts = confusion_counts(observed, predicted, len(target.values))
            self.plot.show_confusion(Confusion("", target.values, counts, ""), kind, VIEWS[0], ())
        elif kind == _HISTOGRAM:
            self._draw_scores(found)
        elif kind == _SCATTER:
            self._draw_points(target, predicted, observed, f"Observed {target.name}", angle=45)
            self.plot.frame_data(*[np.concatenate([observed, predicted])] * 2)
        else:
            self._draw_points(target, predicted, observed - predicted, "Observed − predicted", angle=0)
            self.plot.frame_data(predicted, np.append(observed - predicted, 0))

    def _draw_points(self, target: Variable, predicted: Array, heights: Array, label: str, angle: int) -> None:
        """Perfect predictions would lie on the line at `angle`."""
        self.plot.addItem(pg.InfiniteLine((0, 0), angle=angle, pen=NEUTRAL))
        self.plot.add_points(predicted, heights)
        self.plot.label_axes(f"Predicted {target.name}", label)

    def _draw_scores(self, found: Validation) -> None:
        name = score_name(found.trained_data.domain.class_vars)
        heights, edges = np.histogram(found.runs[name].dropna(), bins="sturges")
        median = np.nan_to_num(found.runs[name][found.runs["Median"]].item())
        self.plot.addItem(pg.BarGraphItem(x0=edges[:-1], x1=edges[1:], height=heights, brush=MAIN, pen=self.plot.ink))
        self.plot.addItem(pg.InfiniteLine(median, pen=pg.mkPen(ACCENT, width=3)))
        self.plot.label_axes(f"{name} on validation rows; the line is the median run", "Runs")
        self.plot.frame_data(edges, [0, heights.max()])
