import numpy as np
import pytest
import shapely
from Orange.data import Table

from orangecontrib.forests.engine.errors import InputError
from orangecontrib.forests.engine.work import Cancelled
from orangecontrib.forests.geo.background import background_points
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.features import shapes_of
from orangecontrib.forests.geo.fields import assign_fields
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.learners.remarks import remarks
from orangecontrib.forests.learners.tables import groups_of
from tests.geo.support import NORTH, UTM, WEST, at, cell_box, features_of, labels_of, moved, write_raster
from tests.support import cancel_after, table_of


@pytest.fixture
def stack(tmp_path):
    """`height` is 100 × row + column, with no data in the last row. `soil` is 1 left of column 12, and then 7."""
    rows, columns = np.indices((40, 40))
    write_raster(tmp_path / "height.tif", np.where(rows < 39, 100.0 * rows + columns, -1), nodata=-1)
    write_raster(tmp_path / "soil.tif", np.where(columns < 12, 1, 7).astype(np.uint8) * (rows < 39), nodata=0)
    return open_rasters(tmp_path, ["soil"])


def test_points(stack):
    points = [*at([2, 12.1, 50, 3], [1, 0.5, 3, 39.5]), None]
    features = assign_fields(features_of(points, y=range(5), plot_id=range(5), soil=range(5), zinc=range(5)), "zinc")
    found = extract(features, stack)
    assert [v.name for v in found.table.domain.attributes] == ["soil_field", "height", "soil"]
    assert found.table.get_column("height") == pytest.approx([51.5, 11.6])
    assert labels_of(found.table, "soil") == ["1", "7"]
    assert found.warnings == [
        "Of 5 features, 1 have no place and 1 fell outside the rasters and 1 fell on NoData. They are left out."
    ]
    assert not any("geometry" in note for note in remarks(found.table).notes)
    everything = extract(features, stack, fields=False, coordinates=True, drop="none").table
    assert [v.name for v in everything.domain.attributes] == ["height", "soil", "x", "y"]
    assert everything.get_column("x")[:3] == pytest.approx(WEST + np.array([20, 121, 500]))
    assert len(everything) == 5


def test_a_plain_table_with_coordinates_survives_saving(stack, tmp_path):
    table = table_of("zinc", X=[WEST + 25], Y=[NORTH - 15], ID=[1], zinc=[3])
    found = extract(table, stack)
    assert found.table.X.tolist() == [[102, 0]]
    assert "EPSG:32633" in found.notes[0]
    found.table.save(str(tmp_path / "saved.tab"))
    again = shapes_of(Table(str(tmp_path / "saved.tab")))
    assert (again.shapes[0], again.crs) == (shapely.Point(WEST + 25, NORTH - 15), stack.crs)


def test_all_outside_shows_both_extents_and_systems(stack):
    with pytest.raises(InputError, match=r"x 15 to 16.*EPSG:4326.*x 500000 to 500400.*EPSG:32633"):
        extract(features_of(shapely.points([15, 16], [1, 2]), 4326), stack)


def test_polygons_become_the_cells_whose_centres_they_hold(stack):
    ring = cell_box(0.4, 0.4, 3.4, 3.4).difference(cell_box(1.2, 1.2, 1.8, 1.8))
    two_parts = shapely.union(cell_box(20, 5, 21, 6), cell_box(30, 38, 31, 40))
    features = features_of([ring, two_parts, cell_box(9.6, 9.6, 9.9, 9.9)], target="kind", kind=["a", "b", "b"])
    found = extract(features, stack)
    assert found.table.get_column("height").tolist() == [0, 1, 2, 100, 102, 200, 201, 202, 520, 3830]
    assert labels_of(found.table, "kind") == ["a"] * 8 + ["b"] * 2
    assert groups_of(found.table).tolist() == [0] * 8 + [1] * 2
    assert shapes_of(found.table).shapes[0] == at(0.5, 0.5)
    assert "1 fell outside the rasters or hold no cell's centre" in found.warnings[0]
    assert "NoData are left out: 1" in found.warnings[1]
    assert len(extract(features[:1], stack, cell_size=5).table) == 32


