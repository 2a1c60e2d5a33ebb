import time
import warnings
from datetime import date

import numpy as np
import psutil
import pytest
import rasterio
import shapely
from Orange.data import ContinuousVariable, Domain, Table, TimeVariable

from orangecontrib.forests.engine import InputError
from orangecontrib.forests.engine.work import Cancelled
from orangecontrib.forests.geo import change, cold
from orangecontrib.forests.geo.change import detect_changes
from orangecontrib.forests.geo.change_file import curve, holding
from orangecontrib.forests.geo.dated import days_of, on_day
from orangecontrib.forests.geo.dated_maps import predict_dated_maps
from orangecontrib.forests.geo.dates import iso
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.feature_files import read_features
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.learners import ForestLearner
from orangecontrib.forests.learners.tables import groups_of
from tests.geo.scenes import CLEARED, DAYS, FIELD, FOREST, series_values, write_series
from tests.geo.support import at, cell_box, features_of, labels_of, read_raster, whole, write_raster
from tests.support import real

with warnings.catch_warnings():  # importing it silences all warnings
    pyxccd = pytest.importorskip("pyxccd")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    values = series_values()
    values[20:, 3, 3, 3] = 4  # nearly always under cloud, which would crash pyxccd
    return write_series(tmp_path_factory.mktemp("series"), values)


@pytest.fixture(scope="module")
def analysis(folder):
    return detect_changes(open_rasters(folder), folder.parent / "generated.changes")


def test_breaks_are_where_and_when_the_land_changed(analysis):
    count, first, last = whole(analysis.breaks)
    expected = np.tile([1.0, 1, 0, 0, 0, 0], (4, 1))
    expected[3, 3] = np.nan
    np.testing.assert_array_equal(count, expected)
    np.testing.assert_allclose(first, np.where(expected == 1, 2018 + 12.5 / 365, np.nan), atol=1e-3)
    np.testing.assert_array_equal(first, last)
    assert analysis.history(0, 0).frame(0)["Break"].tolist() == [iso(CLEARED), ""] == ["2018-01-13", ""]
    assert "Cells with no curve are NoData: 1." in analysis.warnings[0]


def test_coefficients_are_those_of_the_period_that_holds_the_day(analysis):
    levels = analysis.rasters.select(["green_level", "nir_level", "swir1_level"])
    for day, cover in ((DAYS[0], FOREST), (CLEARED - 1, FOREST), (CLEARED, FIELD), (DAYS[-1], FIELD)):
        np.testing.assert_allclose(whole(on_day(levels, day))[:, 1, 0], cover, atol=40)
    wave, error = whole(analysis.rasters.select(["nir_cos1", "nir_rmse"]))[:, 1, 2]
    assert 200 < wave < 260  # the lasso shrinks it
    assert 25 < error < 50


def test_a_day_after_a_last_break_has_no_period():
    periods = np.zeros(4, cold.period_type(1))
    periods["cell"], periods["start"], periods["broken"] = [0, 0, 1, 1], [10, 60, 10, 70], [50, 90, 0, 0]
    held = {day: np.flatnonzero(holding(periods, day)).tolist() for day in (5, 49, 50, 70, 90)}
    assert held == {5: [0, 2], 49: [0, 2], 50: [1, 2], 70: [1, 3], 90: [3]}


def test_other_scales_separate_masks_an_area_and_small_tiles_change_nothing(analysis, tmp_path, monkeypatch):
    values = np.tile(series_values(), (1, 1, 5, 3))
    images = write_series(tmp_path / "images", values[:, :3] / 1e4, ("green", "nir", "swir1"))
    masks = write_series(tmp_path / "masks", (values[:, 3:] > 0).astype(np.uint8), ("cloud",))
    monkeypatch.setattr(change, "_VALUES_PER_TILE", 1)
    area = features_of([cell_box(0, 0, 18, 3), cell_box(0, 16, 18, 19)])
    found = detect_changes(open_rasters(images), tmp_path / "a.changes", open_rasters(masks), area=area)
    ours, expected = whole(found.rasters), whole(analysis.rasters)[:, :3] / 1e4
    assert found.file.side == 16
    np.testing.assert_allclose(ours[:, 16:19, 12:], expected, atol=1e-5)
    np.testing.assert_allclose(ours[:, :3, :6], expected, atol=1e-5)
    assert np.isnan(ours[:, 3:16]).all()


