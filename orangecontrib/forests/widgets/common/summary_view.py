"""A model's error by number of trees, with a short summary."""

import numpy as np
from AnyQt.QtWidgets import QVBoxLayout, QWidget

from ...analysis.summary import Summary
from .base import Findings
from .plots import MAIN, MOST_IN_LEGEND, NEUTRAL, Plot, colours
from .views import FrameView, TextLabel, add


class SummaryView(QWidget):
    def __init__(self, invitation: str) -> None:
        super().__init__()
        self._invitation = invitation
        QVBoxLayout(self).setContentsMargins(0, 0, 0, 0)
        self.plot = add(self, Plot("Number of trees"), 1)
        self.plot.getAxis("bottom").setStyle(hideOverlappingLabels=False)  # or the last number is left out
        self.label = add(self, TextLabel())
        self.table = add(self, FrameView(most_rows=6))
        self.show_summary(None)

    def show_summary(self, summary: Summary | None) -> None:
        self.summary = summary
        self.plot.reset()
        self.label.setText(self._invitation if summary is None else summary.description)
        self.table.show_frame(None if summary is None else summary.table)
        self.table.setVisible(summary is not None and not summary.table.empty)
        if summary is None or not summary.curves:
            return
        curves = dict(list(summary.curves.items())[: 1 if len(summary.curves) > MOST_IN_LEGEND else None])
        others = [NEUTRAL] if len(curves) == 2 else colours(len(curves) - 1) if len(curves) > 2 else []
        inks = dict(zip(curves, [NEUTRAL if len(curves) > 2 else MAIN, *others], strict=True))
        for number, (name, curve) in reversed(list(enumerate(curves.items()))):
            self.plot.add_line(np.arange(1, len(curve) + 1), curve, inks[name], 1.5 if number else 3)
        self.plot.label_axes("Number of trees", summary.curve_label)
        self.plot.show_legend(inks if len(curves) > 1 else {})
        self.plot.frame_data([0, max(map(len, curves.values()))], np.concatenate([[0], *curves.values()]))

    def findings(self) -> Findings:
        return {} if self.summary is None else {"Rows scored": self.summary.description, "Summary": self.summary.table}
