import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from orangecontrib.forests import tutorials
from orangecontrib.forests.geo import cold
from orangecontrib.forests.geo.feature_files import read_features
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.geo.stack import RasterStack
from orangecontrib.forests.tutorials.headless import errors_of, finished_workflow
from orangecontrib.forests.widgets.maps.owchangedetection import OWChangeDetection
from orangecontrib.forests.widgets.maps.owmapaccuracy import OWMapAccuracy
from orangecontrib.forests.widgets.maps.owsegments import OWSegments
from tests.geo.scenes import DAYS, series_values, write_series
from tests.geo.support import NORTH, WEST, cell_box, features_of, read_raster, write_raster
from tests.widgets.base import TIMEOUT, WidgetCase

EXAMPLES = Path(tutorials.__file__).parent
VALLEY = EXAMPLES / "data" / "generated_valley"
needs_pyxccd = pytest.mark.skipif(not cold.is_installed(), reason="pyxccd is absent")


class ImageryCase(WidgetCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def until(self, condition):
        self.process_events(lambda: bool(condition()), timeout=TIMEOUT)

    def link(self, name, value):
        self.send_signal(getattr(self.widget.Inputs, name), value, 1)
        self.finish()


class TestSegments(ImageryCase):
    def setUp(self):
        super().setUp()
        self.widget, self.image = self.create_widget(OWSegments), open_rasters(VALLEY / "scene.tif")
        self.samples = read_features(VALLEY / "training.gpkg")

    def test_making_labelling_and_saving(self):
        self.feed(image=self.image)
        rasters = self.output("rasters")
        assert self.output("data") is None
        self.feed(samples=self.samples)
        assert self.output("rasters") is rasters  # new samples measure nothing again
        assert [each.name for each in self.output("data").domain.attributes] == rasters.names
        assert "Labelled Water" in self.report()

        self.widget.save_as(self.folder / "ids.tif")
        self.finish()
        assert len(np.unique(read_raster(self.folder / "ids.tif"))) == len(self.output("segments"))
        self.feed(image=None)
        assert [self.output(name) for name in ("data", "rasters", "segments")] == [None] * 3

    def test_ticks_keep_the_segments_and_are_remembered(self):
        self.feed(image=self.image)
        ids = self.output("rasters").bands[0].source.band
        for key in ("colour", "mean", "std"):
            self.widget.ticks[key].click()
        assert self.output("rasters").names == ["pixel_count", "compactness", "rectangularity"]
        assert self.output("rasters").bands[0].source.band is ids
        assert not self.reopened().ticks["mean"].isChecked()

    def test_ids_with_additional_rasters_and_samples_elsewhere(self):
        ids = np.kron([[300, 301]], np.ones((9, 9), np.int32)).astype(np.int32)
        self.feed(image=open_rasters(write_raster(self.folder / "ids.tif", ids)))
        assert not self.widget.ticks["mean"].isEnabled()
        self.link("additional", open_rasters(write_raster(self.folder / "height.tif", ids * 2)))
        assert self.output("segments").get_column("height_mean").tolist() == [600, 602]
        self.feed(samples=self.samples)
        assert "No sample with a class is in a segment" in self.messages()
        assert self.output("rasters") is not None

    def test_the_preview_follows_clicks_without_applying(self):
        self.widget.controls.auto_apply.setChecked(False)
        self.feed(image=self.image)
        self.widget.map.clicked.emit(300_010.0, 5_199_990.0, False)
        self.until(lambda: not self.widget.previewer.busy)
        assert self.widget.frame.getData()[0].min() == 300_000
        (image,) = self.widget.plot.plotItem.items
        image.setScale(0.1)  # as in a small window
        image.render()
        assert 0 < image.qimage.width() < image.width()
        assert self.output("rasters") is None


@needs_pyxccd
class TestChangeDetection(ImageryCase):
    def setUp(self):
        super().setUp()
        self.widget = self.create_widget(OWChangeDetection)

    def series(self, step=2):
        return open_rasters(write_series(self.folder / "images", series_values(2, 6)[::step], days=DAYS[::step]))

    def test_clicking_saving_and_opening_again(self):
        stack, view = self.series(), self.widget.view
        self.widget.path, self.widget.auto_save = self.folder / "kept.changes", True
        self.link("images", stack)
        assert self.output("breaks").names == ["break_count", "first_break", "last_break"]
        assert "4 of 12 cells have a break" in view.label.text()
        view.map.clicked.emit(WEST + 5.0, NORTH - 5.0, False)
        self.until(lambda: view.history)
        assert view.periods.frame["Break"].tolist() == ["2018-01-13", ""]
        assert "2018-01-13" in self.report()
        assert read_raster(self.folder / "kept_breaks.tif")[0].sum() == 4

        self.widget.save_as(self.widget.path)
        self.finish()
        self.widget = self.reopened()
        with patch.object(cold.Fitters, "fit", side_effect=AssertionError):
            self.link("images", stack)
        assert len(self.output("rasters")) == 27

    def test_correcting_dates_and_bands(self):
        self.widget.controls.auto_apply.setChecked(False)
        self.link("images", self.series())
        self.widget.date_sheet.edited.emit(0, 0, "2014-01-01 2014-02-01")
        self.finish()
        self.widget.band_sheet.edited.emit(0, 0, False)
        self.finish()
        assert "46, 2014-01-01" in self.widget.view.label.text()
        assert self.widget.observations.names == ["nir", "swir1"]
        self.widget.date_sheet.edited.emit(0, 0, "<b>spring")
        self.finish()
        assert "'<b>spring' for 'scene_2015-01-05.tif' is not a date" in self.messages()
        assert self.widget.date_sheet.rows[0][0].wrong

    def test_cancelling(self):
        self.send_signal(self.widget.Inputs.images, self.series(), 1)
        self.until(self.widget.cancel_button.isEnabled)
        self.widget.cancel_button.click()
        assert (self.widget.task, self.output("rasters"), self.messages()) == (None, None, "")

    def test_a_short_series_and_no_pyxccd(self):
        self.link("images", self.series(9))
        assert "needs at least 24 dates" in self.messages()
        with patch.object(cold, "is_installed", lambda: False):
            assert "type pyxccd" in self.messages(widget=self.create_widget(OWChangeDetection))


class TestMapAccuracy(ImageryCase):
    def setUp(self):
        super().setUp()
        self.widget = self.create_widget(OWMapAccuracy)
        self.map = open_rasters(
            write_raster(self.folder / "map.tif", np.kron([[1, 2]], np.ones((40, 40))).astype("uint8"))
        )

    def test_drawing_then_assessing(self):
        self.feed(rasters=self.map)
        sample = self.output("sample")
        assert (len(sample), self.output("accuracy")) == (500, None)
        labelled, labels = sample.copy(), (sample.get_column("stratum") + 1).astype(int).astype(str).astype(object)
        labels[np.flatnonzero(labels == "1")[:25]] = "<b>ice"
        with labelled.unlocked():
            labelled.set_column(labelled.domain["reference"], labels)
        self.feed(labelled=labelled)
        assert self.output("sample") is sample
        np.testing.assert_allclose(self.output("accuracy").get_column("Adjusted area"), [14.4, 16, 1.6])
        assert "Overall accuracy 95.0%" in self.report()
        assert "<b>ice" not in self.report()
        self.feed(rasters=RasterStack())
        assert self.output("sample") is self.output("matrix") is None

    def test_training_polygons_are_refused_but_the_sample_stays(self):
        self.feed(rasters=self.map, labelled=features_of([cell_box(0, 0, 5, 5)], classname=["1"]))
        assert "no random sample" in self.messages()
        assert self.output("accuracy") is None
        assert len(self.output("sample")) == 500


class TestLessons(WidgetCase):
    @needs_pyxccd
    def test_land_cover_through_time(self):
        with finished_workflow(EXAMPLES / "65-land-cover-through-time.ows") as widgets:
            assert errors_of(widgets) == []
            maps = [read_raster(band.source.files[0])[0] for band in widgets["Predict Map"].result.rasters]
            assert [(each[8, 3], each[4, 12], each[16, 16]) for each in maps] == [
                (10, 10, 20),
                (30, 10, 20),
                (30, 30, 50),
            ]
