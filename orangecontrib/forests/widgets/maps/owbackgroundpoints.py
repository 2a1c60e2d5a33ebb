"""The Background Points widget."""

from AnyQt.QtWidgets import QWidget
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input, Output

from ...geo.background import MOST_POINTS, Occurrences, background_points
from ...geo.stack import RasterStack
from ...geo.warmup import MEASURING
from ..common.base import Findings, ForestWidget
from ..common.controls import number, switch
from ..common.views import TextLabel, add


class OWBackgroundPoints(ForestWidget):
    name = "Background Points"
    description = "Add random background to presence-only records, for a species distribution model."
    icon = "icons/background.svg"
    priority = 40
    keywords = "pseudo-absence, presence, species distribution, niche, sdm, thinning"
    want_main_area = False
    resizing_enabled = False
    needs_kernels = MEASURING

    class Inputs:
        presences = Input("Presences", Table)
        rasters = Input("Rasters", RasterStack)

    class Outputs:
        features = Output("Features", Table)

    count = Setting(10_000)
    buffer = Setting(0.0)
    within = Setting(0.0)
    seed = Setting(0)
    one_per_cell = Setting(False)
    spacing = Setting(0.0)

    def __init__(self) -> None:
        super().__init__()
        self.presences: Table | None = None
        self.rasters: RasterStack | None = None
        self.found: Occurrences | None = None

        box = gui.vBox(self.controlArea, "Background")
        tip = "They are spread evenly by area over the cells that have data in every band."
        number(box, self, "count", "Points:", (1, MOST_POINTS), tip, self._draw, step=1000, controlWidth=110)
        tip = "Keeps the background away from the records."
        self._add_distance(box, "buffer", "No nearer to a presence than (m):", tip)
        tip = "Keeps the background to where the species could have been."
        self._add_distance(box, "within", "No farther than (m):", tip)
        tip = "The same seed gives the same points."
        number(box, self, "seed", "Seed:", (0, 999_999), tip, self._draw, controlWidth=110)
        box = gui.vBox(self.controlArea, "Thin the presences")
        tip = "Records from one place say the same thing twice, and make held-out figures too good."
        switch(box, self, "one_per_cell", "Keep one in each cell", tip, self._draw)
        self._add_distance(box, "spacing", "Least distance apart (m):", "Evens out records from well-visited places.")
        self.label = add(self.controlArea, TextLabel())
        self.label.setMinimumHeight(2 * self.fontMetrics().height())
        self.clear_results()

    def _add_distance(self, box: QWidget, setting: str, label: str, tip: str) -> None:
        tip += " In map units if no coordinate system is known."
        spin = number(box, self, setting, label, (0.0, 2e7), tip, self._draw, step=1000.0, decimals=1, controlWidth=110)
        spin.setSpecialValueText("No limit")

    def handleNewSignals(self) -> None:
        self._draw()

    def _draw(self) -> None:
        presences, rasters = self.presences, self.rasters
        if presences is None or rasters is None:
            self.stop()
            return
        options = {
            name: getattr(self, name) for name in ("count", "buffer", "within", "seed", "one_per_cell", "spacing")
        }
        self.run(lambda job: background_points(presences, rasters, **options, progress=job), self._show)

    def _show(self, found: Occurrences) -> None:
        self.found = found
        self.label.setText(
            f"{found.n_presences:,} presences and {len(found.table) - found.n_presences:,} background points."
        )
        self.tell(found.warnings, found.notes)
        self.Outputs.features.send(found.table)

    def clear_results(self) -> None:
        self.found = None
        self.label.setText("Connect presences and rasters." if self.presences is None or self.rasters is None else "")

    def findings(self) -> Findings:
        if self.found is None:
            return {}
        settings = {"Buffer": self.buffer, "Greatest distance": self.within, "Thinning distance": self.spacing}
        settings |= {"One presence in each cell": self.one_per_cell}
        return {
            "Points": self.label.text(),
            "Settings": {name: value for name, value in settings.items() if value} | {"Seed": self.seed},
        }
