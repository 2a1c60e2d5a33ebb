"""Public data from files to maps, checked against arithmetic that shares no code with ours."""

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio
import shapely

from orangecontrib.forests.analysis.thresholds import held_out_threshold
from orangecontrib.forests.engine.errors import InputError
from orangecontrib.forests.geo.background import background_points
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.feature_files import read_features
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.learners import ForestLearner, load_model
from tests.geo.support import bilinear, labels_of, moved, read_raster
from tests.support import real


def shapes_in(path, source=None, target=None):
    shapes = shapely.from_wkb(pyogrio.raw.read(path)[2])
    return shapes if source is None else moved(shapes, source, target)


def centres_of(path):
    with rasterio.open(path) as dataset:
        return shapely.points(*dataset.xy(*np.indices(dataset.shape).reshape(2, -1))).reshape(dataset.shape)


def test_meuse(tmp_path):
    folder, names = real("geo/meuse"), ["dem", "twi", "soil"]
    stack = open_rasters([folder / f"{name}.tif" for name in names], ["soil"])
    river = {"river": read_features(folder / "river_epsg28992.gpkg")}
    with pytest.raises(InputError, match="nowhere near"):  # the points' own .prj is wrong
        extract(read_features(folder / "meuse.shp"), stack, river)
    table = extract(read_features(folder / "meuse.shp", crs=28992, target="zinc"), stack, river, fields=False).table

    points, (bank,) = shapes_in(folder / "meuse.shp"), shapes_in(folder / "river_epsg28992.gpkg")
    cells = np.concatenate([read_raster(folder / f"{name}.tif") for name in names])
    places = (shapely.get_coordinates(points) - [178_440, 333_760]) / [40, -40]
    for name, layer in zip(names[:2], cells, strict=False):
        np.testing.assert_allclose(table.get_column(name), [bilinear(layer, *place) for place in places], rtol=1e-9)
    assert labels_of(table, "soil") == [f"{cells[2, int(row), int(column)]:g}" for column, row in places]
    np.testing.assert_allclose(table.get_column("distance_to_river"), shapely.distance(points, bank), atol=1e-6)

    model = ForestLearner()(table)
    predict_map(model, stack, tmp_path / "zinc.tif", river, interval=0.9)
    valid = ~np.isnan(cells).any(axis=0)
    x = np.column_stack(
        [*cells[:, valid] - [[0], [0], [1]], shapely.distance(centres_of(folder / "dem.tif")[valid], bank)]
    )
    expected = np.column_stack([model.outputs(x), model.quantiles(x, [0.05, 0.95])])
    maps = np.concatenate([read_raster(tmp_path / f"zinc{ending}.tif") for ending in ("", "_P05", "_P95")])
    np.testing.assert_allclose(maps[:, valid].T, expected, rtol=1e-6)
    assert np.isnan(maps[:, ~valid]).all()
    assert np.corrcoef(maps[0, valid], x[:, 3])[0, 1] < -0.5  # floods leave the zinc


def test_nc_landsat(tmp_path):
    folder = real("geo/nc_landsat")
    paths = sorted(folder.glob("lsat7_*.tif"))
    stack, cells = open_rasters(paths), np.concatenate([read_raster(path) for path in paths])
    found = extract(read_features(folder / "landsat96_polygons.shp", target="label"), stack, most_per_class=0)
    centres, has_any = centres_of(paths[0]), ~np.isnan(cells).all(axis=0)
    with rasterio.open(paths[0]) as dataset:
        polygons = shapes_in(folder / "landsat96_polygons.shp", 3358, dataset.crs.to_wkt())
    for number, polygon in enumerate(polygons):
        shapely.prepare(polygon)
        np.testing.assert_array_equal(
            found.table.X[found.features == number], cells[:, shapely.contains(polygon, centres) & has_any].T
        )

    model = ForestLearner(n_estimators=30)(found.table)
    predict_map(model, stack, tmp_path / "cover.tif")
    (classes,), valid = read_raster(tmp_path / "cover.tif"), ~np.isnan(cells).any(axis=0)
    np.testing.assert_array_equal(classes[valid], model.outputs(cells[:, valid].T).argmax(axis=1) + 1)
    assert np.isnan(classes[~valid]).all()
    assert valid.sum() < has_any.sum()


def test_bradypus(tmp_path):
    folder = real("geo/bradypus")
    stack, records = open_rasters(folder), read_features(folder / "bradypus.csv")
    table = extract(background_points(records, stack, 2000).table, stack).table
    places = (np.loadtxt(folder / "bradypus.csv", delimiter=",", skiprows=1, usecols=(1, 2)) - [-125, 40]) / [0.5, -0.5]
    warmth = read_raster(folder / "bio.tif")[0]
    np.testing.assert_allclose(table.get_column("bio1")[table.Y == 1], [bilinear(warmth, *place) for place in places])

    model = ForestLearner(max_samples_per_class="smallest")(table)
    threshold = held_out_threshold(model)
    assert threshold.sensitivity + threshold.specificity > 1.5
    model.save(tmp_path / "sloth.forest")
    predict_map(load_model(tmp_path / "sloth.forest"), stack, tmp_path / "sloth.tif")
    (present,), (_, shares) = read_raster(tmp_path / "sloth.tif"), read_raster(tmp_path / "sloth_probability.tif")
    clear = np.abs(shares - threshold.value) > 1e-6
    np.testing.assert_array_equal(present[clear], shares[clear] > threshold.value)
    assert present[86, 130] == 1  # Manaus
    assert present[170, 112] == 0  # Patagonia


def test_london_cycle(tmp_path):
    folder = real("geo/london_cycle")
    streets, boroughs = (read_features(folder / f"{name}.gpkg") for name in ("streets", "boroughs"))
    docks = read_features(folder / "cycle_hire.geojson", target="nbikes")
    table = extract(docks, None, {"streets": streets, "borough": boroughs[:1]}, fields=False).table
    local = "+proj=aeqd +lat_0=51.5 +lon_0=-0.12 +datum=WGS84"
    points, lines, areas = (
        shapes_in(folder / name, 4326, local) for name in ("cycle_hire.geojson", "streets.gpkg", "boroughs.gpkg")
    )

    def measured(places):
        nearest = shapely.STRtree(lines).query_nearest(places, return_distance=True, all_matches=False)[1]
        return np.column_stack([nearest, shapely.distance(places, areas[0])])

    np.testing.assert_allclose(table.X, measured(points), rtol=1e-5, atol=0.02)
    model, layers = ForestLearner(n_estimators=20)(table), {"streets": streets, "borough": boroughs[:1]}
    westminster = boroughs[np.array(labels_of(boroughs, "NAME")) == "Westminster"]
    predict_map(model, None, tmp_path / "bikes.tif", layers, area=westminster, cell_size=0.002)
    (bikes,) = read_raster(tmp_path / "bikes.tif")
    centres = shapely.get_coordinates(centres_of(tmp_path / "bikes.tif")[~np.isnan(bikes)])
    places = shapely.points(*pyproj.Transformer.from_crs(4326, local, always_xy=True).transform(*centres.T))
    assert len(places) > 600
    assert np.isclose(bikes[~np.isnan(bikes)], model.outputs(measured(places))[:, 0]).mean() > 0.98