def test_samples_take_their_own_date_and_each_date_is_mapped(analysis, tmp_path):
    """The same polygon is forest and later a field, which is no conflict."""
    shapes = [
        cell_box(0, 0, 2, 2),
        cell_box(0, 0, 2, 2),
        cell_box(2, 0, 4, 2),
        cell_box(4, 0, 6, 2),
        cell_box(4, 2, 6, 4),
    ]
    dates = ["2016-06-01", "2020-06-01", "2020-06-01", "2016-06-01", "1999-01-01"]
    samples = features_of(shapes, target="cover", cover=["forest", "field", "forest", "field", "field"], Date=dates)
    found = extract(samples, analysis.rasters)
    assert found.warnings == ["Samples dated outside 2015-01-05 to 2020-12-28 are left out: 1."]
    assert [each.name for each in found.table.domain.attributes] == analysis.rasters.names
    np.testing.assert_allclose(found.table.get_column("nir_level"), np.repeat([3200, 2100, 3200, 2100], 4), atol=40)

    model = ForestLearner(n_estimators=30)(found.table)
    maps = predict_dated_maps(model, analysis.rasters, tmp_path / "cover.tif", dates="2016-01-01, 2019").rasters
    assert maps.names == ["cover 2016-01-01", "cover 2019-07-01"]
    assert read_raster(tmp_path / "cover_2016-01-01.tif")[0, 2].tolist() == [1, 1, 1, 1, 2, 2]
    assert read_raster(tmp_path / "cover_2019-07-01.tif")[0, 2].tolist() == [2, 2, 1, 1, 2, 2]
    with pytest.raises(InputError, match="2030-01-01 cannot be mapped"):
        predict_dated_maps(model, analysis.rasters, tmp_path / "cover.tif", dates=[date(2030, 1, 1)])


@pytest.mark.parametrize(
    "places",
    [
        [cell_box(2, 0, 4, 2), cell_box(4, 0, 6, 2), cell_box(2, 0, 4, 2), cell_box(5, 1, 6, 3)],
        at([2.5, 4.5, 2.5, 4.5], [0.5] * 4),
    ],
)
def test_samples_of_one_place_on_several_dates_are_held_out_together(analysis, places):
    """Their curves are the same, so each would give the other away. Polygons that only touch are two places."""
    samples = features_of(places, target="cover", cover=["forest", "field"] * 2, year=[2016, 2016, 2019, 2019])
    found = extract(samples, analysis.rasters)
    seasons = found.table.get_column("nir_cos1")
    assert set(seasons[found.features == 0]) == set(seasons[found.features == 2])
    np.testing.assert_array_equal(groups_of(found.table), found.features % 2)


def test_points_are_not_blended_with_neighbours_and_need_a_date(analysis):
    points = features_of(at([1.95], [0.5]), target="cover", cover=["field"], year=[2020])
    assert extract(points, analysis.rasters).table.get_column("nir_level")[0] == pytest.approx(2100, abs=40)
    with pytest.raises(InputError, match="each sample needs its date"):
        extract(features_of(at([1], [1]), target="cover", cover=["field"]), analysis.rasters)


def test_dates_in_time_and_number_fields():
    time_field, number = TimeVariable("t"), ContinuousVariable("n")
    table = Table.from_list(
        Domain([time_field, number]), [[time_field.parse("2018-01-13 23:30"), 20180113], [np.nan] * 2]
    )
    for field in table.domain.attributes:
        np.testing.assert_array_equal(days_of(table, field), [CLEARED, np.nan])


def test_a_kept_analysis_is_used_again_only_if_nothing_changed(analysis, folder, monkeypatch):
    monkeypatch.setattr(cold.Fitters, "fit", lambda *_: 1 / 0)
    assert detect_changes(open_rasters(folder), analysis.file.path).counts == analysis.counts
    with pytest.raises(ZeroDivisionError):
        detect_changes(open_rasters(folder), analysis.file.path, consecutive=4)
    assert len(analysis.history(1, 1).periods) == 2  # the failure spared the old file


def test_cancelling_ends_the_children_and_leaves_no_file(folder, tmp_path):
    def children():
        return {each.pid for each in psutil.Process().children() if "LokyProcess" in " ".join(each.cmdline())}

    before = children()

    def progress(_share):
        if children() - before:
            raise Cancelled
        time.sleep(0.001)

    with pytest.raises(Cancelled):
        detect_changes(open_rasters(folder), tmp_path / "a.changes", progress=progress)
    assert children() <= before
    assert not list(tmp_path.iterdir())


def test_a_cell_that_kills_its_process_costs_only_that_cell(monkeypatch):
    def fit_cells(days, numbers, values, options):
        import os

        return os._exit(1) if 2 in numbers else np.array([(n, 0, 0, 0, 0, 0, 0, 0) for n in numbers], options)

    monkeypatch.setattr(cold, "fit_cells", fit_cells)
    fitters = cold.Fitters()
    try:
        assert fitters.fit(DAYS, np.arange(4), np.ones((4, 1, 1)), cold.period_type(1))["cell"].tolist() == [0, 1, 3]
    finally:
        fitters.close()


