import pickle

import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from Orange.classification import LogisticRegressionLearner
from skimage.measure import label, regionprops_table

from orangecontrib.forests.engine import InputError
from orangecontrib.forests.engine.work import Cancelled
from orangecontrib.forests.geo import patches, segment_attributes
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.feature_files import read_features
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.geo.segmenting import choose_segmenter
from orangecontrib.forests.geo.segments import find_segments, label_segments
from orangecontrib.forests.learners import ForestLearner, load_model
from tests.geo.support import at, cell_box, features_of, labels_of, read_raster, write_raster
from tests.support import cancel_after, real


def measured(folder, ids, image=None, **options):
    additional = None if image is None else open_rasters(write_raster(folder / "image.tif", image))
    stack = open_rasters(write_raster(folder / "ids.tif", np.asarray(ids, np.uint32), nodata=0))
    return find_segments(stack, folder / "unused.tif", additional, method="ids", **options)


def drawn(folder, shape):
    """The attributes of a shape around the origin."""
    rows, columns = np.mgrid[-70:70, -70:70] + 0.3
    table = measured(folder, shapely.contains_xy(shape, columns, rows)).table()
    return {variable.name: table.get_column(variable)[0] for variable in table.domain.attributes}


def same_partition(one, other):
    pairs = np.unique([np.ravel(one), np.ravel(other)], axis=1)
    return len(np.unique(one)) == pairs.shape[1] == len(np.unique(other))


@pytest.mark.parametrize("radius", [6, 20, 60])
def test_a_disc_is_compact_and_no_rectangle(tmp_path, radius):
    found = drawn(tmp_path, shapely.Point(0, 0).buffer(radius, 64))
    assert found["compactness"] > 0.96
    assert found["rectangularity"] == pytest.approx(np.pi / 4, abs=0.01 + 0.7 / radius)
    assert found["pixel_count"] == pytest.approx(np.pi * radius**2, rel=0.03)


@pytest.mark.parametrize("angle", [0, 3, 15, 26.6, 30, 45, 60, 77, 90, 135])
@pytest.mark.parametrize(("length", "width"), [(100, 30), (24, 10)])
def test_a_rectangle_scores_one_at_any_angle(tmp_path, angle, length, width):
    found = drawn(tmp_path, shapely.affinity.rotate(shapely.box(-length / 2, -width / 2, length / 2, width / 2), angle))
    assert found["rectangularity"] > 0.96
    assert found["compactness"] == pytest.approx(np.pi * length * width / (length + width) ** 2, abs=0.12)


def test_other_shapes(tmp_path):
    cross = shapely.box(-60, -10, 60, 10) | shapely.box(-10, -60, 10, 60)
    for shape in (cross, shapely.Polygon([(-50, -40), (60, -30), (0, 50)]), cross.envelope - cross.buffer(-3)):
        box = shapely.oriented_envelope(shape)
        assert drawn(tmp_path, shape)["rectangularity"] == pytest.approx(shape.area / box.area, abs=0.03)
    assert drawn(tmp_path, cross)["compactness"] < 0.3
    assert drawn(tmp_path, shapely.box(0, 0, 1, 1)) == {"pixel_count": 1, "compactness": 1, "rectangularity": 1}
    assert drawn(tmp_path, shapely.box(0, 0, 40, 1))["rectangularity"] == 1


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 40), st.integers(3, 17))
def test_attributes_equal_scikit_images_whatever_the_windows(tmp_path_factory, seed, height, width, side):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("segments")
    ids = np.kron(random.integers(0, 9, (14, 14)), np.ones((3, 3), int))[:height, :width]
    ids[random.random(ids.shape) < 0.1], ids[0, 0] = 9, 1
    image = random.normal(1e9, 1, (2, height, width))  # a sum of squares would lose these
    whole = measured(folder, ids * 400_000_000, image).table()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segment_attributes, "windows_of", lambda grid, *_: grid.whole.tiles(side, side + 2))
        ours = measured(folder, ids * 400_000_000, image).table()
    wanted = ("label", "area", "perimeter_crofton", "intensity_mean", "intensity_std", "centroid")
    theirs = regionprops_table(ids, np.moveaxis(image - 1e9, 0, -1), wanted)
    np.testing.assert_array_equal(ours.get_column("segment"), theirs["label"] * 400_000_000)
    np.testing.assert_array_equal(ours.get_column("pixel_count"), theirs["area"])
    np.testing.assert_allclose(ours.get_column("image_b2_mean") - 1e9, theirs["intensity_mean-1"], atol=1e-5)
    np.testing.assert_allclose(ours.get_column("image_b1_std"), theirs["intensity_std-0"], atol=1e-5)
    np.testing.assert_allclose(ours.get_column("x"), 500_005 + 10 * theirs["centroid-1"])
    compactness = np.minimum(4 * np.pi * theirs["area"] / theirs["perimeter_crofton"] ** 2, 1)
    np.testing.assert_allclose(ours.get_column("compactness"), compactness)
    np.testing.assert_allclose(ours.get_column("rectangularity"), whole.get_column("rectangularity"))


