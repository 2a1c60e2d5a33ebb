import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from orangecontrib.forests.engine import InputError
from orangecontrib.forests.geo import accuracy_sample
from orangecontrib.forests.geo.accuracy import assess, estimate
from orangecontrib.forests.geo.accuracy_sample import Census, allocate, draw_sample, take_census
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.feature_files import read_features
from orangecontrib.forests.geo.feature_saving import save_features
from orangecontrib.forests.geo.features import shapes_of
from orangecontrib.forests.geo.raster_files import open_rasters
from tests.geo.support import NORTH, WEST, at, cell_box, features_of, labels_of, write_raster

TRUTH = np.repeat([1, 2, 7], [60, 30, 10])[None].repeat(80, axis=0).astype(np.uint8)
MAP = np.where(np.random.default_rng(0).random(TRUTH.shape) < 0.15, np.roll(TRUTH, 25, axis=1), TRUTH)


def census_of(path, values=MAP, **options):
    return take_census(open_rasters(write_raster(path, values, **options)).bands[0])


def cells_under(points):
    x, y = shapes_of(points).places()
    return ((NORTH - y) // 10).astype(int), ((x - WEST) // 10).astype(int)


def labelled(points, texts=None):
    points = points.copy()
    with points.unlocked():
        points.set_column(
            points.domain["reference"], TRUTH[cells_under(points)].astype(str) if texts is None else texts
        )
    return points


def from_matrix(counts, areas):
    mapped, reference = (np.repeat(each.ravel(), counts.ravel()) for each in np.indices(counts.shape))
    return estimate(mapped, reference, mapped, areas, list(map(str, range(len(areas)))), areas)


def test_the_worked_example_of_olofsson_et_al():
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    found = from_matrix(counts, 0.09 * np.array([200_000, 150_000, 3_200_000, 6_450_000]))
    np.testing.assert_allclose(found.classes["Adjusted area"], [21_158, 11_686, 285_770, 581_386], atol=1)
    np.testing.assert_allclose(found.classes["Area ±"], [6_158, 3_756, 15_510, 16_282], atol=1)
    np.testing.assert_allclose(found.classes["User's"], [0.88, 0.73, 0.93, 0.96], atol=0.005)
    np.testing.assert_allclose(found.classes["Producer's"], [0.75, 0.85, 0.93, 0.96], atol=0.005)
    np.testing.assert_allclose([found.overall, found.overall_margin], [0.95, 0.02], atol=0.005)


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_margins_equal_the_closed_formulas(seed, n):
    random = np.random.default_rng(seed)
    counts, areas = random.integers(0, 9, (n, n)) + 20 * np.eye(n, dtype=int), random.uniform(1, 1000, n)
    found, sizes = from_matrix(counts, areas), counts.sum(axis=1)
    within = counts / sizes[:, None]
    terms = areas[:, None] ** 2 * within * (1 - within) / (sizes[:, None] - 1)
    users, adjusted, own = np.diag(within), areas @ within, np.diag(terms)
    producers = areas * users / adjusted
    variance = ((1 - producers) ** 2 * own + producers**2 * (terms.sum(axis=0) - own)) / adjusted**2
    np.testing.assert_allclose(found.classes["Producer's"], producers)
    np.testing.assert_allclose(found.classes["Producer's ±"], 1.959964 * np.sqrt(variance), 1e-6, 1e-9)
    np.testing.assert_allclose(found.classes["User's ±"], 1.959964 * np.sqrt(own) / areas, 1e-6, 1e-9)
    assert found.overall_margin == pytest.approx(1.959964 * np.sqrt(own.sum()) / areas.sum())


@given(st.lists(st.integers(1, 10**7), min_size=1, max_size=12), st.integers(1, 3000), st.integers(2, 100))
def test_allocation(counts, total, least):
    counts = np.array(counts)
    sizes, floor = allocate(Census(None, counts, [], counts, counts * 0.09), total, least), np.minimum(least, counts)
    assert ((floor <= sizes) & (sizes <= counts)).all()
    assert sizes.sum() == np.clip(total, floor.sum(), counts.sum())


def test_the_sample_is_stratified_repeatable_and_nested(tmp_path, monkeypatch):
    monkeypatch.setattr(accuracy_sample, "_SIDE", 32)
    census = census_of(tmp_path / "map.tif", np.where(np.arange(80)[:, None] < 5, 0, MAP), nodata=0)
    np.testing.assert_allclose(census.areas, np.bincount(MAP[5:].ravel())[[1, 2, 7]] / 100)
    points = draw_sample(census, 200, 40)
    cells = set(zip(*cells_under(points), strict=True))
    assert len(cells) == 200
    assert min(cells)[0] >= 5
    assert MAP[cells_under(points)].astype(str).tolist() == labels_of(points, "stratum")
    assert labels_of(points, "stratum").count("7") == 40
    assert cells < set(zip(*cells_under(draw_sample(census, 400, 40, n_jobs=1)), strict=True))
    assert cells != set(zip(*cells_under(draw_sample(census, 200, 40, seed=1)), strict=True))


def test_intervals_hold_the_truth_as_often_as_they_say_even_for_another_map(tmp_path):
    census, other = census_of(tmp_path / "map.tif"), np.roll(TRUTH, 8, axis=1)
    later, hits = census_of(tmp_path / "later.tif", other), []
    for seed in range(60):
        points = labelled(draw_sample(census, 300, 80, seed))
        found, again = assess(census, points), assess(later, points)
        area, margin = found.classes.loc["7", ["Adjusted area", "Area ±"]]
        misses = abs(found.overall - np.mean(MAP == TRUTH)), abs(area - 8), abs(again.overall - np.mean(other == TRUTH))
        hits.append(np.less(misses, [found.overall_margin, margin, again.overall_margin]))
    assert (np.mean(hits, axis=0) > 0.86).all()
    assert "another map" in again.notes[0]
    assert found.notes == found.warnings == []


@pytest.mark.parametrize(("crs", "cell", "west", "north"), [("EPSG:4326", 1, 150, 80), ("EPSG:3857", 1e5, 0, 1.2e7)])
def test_areas_are_true_where_cells_differ(tmp_path, crs, cell, west, north):
    values = np.repeat([1, 2], 40)[:, None].repeat(50, axis=1).astype(np.uint8)
    census = census_of(tmp_path / "map.tif", values, crs=crs, cell=cell, west=west, north=north)
    edges = north - cell * np.array([0, 40, 80])
    edges = edges if cell == 1 else np.degrees(np.arctan(np.sinh(edges / 6_378_137)))
    width = 50 if cell == 1 else np.degrees(50 * cell / 6_378_137)
    boxes = shapely.segmentize(shapely.box(0, edges[1:], width, edges[:-1]), 0.1)
    expected = [Geod(ellps="WGS84").geometry_area_perimeter(box)[0] / 1e4 for box in boxes]
    np.testing.assert_allclose(census.areas, expected, rtol=1e-3)


def test_large_cells_are_drawn_more_often(tmp_path):
    census = census_of(tmp_path / "map.tif", np.ones((900, 200), np.uint8), crs="EPSG:4326", cell=0.1, west=0, north=90)
    assert np.mean(draw_sample(census, 2000).get_column("latitude") < 30) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".csv", ".xlsx"])
