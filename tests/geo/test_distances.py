import pickle

import numpy as np
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from orangecontrib.forests.engine.errors import InputError
from orangecontrib.forests.geo.distances import DistanceLayer, Ruler
from orangecontrib.forests.geo.extraction import extract
from tests.geo.support import UTM, at, features_of, moved

GEOD = pyproj.Geod(ellps="WGS84")


def distances(shapes, crs, targets, their_crs):
    layer = features_of(targets, their_crs, name="it")
    return extract(features_of(shapes, crs), None, [layer]).table.get_column("distance_to_it")


def random_shapes(random, count):
    def one(kind):
        corners = random.uniform(0, 1000, 2) + random.normal(0, 10 ** random.uniform(0, 2.3), (5, 2))
        ring = shapely.MultiPoint(corners).convex_hull
        holed = ring.difference(ring.centroid.buffer(ring.area**0.5 / 5))
        return [shapely.Point(corners[0]), shapely.LineString(corners), holed, shapely.MultiPoint(corners)][kind]

    return np.array([one(kind) for kind in random.integers(0, 4, count)], object)


@given(st.integers(0, 9999), st.integers(1, 12))
def test_points_agree_with_geos(seed, count):
    random = np.random.default_rng(seed)
    shapes, (x, y) = random_shapes(random, count), random.uniform(-500, 1500, (2, 300))
    ruler = pickle.loads(pickle.dumps(Ruler(DistanceLayer("d", shapes, None), None, (-500, -500, 1500, 1500))))
    expected = shapely.distance(shapely.points(x, y)[:, None], shapes).min(axis=1)
    np.testing.assert_allclose(ruler.from_points(x, y), expected, atol=1e-9)


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857"])
def test_shapes_are_measured_between_nearest_parts_in_metres(crs):
    random = np.random.default_rng(1)
    ours, theirs = (
        shapely.transform(random_shapes(random, n), lambda xy: np.add(xy, [500_000, 6e6])) for n in (150, 30)
    )
    expected = shapely.distance(ours[:, None], theirs).min(axis=1)
    assert 0 < (expected == 0).sum() < 100
    found = distances(moved(ours, UTM, crs), crs, moved(theirs, UTM, 4326), "EPSG:4326")
    np.testing.assert_allclose(found * (1 if crs == UTM else 0.9996), expected, rtol=1e-4, atol=0.03)


def test_across_continents_and_the_date_line():
    cities = np.array([[-179.5, 0], [18.4, -33.9], [-70, 60]])
    places = np.array([[179.5, 0.2], [10, -10], [-30, 75], [100, 50]])
    expected = [min(GEOD.inv(*place, *city)[2] for city in cities) for place in places]
    found = distances(shapely.points(places), 4326, shapely.points(cities), 4326)
    np.testing.assert_allclose(found, expected, rtol=1e-3)
    assert found[0] == pytest.approx(expected[0], rel=1e-6)


def test_feet_become_metres():
    found = distances([shapely.Point(1e6, 2e5)], 2263, [shapely.Point(1e6 + 3937, 2e5)], 2263)
    assert found == pytest.approx([1200])


def test_a_layer_in_the_wrong_system_is_refused():
    with pytest.raises(InputError, match=r"nowhere near.*Set the right"):
        distances(at([0, 5], [0, 5]), UTM, at([1, 2], [1, 2]), "EPSG:32618")
    with pytest.raises(InputError, match="nowhere near"):
        distances(at([0, 5], [0, 5]), None, shapely.points([15, 15.1], [45, 45]), 4326)
