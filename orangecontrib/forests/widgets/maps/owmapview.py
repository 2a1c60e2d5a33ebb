"""The Map View widget."""

import pandas as pd
from AnyQt.QtWidgets import QCheckBox, QComboBox
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import MultiInput

from ...geo.crs import describe_crs, in_degrees
from ...geo.display import describe_values
from ...geo.stack import Band, RasterStack
from ..common.base import Findings, ForestWidget
from ..common.controls import button, choice, fill_combo, number, switch
from ..common.plots import shortened
from ..common.views import FrameView, TextLabel, add, tooltip
from .canvas import RAMPS, MapCanvas
from .latest import LatestTask
from .signals import Connected

_MOST_UNDER_CURSOR = 40


class OWMapView(ForestWidget):
    name = "Map View"
    description = "Pan and zoom over rasters and predicted maps, with features on top."
    icon = "icons/map_view.svg"
    priority = 70
    keywords = "map, raster, view, gis, legend, image"
    graph_name = "map"
    needs_kernels = ()
    preferred_size = (980, 640)

    class Inputs:
        rasters = MultiInput("Rasters", RasterStack)
        features = MultiInput("Features", Table)

    #: Names of the band that is shown, and of those for red, green and blue. Empty ones are chosen automatically.
    layer = Setting("", schema_only=True)
    channels: list[str] = Setting([], schema_only=True)
    #: None shows a colour image as one.
    composite: bool | None = Setting(None, schema_only=True)
    ramp = Setting("Viridis")
    clip = Setting(2.0)
    show_features = Setting(True)

    def __init__(self) -> None:
        super().__init__()
        self.rasters, self.features, self.stack = Connected(), Connected(), RasterStack()
        self.shown: list[Band] = []

        box = gui.vBox(self.controlArea, "Layer")
        self.as_colours = add(box, QCheckBox("Three bands as red, green, blue"))
        self.as_colours.clicked.connect(self._on_composite)
        self.choices = [add(box, QComboBox(toolTip=tooltip("The band to show."))) for _ in range(3)]
        for combo in self.choices:
            combo.activated.connect(self._on_choice)
        choice(box, self, "ramp", list(RAMPS), "The colours of a numeric layer.", self._show, "Colours:")
        tip = "The share of the lowest and of the highest values that get the colours at the ends."
        number(box, self, "clip", "Clip each end (%):", (0.0, 25.0), tip, self._show, step=1.0)
        switch(box, self, "show_features", "Show features", "Draw the connected features on top.", self._show)
        button(box, "Zoom to All", "Drag to pan, and scroll to zoom.", lambda: self.map.show_all())

        box = gui.vBox(self.controlArea, "Under the cursor")
        self.place = add(box, TextLabel("Point at the map."))
        self.values = add(box, FrameView(), 1)
        self.values.setFixedWidth(250)

        self.map = add(self.mainArea, MapCanvas(), 1)
        self.probe = LatestTask(self)
        self.map.hovered.connect(self._on_hover)
        for worker in (self.map.worker, self.probe):
            worker.failed.connect(self._on_failed)
        self.handleNewSignals()

    def handleNewSignals(self) -> None:
        self.stack = self.rasters.stack
        self.probe.cancel()
        self.values.show_frame(None)
        self._show()

    def _on_composite(self, checked: bool) -> None:
        self.composite = checked
        self._show()

    def _on_choice(self) -> None:
        if len(self.shown) == 3:
            self.channels = [combo.currentText() for combo in self.choices]
        else:
            self.layer = self.choices[0].currentText()
        self._show()

    def _show(self) -> None:
        names = self.stack.names
        natural = [next((b.name for b in self.stack if b.channel == each), "") for each in ("red", "green", "blue")]
        is_image = all(natural) and bool(self.stack.bands[0].channel)
        if len(names) >= 3 and (is_image if self.composite is None else self.composite):
            wanted = next(each for each in (self.channels, natural, names[2::-1]) if each and set(each) <= set(names))
        else:
            wanted = [self.layer] if self.layer in names else names[:1]
        self.shown = [self.stack[name] for name in wanted]
        for place, combo in enumerate(self.choices):
            fill_combo(combo, names, names.index(wanted[place]) if place < len(wanted) else -1)
            combo.setVisible(place == 0 or len(wanted) == 3)
        self.as_colours.setChecked(len(wanted) == 3)
        self.as_colours.setEnabled(len(names) >= 3)
        self.controls.ramp.setEnabled(len(wanted) == 1 and not self.shown[0].categorical)
        self.controls.clip.setEnabled(any(not band.categorical for band in self.shown))
        self.controls.show_features.setEnabled(bool(self.features.present))
        self.Error.data_error.clear()
        features = [table for table in self.features.present if len(table) and self.show_features]
        self.map.show_map(self.shown, features, self.ramp, self.clip)

    def _on_hover(self, x: float, y: float) -> None:
        bands, crs = list(dict.fromkeys([*self.shown, *self.stack]))[:_MOST_UNDER_CURSOR], self.map.crs
        digits = 5 if in_degrees(crs) else 1
        self.place.setText(f"x {x:.{digits}f}, y {y:.{digits}f}")
        self.probe.start(lambda _: describe_values(bands, x, y, crs), self._show_values)

    def _show_values(self, values: list[tuple[str, str]]) -> None:
        self.values.show_frame(
            pd.DataFrame([(shortened(name, 20), value) for name, value in values], columns=["Layer", "Value"])
        )
        self.values.horizontalHeader().setStretchLastSection(True)

    def _on_failed(self, message: str) -> None:
        self.map.legend.describe()
        self.Error.data_error(message)

    def findings(self) -> Findings:
        if not self.shown and not self.features.present:
            return {}
        facts = {
            "Layer": ", ".join(band.name for band in self.shown),
            "Coordinate system": describe_crs(self.shown[0].grid.crs) if self.shown else "",
            "Features": ", ".join(table.name for table in self.features.present),
        }
        return {"Map": {name: text for name, text in facts.items() if text}}

    def onDeleteWidget(self) -> None:
        self.map.shut_down()
        self.probe.shut_down()
        super().onDeleteWidget()