def test_refusals(folder, tmp_path, monkeypatch):
    stack, path = open_rasters(folder), tmp_path / "a.changes"
    with pytest.raises(InputError, match="the best has 0"):
        detect_changes(stack, path, scale="fraction")
    with pytest.raises(InputError, match="no band 'red'"):
        detect_changes(stack, path, bands=["red"])
    wide = write_series(tmp_path / "wide", np.ones((31, 13, 1, 1)) * 9, [f"B{n}" for n in range(13)], DAYS[::3])
    with pytest.raises(InputError, match="from 1 to 12 bands"):
        detect_changes(open_rasters(wide), path)
    path.write_text("notes")
    with pytest.raises(InputError, match="Choose a new file"):
        detect_changes(stack, path)
    monkeypatch.setattr(cold, "is_installed", lambda: False)
    with pytest.raises(InputError, match=r"Orange3-Forests\[ccdc\]"):
        detect_changes(stack, path)


def test_limits_are_those_of_pyxccd():
    assert cold.MOST_BANDS == pyxccd.ccd.MAX_FLEX_BAND
    assert cold.FULL_SCALE == pyxccd.common.SLOPE_SCALE
    coefficients = np.arange(1.0, 9)
    np.testing.assert_allclose(curve(coefficients, DAYS), [pyxccd.utils.predict_ref(coefficients, d, 8) for d in DAYS])


def test_the_known_break_of_a_landsat_pixel(tmp_path):
    rows = np.loadtxt(real("geo/ccdc_pixels/spectral_336_3980_obs.csv"), np.int64, delimiter=",")
    names = ["blue", "green", "red", "nir", "swir1", "swir2", "thermal", "qa"]
    with rasterio.open(
        write_raster(tmp_path / "pixel.tif", rows[:, 1:9].reshape(-1, 1, 1).astype("int16")), "r+"
    ) as file:
        file.descriptions = [f"{iso(day)}_{name}" for day in rows[:, 0] for name in names]
    found = detect_changes(open_rasters(tmp_path / "pixel.tif"), tmp_path / "pixel.changes")
    assert found.observations.names == names[:6]
    assert found.history(0, 0).frame(0)["Break"].tolist() == ["2013-06-21", ""]


def test_a_landsat_stack_from_files_to_dated_maps(tmp_path):
    folder = real("geo/landsat_stack/images")
    found = detect_changes(open_rasters(folder), tmp_path / "landsat.changes")
    assert (found.observations.mask, len(found.observations.days)) == ("b8", 446)
    assert "LE70350321999366" in found.warnings[0]  # 1999 had no 366th day

    # pyxccd itself, on the files' own values and mask codes.
    files = {
        date(int(f.name[9:13]), 1, 1).toordinal() + int(f.name[13:16]) - 1: f
        for f in folder.iterdir()
        if "1999366" not in f.name
    }
    days = np.array(sorted(files))
    raw = np.nan_to_num([read_raster(files[day]) for day in days], nan=255).astype(np.int64)
    count = whole(found.breaks)[0]
    for row, column in np.argwhere(~np.isnan(count)):
        series = raw[:, :, row, column]
        theirs = pyxccd.cold_detect_flex(days, series[:, :7], series[:, 7], 20, tmask_b1_index=2, tmask_b2_index=5)
        np.testing.assert_array_equal(found.periods(row, column)["coefficients"], theirs["coefs"])
        assert count[row, column] == (theirs["change_prob"] == 100).sum()
    assert np.isnan(count).sum() == 1

    # No field data comes with it, so the classes are the two sides of the breaks.
    grid, (rows, columns) = found.file.grid, np.nonzero(count == 1)
    x, y = grid.centres(np.tile(rows[::2], 2), np.tile(columns[::2], 2))
    half = len(x) // 2
    samples = features_of(
        shapely.points(x, y),
        grid.crs,
        "state",
        state=["before"] * half + ["after"] * half,
        date=["1990-07-01"] * half + ["2008-07-01"] * half,
    )
    model = ForestLearner(n_estimators=50)(extract(samples, found.rasters).table)
    maps = whole(predict_dated_maps(model, found.rasters, tmp_path / "state.tif", dates="1992 2006").rasters)
    assert (maps[:, rows[1::2], columns[1::2]] == [[1], [2]]).all()


def test_a_year_of_modis_is_too_short_for_change_but_classifies(tmp_path):
    stack = open_rasters(real("geo/modis_sinop_stack"))
    with pytest.raises(
        InputError, match=r"at least 24 dates over two years or more\. This series has 12, from 2013-09-14"
    ):
        detect_changes(stack, tmp_path / "modis.changes")
    samples = read_features(real("geo/modis_sinop_stack/samples_sinop_crop.csv"), target="label")
    table = extract(samples, stack, fields=False).table
    assert table.X.shape == (18, 12)
    (band,) = predict_map(ForestLearner()(table), stack, tmp_path / "crops.tif").rasters
    mapped = extract(samples, open_rasters(tmp_path / "crops.tif"), fields=False).table
    assert np.mean(np.equal(labels_of(mapped, mapped.domain.attributes[0].name), labels_of(samples, "label"))) > 0.8
    assert sorted(band.labels.values()) == ["Cerrado", "Forest", "Pasture", "Soy_Corn"]
