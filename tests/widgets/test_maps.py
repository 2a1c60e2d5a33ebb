import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from AnyQt.QtCore import Qt
from AnyQt.QtTest import QTest
from AnyQt.QtWidgets import QComboBox, QPushButton
from Orange.regression import LinearRegressionLearner
from Orange.widgets.tests.utils import simulate

from orangecontrib.forests.geo.crs import crs_code
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.feature_files import read_features
from orangecontrib.forests.geo.feature_saving import save_features
from orangecontrib.forests.geo.features import shapes_of
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.learners import ForestLearner
from orangecontrib.forests.widgets.maps.owbackgroundpoints import OWBackgroundPoints
from orangecontrib.forests.widgets.maps.owextractvariables import OWExtractVariables
from orangecontrib.forests.widgets.maps.owfeatures import OWFeatures
from orangecontrib.forests.widgets.maps.owmapview import OWMapView
from orangecontrib.forests.widgets.maps.owpredictmap import OWPredictMap
from orangecontrib.forests.widgets.maps.owrasters import OWRasters
from orangecontrib.forests.widgets.maps.owsavefeatures import OWSaveFeatures
from tests.geo.support import NORTH, WEST, at, cell_box, features_of, read_raster, write_raster
from tests.support import table_of
from tests.widgets import base

RAIN = np.arange(400.0).reshape(20, 20)