def test_a_sample_survives_a_file(tmp_path, suffix):
    census = census_of(tmp_path / "map.tif")
    points = labelled(draw_sample(census))
    save_features(points, tmp_path / f"sample{suffix}")
    found = assess(census, read_features(tmp_path / f"sample{suffix}"))
    assert found.classes.equals(assess(census, points).classes)
    assert found.warnings == found.notes == []


def test_labels_as_people_write_them(tmp_path):
    census = census_of(tmp_path / "map.tif")
    census = Census(census.band, census.values, ["Forest", "Grass", "Water"], census.counts, census.areas)
    points = draw_sample(census)
    texts = np.array([{1: " forest", 2: "2.0", 7: "WATER"}[value] for value in TRUTH[cells_under(points)]], object)
    assert assess(census, labelled(points, texts)).classes.equals(assess(census, labelled(points)).classes)
    texts[:3] = "", "Ice", "ice"
    found = assess(census, labelled(points, texts))
    assert found.classes.index.tolist() == ["Forest", "Grass", "Water", "Ice"]
    assert found.classes.loc["Ice", "Producer's"] == 0
    assert ["without a label" in found.warnings[0], "'Ice'" in found.warnings[1]] == [True, True]


def test_refusals(tmp_path):
    census = census_of(tmp_path / "map.tif")
    polygons = features_of([cell_box(0, 0, 9, 9), cell_box(70, 0, 80, 9)], target="classname", classname=["1", "2"])
    points = labelled(draw_sample(census))
    edited = points.copy()
    with edited.unlocked():
        edited.set_column(edited.domain["stratum"], np.roll(points.get_column("stratum"), 1))
    for table, message in (
        (edited, "'stratum' was changed"),
        (polygons, "polygons, such as training samples"),
        (extract(polygons, open_rasters(tmp_path / "map.tif")).table, "training rows"),
        (draw_sample(census), "No point is labelled yet"),
        (points[np.array(labels_of(points, "stratum")) != "7"], "Too few are in '7'"),
        (labelled(points, np.full(len(points), "oak")), "No label in 'reference' is a class"),
        (features_of(at([-5], [-5]), reference=["1"]), "No labelled point is on the map"),
    ):
        with pytest.raises(InputError, match=message):
            assess(census, table)
    with pytest.raises(InputError, match="Draw a new sample"):
        assess(census_of(tmp_path / "half.tif", MAP[:40]), points)
    with pytest.raises(InputError, match="no class map"):
        census_of(tmp_path / "heights.tif", MAP / 3)
    foreign = features_of(shapes_of(points).shapes, reference=labels_of(points, "reference"))
    assert "not drawn here" in assess(census, foreign).warnings[0]