def test_no_data_is_left_out_of_means(tmp_path):
    found = measured(tmp_path, [[1, 1, 1, 2, 0]], [[2, np.nan, 4, np.nan, 9]], attributes=["mean", "std"])
    np.testing.assert_array_equal(found.table().X, [[3, 1], [np.nan, np.nan]])
    source = pickle.loads(pickle.dumps(found.source))
    np.testing.assert_array_equal(source.read([0], source.grid.whole), [[[3, 3, 3, np.nan, np.nan]]])


@given(st.integers(0, 10**6), st.sampled_from([1, 3]), st.integers(4, 15))
def test_patches_are_joined_across_windows(tmp_path_factory, seed, n_bands, side):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("patches")
    kinds = random.choice(3, (23, 31), p=[0.6, 0.3, 0.1])
    palette = np.array([[0, 0, 0], [255, 0, 1], [1, 0, 255]], np.uint8)[:, :n_bands]  # black is a colour too
    image = open_rasters(write_raster(folder / "colours.tif", np.moveaxis(palette[kinds], -1, 0)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(patches, "SIDE", side)
        found = find_segments(image, folder / "ids.tif", method="patches")
    assert same_partition(read_raster(folder / "ids.tif"), label(kinds + 1, connectivity=1))
    painted = found.source.read(range(n_bands), found.source.grid.whole)
    np.testing.assert_array_equal(np.moveaxis(painted, 0, -1), palette[kinds])


@pytest.mark.parametrize("method", ["felzenszwalb", "slic"])
@pytest.mark.parametrize("gain", [1, 1e-4])
def test_new_segments_follow_edges_and_leave_no_data_out(tmp_path, monkeypatch, method, gain):
    monkeypatch.setattr(patches, "SIDE", 64)
    fields = np.kron(np.arange(9).reshape(3, 3), np.ones((37, 41), int))
    random = np.random.default_rng(0)
    image = (random.uniform(500, 4000, (4, 9))[:, fields] + random.normal(0, 40, (4, *fields.shape))) * gain
    image[:, :10, :20] = np.nan
    found = find_segments(
        open_rasters(write_raster(tmp_path / "image.tif", image)), tmp_path / "ids.tif", method=method
    )
    (ids,) = read_raster(tmp_path / "ids.tif")
    np.testing.assert_array_equal(np.isnan(ids), np.isnan(image[0]))
    overlaps = np.histogram2d(ids.ravel(), fields.ravel(), [np.arange(1, len(found) + 2), np.arange(10)])[0]
    assert overlaps.max(axis=1).sum() / overlaps.sum() > 0.97
    if method == "felzenszwalb":  # a field that crosses a seam stays whole
        assert (overlaps.max(axis=0) / overlaps.sum(axis=0)).min() > 0.8
        assert np.median(found.source.counts) >= 30
    else:
        assert 15 < np.median(found.source.counts) < 45
    assert found.rasters.names[:2] == ["image_b1_mean", "image_b2_mean"]


def test_the_kind_of_image_is_recognised(tmp_path):
    blocks, random = np.kron(np.arange(100).reshape(10, 10), np.ones((4, 4), int)), np.random.default_rng(0)
    photograph = random.integers(0, 255, (3, 40, 40), np.uint8)
    for image, method in (
        ((blocks * 9).astype(np.int32), "ids"),
        (np.array([blocks] * 3, np.uint8), "patches"),
        (photograph, "felzenszwalb"),
        (photograph[0].astype(np.uint16) * 9, "felzenszwalb"),
    ):
        assert choose_segmenter(open_rasters(write_raster(tmp_path / "image.tif", image))).method == method


def test_how_samples_label_segments(tmp_path):
    segments = measured(tmp_path, np.kron([[1, 2, 3, 4, 5, 6, 7]], np.ones((10, 10))))
    samples = [
        ("oak", cell_box(0, 0, 21, 10)),  # covers 1 and 2, and spills into 3
        ("pine", cell_box(33, 3, 35, 5)),  # small, inside 4
        ("oak", cell_box(40, 0, 45, 10)),  # 5 is disputed
        ("pine", cell_box(45, 0, 50, 10)),
        ("oak", cell_box(50, 0, 52, 10)),  # 6 is clearly pine
        ("pine", cell_box(52, 0, 60, 10)),
        ("ash", at(65.5, 5.5)),
        ("elm", cell_box(90, 0, 95, 5)),
        (None, cell_box(22, 0, 30, 10)),
    ]
    found = label_segments(segments, features_of([s for _, s in samples], target="tree", tree=[n for n, _ in samples]))
    assert found.table.get_column("segment").tolist() == [1, 2, 4, 6, 7]
    assert labels_of(found.table, "tree") == ["oak", "oak", "pine", "pine", "ash"]
    assert found.table.get_column(found.table.attributes["forests_group"]).tolist() == [1, 1, 2, 6, 7]
    assert [text[-3:] for text in found.warnings[:2]] == [" 1.", " 2."]
    assert "'elm'" in found.warnings[2]
    with pytest.raises(InputError, match="The segments cover"):
        label_segments(segments, features_of([samples[7][1]], target="tree", tree=["elm"]))


def test_refusals_and_cancelling(tmp_path):
    image = open_rasters(write_raster(tmp_path / "image.tif", np.random.default_rng(0).random((2, 30, 30))))
    for stack, options, message in (
        (image, {"method": "ids"}, "one band, not 2"),
        (image, {"method": "patches"}, "one or three bands"),
        (image.select(["image_b1"]), {"method": "ids"}, "whole numbers"),
        (image.select(["image_b1"]), {"method": "patches"}, "whole numbers"),
    ):
        with pytest.raises(InputError, match=message):
            find_segments(stack, tmp_path / "ids.tif", **options)
    with pytest.raises(InputError, match="one of the inputs"):
        find_segments(image, tmp_path / "image.tif")
    with pytest.raises(Cancelled):
        find_segments(image, tmp_path / "ids.tif", progress=cancel_after(1))
    assert [path.name for path in tmp_path.iterdir()] == ["image.tif"]
    with pytest.raises(InputError, match="at least one attribute"):
        measured(tmp_path, [[1]], attributes=["mean"])


def test_aberystwyth_by_pixel_and_by_segment(tmp_path):
    """Every third polygon of each class is held out, and both maps are scored on its cells."""
    image = open_rasters(real("geo/aber_segments/sen2_20210527_aber.tif"))
    polygons = read_features(real("geo/aber_segments/training.gpkg"))
    held = np.isin(np.arange(len(polygons)), np.argsort(polygons.Y, kind="stable")[::3])
    segments = find_segments(open_rasters(real("geo/aber_segments/segments.tif")), tmp_path / "ids.tif", image)
    assert len(segments) == 11_948
    by_pixel, by_segment = extract(polygons[~held], image).table, label_segments(segments, polygons[~held]).table
    assert np.bincount(by_pixel.Y.astype(int)).max() == 1000

    ForestLearner(n_estimators=30)(by_pixel).save(tmp_path / "pixels.json")
    values = dict(zip(labels_of(polygons, "Classname"), polygons.get_column("Classvalue"), strict=True))
    for name, model, rasters, least in (
        ("pixel", load_model(tmp_path / "pixels.json"), image, 0.95),
        ("segment", ForestLearner()(by_segment), segments.rasters, 0.9),
        ("stock", LogisticRegressionLearner()(by_segment), segments.rasters, 0.8),
    ):
        (band,) = predict_map(model, rasters, tmp_path / f"{name}.tif").rasters
        assert {label: value for value, label in band.labels.items()} == values
        rows = extract(polygons[held], open_rasters(tmp_path / f"{name}.tif"), most_per_class=0).table
        assert np.mean(np.equal(labels_of(rows, rows.domain.attributes[0].name), labels_of(rows, "Classname"))) > least

    with rasterio.open(real("geo/aber_segments/segments.tif")) as file:
        ids = file.read(1)
    painted = read_raster(tmp_path / "segment.tif")[0]
    assert len(np.unique((ids * 10 + painted)[ids > 0])) == 11_948  # one class in each segment