def test_overlapping_polygons_give_no_cell_twice(stack):
    boxes = [cell_box(0, 0, 3, 1), cell_box(2, 0, 6, 1), cell_box(5, 0, 8, 1)]
    found = extract(features_of(boxes, target="kind", kind=["a", "a", "b"]), stack)
    assert found.table.get_column("height").tolist() == [0, 1, 2, 3, 4, 6, 7]
    assert found.warnings == ["Cells in overlapping polygons that disagree on the target are left out: 1."]


def test_samples_of_a_class_are_spread_over_its_polygons(stack):
    boxes = [cell_box(0, 0, 30, 30), cell_box(31, 0, 33, 2), cell_box(0, 36, 40, 40), cell_box(35, 0, 38, 3)]
    features = features_of(boxes, target="kind", kind=["a", "a", "a", "b"])
    limited = extract(features, stack, most_per_class=50)
    assert np.bincount(limited.features).tolist() == [23, 4, 23, 9]
    assert len(set(limited.table.get_column("height"))) == 59
    np.testing.assert_array_equal(limited.table.X, extract(features, stack, most_per_class=50, n_jobs=1).table.X)
    assert np.bincount(extract(features, stack, most_per_class=0).features).tolist() == [900, 4, 120, 9]
    assert np.sum(extract(features, stack).table.Y == 0) == 1000


def test_summaries_are_means_and_majorities(stack):
    line = shapely.LineString(shapely.get_coordinates(at([0.2, 2.8], [5.5, 5.5])))
    shapes = [cell_box(9, 0, 14, 2), cell_box(11, 38, 15, 45), cell_box(9.6, 9.6, 9.9, 9.9), line]
    table = extract(features_of(shapes, target="zinc", zinc=range(4)), stack).table
    assert table.get_column("height") == pytest.approx([61, 3812.5, 909, 501])
    assert labels_of(table, "soil") == ["1", "7", "1", "1"]
    assert list(shapes_of(table).shapes) == shapes


def test_a_band_that_is_not_categorical_is_refused_as_one(tmp_path):
    stack = open_rasters(write_raster(tmp_path / "slope.tif", [[0.5]]), ["slope"])
    with pytest.raises(InputError, match="'slope' is marked as categorical"):
        extract(features_of(at([0.5], [0.5])), stack)


def test_cancel(stack):
    with pytest.raises(Cancelled):
        extract(features_of([cell_box(0, 0, 9, 9)] * 9), stack, progress=cancel_after(3))


@pytest.mark.parametrize(
    ("crs", "cell", "north"), [("EPSG:4326", 1, 80), ("EPSG:3857", 15_538_711.096 / 80, 15_538_711.096)]
)
def test_background_is_even_by_area(tmp_path, crs, cell, north):
    cells = np.tile([1.0, 1, np.nan], (80, 1))
    stack = open_rasters(write_raster(tmp_path / "r.tif", cells, cell, 0, north, crs))
    found = background_points(features_of(shapely.points([1, 9], [40, 40]), 4326), stack, 20_000)
    assert labels_of(found.table, "occurrence") == ["presence"] + ["background"] * 20_000
    assert "1 fell outside" in found.warnings[0]
    share = np.mean(found.table.get_column("latitude") < 30)
    assert share == pytest.approx(np.sin(np.radians(30)) / np.sin(np.radians(80)), abs=0.012)
    assert not extract(found.table, stack).warnings


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857"])
def test_thinning_and_buffers_are_in_metres_whatever_the_system_of_the_records(stack, crs):
    records = at([5.2, 5.4, 7.5, 30.5], [5.5, 5.5, 5.5, 30.5])
    presences = features_of(moved(records, UTM, crs), crs)
    assert background_points(presences, stack, 1, one_per_cell=True).n_presences == 3
    assert background_points(presences, stack, 1, spacing=24).n_presences == 2  # the third is 21 and 23 m from two
    found = background_points(presences, stack, 500, spacing=50, buffer=30, within=90)
    assert found.n_presences == 2
    gaps = shapely.distance(moved(shapes_of(found.table).shapes[2:], crs, UTM)[:, None], records).min(axis=1)
    assert 30 <= gaps.min() < 33
    assert 87 < gaps.max() <= 90