class MapCase(base.WidgetCase):
    __test__ = False
    widget_class = None

    def __init_subclass__(cls):
        cls.__test__ = True

    def setUp(self):
        super().setUp()
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.files = [write_raster(self.folder / "rain.tif", RAIN), write_raster(self.folder / "soil.tif", RAIN // 200)]
        self.stack = open_rasters(self.files, ["soil"])
        places = np.arange(0.5, 20, 0.5)
        self.plots = features_of(
            at(places, places), target="<b>crop", name="plots", **{"<b>crop": places, "ph": places % 3}
        )
        self.well = features_of(at([0], [0]), name="well")
        self.widget = self.create_widget(self.widget_class)

    def link(self, name, value, key=1):
        self.send_signal(getattr(self.widget.Inputs, name), value, key, widget=self.widget)
        self.finish()

    def edit(self, row, column, value):
        model = self.widget.sheet.model()
        if isinstance(value, bool):
            model.setData(model.index(row, column), Qt.Checked if value else Qt.Unchecked, Qt.CheckStateRole)
        else:
            model.setData(model.index(row, column), value)
        self.finish()

    def column(self, number):
        return [row[number].value for row in self.widget.sheet.rows]


class TestFeatures(MapCase):
    widget_class = OWFeatures

    def open(self, name="plots.gpkg"):
        save_features(self.plots, self.folder / name)
        self.widget.open(self.folder / name)
        self.finish()

    def test_a_refused_column_can_be_mended(self):
        (self.folder / "plots.csv").write_text("x;y;depth;ph\n0;0;1,200;5\n1;1;3,400;6\n2;2;5,600;7\n3;3;7,800;acid")
        self.widget.open(self.folder / "plots.csv")
        assert self.output("features") is None
        assert "'depth' has '1,200' on line 2" in self.messages()
        simulate.combobox_activate_item(self.widget.controls.decimal, "Comma")
        assert self.output("features") is None
        assert "'ph' has 'acid' on line 5" in self.messages()
        self.edit(self.column(0).index("ph"), 2, "meta")
        assert self.output("features").X.ravel().tolist() == [1.2, 3.4, 5.6, 7.8]
        assert not self.messages()

    def test_roles_types_and_system_are_chosen_and_kept(self):
        self.open()
        assert self.column(0) == ["ph", "<b>crop"]
        self.edit(0, 2, "target")
        self.edit(1, 2, "target")
        self.edit(0, 2, "predictor")
        self.edit(0, 1, "categorical")
        QTest.keyClicks(self.widget.controls.crs, "32634")
        QTest.keyClick(self.widget.controls.crs, Qt.Key_Return)
        for widget in (self.widget, self.reopened()):
            table = self.output("features", widget)
            assert (table.domain.class_var.name, len(table.domain["ph"].values)) == ("<b>crop", 6)
            assert crs_code(shapes_of(table).crs) == "EPSG:32634"
        assert "&lt;b&gt;crop" in self.report()

    def test_a_click_opens_the_choices(self):
        self.open()
        self.widget.show()
        sheet = self.widget.sheet
        QTest.mouseClick(sheet.viewport(), Qt.LeftButton, pos=sheet.visualRect(sheet.model().index(1, 2)).center())
        combo = sheet.findChild(QComboBox)
        assert combo.currentText() == "predictor"
        QTest.keyClick(combo, Qt.Key_Down)
        assert self.output("features").domain.class_var.name == "<b>crop"

    def test_layers(self):
        save_features(self.well, self.folder / "plots.gpkg", "well")
        self.open()
        assert len(self.output("features")) == 1 and self.widget.label.text().startswith("1 point:")
        self.widget.layers.textActivated.emit("plots")
        assert len(self.output("features")) == len(self.plots)

    def test_a_sheet_of_notes_is_passed_over(self):
        with pd.ExcelWriter(self.folder / "plots.xlsx") as book:
            pd.DataFrame({"Notes": ["Sampled in May"]}).to_excel(book, sheet_name="About", index=False)
            pd.DataFrame({"x": [0, 1], "y": [0, 1], "ph": [5, 6]}).to_excel(book, sheet_name="Plots", index=False)
        self.widget.open(self.folder / "plots.xlsx")
        assert self.output("features").get_column("ph").tolist() == [5, 6]
        assert self.widget.layers.currentText() == "Plots"

    def test_a_table_needs_its_columns_chosen(self):
        self.feed(data=table_of(a=[5.0], b=[50.0], c=[1]))
        assert "no places" in self.messages()
        self.widget.columns["x_column"].textActivated.emit("a")
        self.widget.columns["y_column"].textActivated.emit("b")
        assert shapes_of(self.output("features")).shapes[0].wkt == "POINT (5 50)"
        assert not self.messages()
        self.feed(data=None)
        assert self.output("features") is None

    def test_a_moved_workflow_finds_its_file_and_a_lost_file_is_named(self):
        self.widget.workflowEnv = lambda: {"basedir": str(self.folder)}
        self.open()
        stored, moved = self.widget.settingsHandler.pack_data(self.widget), self.folder / "moved"
        moved.mkdir()
        shutil.move(self.folder / "plots.gpkg", moved)
        assert self.output("features", self.create_widget(OWFeatures, stored, env={"basedir": str(moved)})) is not None
        self.widget.reload()
        assert self.output("features") is None
        assert "plots.gpkg does not exist" in self.messages()


class TestRasters(MapCase):
    widget_class = OWRasters

    def test_edits_are_sent_and_kept(self):
        write_raster(self.folder / "unwanted.tif", RAIN)
        self.widget.open([self.folder])
        self.finish()
        self.edit(0, 1, "<i>wet")
        self.edit(1, 2, True)
        self.edit(2, 0, False)
        for widget in (self.widget, self.reopened()):
            assert [(b.name, b.categorical) for b in self.output("rasters", widget)] == [
                ("<i>wet", False),
                ("soil", True),
            ]
        assert "&lt;i&gt;wet" in self.report()
        self.widget.show()
        self.widget.sheet.selectRow(1)
        self.process_events(lambda: self.widget.preview.legend.title == "soil", base.TIMEOUT)
        assert [label for label, *_ in self.widget.preview.legend.entries] == ["0", "1"]

    def test_a_bad_file_can_be_taken_off_the_list(self):
        (self.folder / "bad.tif").write_text("?")
        self.widget.open([*self.files, self.folder / "bad.tif"])
        assert self.output("rasters") is None
        assert "bad.tif" in self.messages()
        self.widget.listing.setCurrentRow(2)
        self.widget._remove()
        assert self.output("rasters").names == ["rain", "soil"]
        assert not self.messages()


class TestExtractVariables(MapCase):
    widget_class = OWExtractVariables

    def test_variables_follow_the_inputs(self):
        self.feed(features=self.plots)
        assert self.output("data") is None
        self.link("distances", self.well)
        assert [v.name for v in self.output("data").domain.attributes] == ["ph", "distance_to_well"]
        self.link("rasters", self.stack)
        np.testing.assert_array_equal(
            self.output("data").X, extract(self.plots, self.stack, [self.well], fields=False).table.X
        )
        assert "rain.tif, bilinear" in self.report()
        self.link("rasters", None)
        assert self.output("data") is None

    def test_outside(self):
        self.link("rasters", self.stack)
        self.feed(features=features_of(at([1, 99], [1, 1])))
        assert "1 fell outside" in self.messages("Warning")
        self.feed(features=features_of(at([99], [1])))
        assert "The features cover" in self.messages()
        assert (self.output("data"), self.messages("Warning")) == (None, "")


class TestBackgroundPoints(MapCase):
    widget_class = OWBackgroundPoints

    def test_points(self):
        self.feed(presences=self.plots, rasters=self.stack)
        self.widget.controls.count.setValue(50)
        self.widget.controls.one_per_cell.click()
        assert np.bincount(self.output("features").Y.astype(int)).tolist() == [50, 20]
        assert "20 presences" in self.report()
        self.feed(rasters=None)
        assert self.output("features") is None


class TestSaveFeatures(MapCase):
    widget_class = OWSaveFeatures

    def test_it_saves_only_when_asked(self):
        path = self.folder / "out.gpkg"
        self.feed(features=self.plots)
        self.widget.save_as(path)
        self.finish()
        self.feed(features=self.plots[:3])
        assert len(read_features(path)) == len(self.plots)
        self.widget.controls.auto_save.click()
        self.finish()
        self.feed(features=self.plots[:2])
        assert len(read_features(path)) == 2
        self.feed(features=table_of(a=[1]))
        assert "no places" in self.messages()
        assert len(read_features(path)) == 2


class TestPredictMap(MapCase):
    widget_class = OWPredictMap

    def setUp(self):
        super().setUp()
        self.table = extract(self.plots, self.stack, fields=False).table
        self.model = ForestLearner(n_estimators=30)(self.table)

    def cells(self, widget=None):
        return read_raster(self.output("rasters", widget).files[0])[0].ravel()

    def test_swapping_a_layer_and_holding_one_constant(self):
        self.feed(model=self.model)
        self.link("rasters", open_rasters(write_raster(self.folder / "dry.tif", RAIN / 2)))
        assert "needs 'rain' and 'soil'" in self.messages()
        assert self.column(2) == ["(not found)"] * 2
        self.edit(0, 2, "dry")
        self.edit(1, 2, "(constant)")
        self.edit(1, 3, "0")
        expected = self.model.outputs(np.column_stack([RAIN.ravel() / 2, np.zeros(400)]))[:, 0]
        np.testing.assert_allclose(self.cells(), expected, rtol=1e-6)
        assert self.reopened().constants == {"soil": "0"}
        assert "&lt;b&gt;crop" in self.report()

    def test_layers_are_saved_when_asked_and_drafts_are_removed(self):
        self.link("rasters", self.stack)
        self.feed(model=self.model)
        self.widget.controls.intervals.click()
        self.widget.controls.applicability.click()
        draft = self.output("rasters").files[0]
        self.widget.save_as(self.files[0])
        assert self.output("rasters") is not None
        assert "one of the inputs" in self.messages()
        self.widget.save_as(self.folder / "crop.tif")
        self.finish()
        endings = {path.stem.removeprefix("crop") for path in self.folder.glob("crop*.tif")}
        assert endings == {"", "_P05", "_P95", "_dissimilarity", "_applicable", "_out_of_range"}
        saved = self.cells()

        self.feed(model=LinearRegressionLearner()(self.table))
        assert not self.messages()
        assert not draft.parent.exists()
        assert not np.allclose(self.cells(), saved)
        np.testing.assert_array_equal(read_raster(self.folder / "crop.tif").ravel(), saved)

    def test_nothing_stale_is_left_on_the_output(self):
        self.link("rasters", self.stack)
        self.feed(model=self.model, area=features_of([cell_box(0, 0, 4, 2)]))
        assert len(self.cells()) == 8
        self.widget.controls.auto_apply.click()
        self.feed(area=None)
        assert self.output("rasters") is None
        for _ in range(20):
            self.widget.commit.now()
        assert len(self.cells()) == 400
        self.widget.commit.now()
        self.widget.cancel_button.click()
        assert self.output("rasters") is None
        (apply,) = [each for each in self.widget.findChildren(QPushButton) if each.text() == "Apply"]
        apply.click()
        assert len(self.cells()) == 400


class TestMapView(MapCase):
    widget_class = OWMapView

    def drawn(self):
        self.widget.resize(self.widget.sizeHint())
        self.widget.show()
        self.process_events(lambda: not self.widget.map.busy, base.TIMEOUT)
        return self.widget.map.image.image

    def colour_at(self, column, row):
        pixels, inverse = self.drawn(), self.widget.map.image.transform().inverted()[0]
        x, y = inverse.map(float(WEST + 10 * column), float(NORTH - 10 * row))
        return tuple(pixels[int(y), int(x)])

    def test_cells_are_drawn_where_they_are_and_again_after_zooming(self):
        self.link("rasters", self.stack)
        assert self.colour_at(0.5, 0.5) == (68, 1, 84, 255)  # the ends of viridis
        assert self.colour_at(19.5, 19.5) == (253, 231, 37, 255)
        assert self.colour_at(-0.3, 5)[3] == 0
        self.widget.map.plotItem.vb.sigRangeChangedManually.emit([True, True])
        self.widget.map.setRange(xRange=(WEST + 192, WEST + 194), yRange=(NORTH - 194, NORTH - 192))
        assert (self.drawn() == (253, 231, 37, 255)).all()

    def test_features_legend_and_values(self):
        self.link("rasters", self.stack)
        self.link("features", features_of([at(5, 15), cell_box(10, 2, 15, 6)], name="<b>wells"))
        self.widget.choices[0].setCurrentIndex(1)
        self.widget.choices[0].activated.emit(1)
        assert self.colour_at(5, 15) == (255, 255, 255, 255)
        assert self.colour_at(10, 4) != self.colour_at(12, 4) == self.colour_at(1, 1)
        assert [label for label, *_ in self.widget.map.legend.entries] == ["0", "1", "<b>wells"]
        self.widget.map.hovered.emit(WEST + 35, NORTH - 15)
        self.process_events(lambda: not self.widget.probe.busy, base.TIMEOUT)
        assert self.widget.values.frame.to_numpy().tolist() == [["soil", "0"], ["rain", "23"]]
        assert "&lt;b&gt;wells" in self.report()

    def test_a_colour_image_and_a_lost_file(self):
        red = np.stack([RAIN > 0, RAIN < 1, RAIN < 1]).astype(np.uint8) * 200
        self.link("rasters", open_rasters(write_raster(self.folder / "photo.tif", red, photometric="rgb")))
        assert self.colour_at(9, 9) == (255, 0, 0, 255)
        self.files[0].unlink()
        self.link("rasters", self.stack)
        self.drawn()
        assert "rain.tif" in self.messages()
