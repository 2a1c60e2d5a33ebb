"""The Save Features widget."""

from AnyQt.QtCore import Qt
from Orange.data import Table
from Orange.widgets import gui
from Orange.widgets.settings import Setting
from Orange.widgets.widget import Input

from ...geo.feature_saving import save_features
from ..common.base import Findings
from ..common.file_widgets import SavingWidget
from ..common.views import TextLabel, add, tooltip


class OWSaveFeatures(SavingWidget):
    name = "Save Features"
    description = "Write features, with their predictions, to a file for a GIS."
    icon = "icons/save_features.svg"
    priority = 80
    keywords = "export, shapefile, geopackage, geojson, geodatabase, gis"
    want_main_area = False
    resizing_enabled = False
    needs_kernels = ()
    formats = {
        ".gpkg": "GeoPackage",
        ".shp": "Shapefile",
        ".zip": "Zipped shapefile",
        ".geojson": "GeoJSON",
        ".gdb": "File geodatabase",
        ".csv": "CSV",
        ".xlsx": "Excel",
    }

    class Inputs:
        features = Input("Features", Table)

    layer = Setting("", schema_only=True)

    def __init__(self) -> None:
        super().__init__()
        self.features: Table | None = None
        box = gui.vBox(self.controlArea, "File")
        box.setMinimumWidth(340)
        self.add_file_controls(box)
        tip = tooltip("In a GeoPackage or a geodatabase, this layer is replaced and the others are kept.")
        gui.lineEdit(
            box, self, "layer", "Layer:", orientation=Qt.Horizontal, tooltip=tip, placeholderText="Named as the file"
        )
        self.label = add(self.controlArea, TextLabel())
        self.clear_results()

    @Inputs.features
    def set_features(self, features: Table | None) -> None:
        self.features = features
        self.stop()
        self.save_if_automatic()

    def save(self) -> None:
        features, path, layer = self.features, self.path, self.layer.strip() or None
        if features is None or path is None:
            return

        def show(changes: list[str]) -> None:
            self.label.setText(f"Saved {len(features):,} features to {path.name}.")
            self.tell(changes)

        self.run(lambda _: save_features(features, path, layer), show)

    def clear_results(self) -> None:
        self.label.setText(
            "Connect features." if self.features is None else f"{len(self.features):,} features, not yet saved."
        )

    def findings(self) -> Findings:
        return {} if self.features is None else {"File": self.label.text()}
