import pickle
import shutil
import signal
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from hypothesis import given
from hypothesis import strategies as st
from Orange.classification import LogisticRegressionLearner
from Orange.data import Domain
from Orange.preprocess import Normalize
from Orange.projection import PCA
from Orange.regression import KNNRegressionLearner
from Orange.widgets.data.owfeatureconstructor import ContinuousDescriptor, construct_variables

from orangecontrib.forests.engine.errors import InputError
from orangecontrib.forests.engine.voting import winners
from orangecontrib.forests.engine.work import Cancelled
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.fields import assign_fields
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.geo.writing import copy_map
from orangecontrib.forests.learners import BoostedLearner, ForestLearner, load_model
from tests.geo.support import NORTH, UTM, WEST, at, cell_box, features_of, moved, read_raster, write_raster
from tests.support import cancel_after, table_of

HEIGHT, WIDTH = 270, 40  # two windows
ROWS, COLUMNS = np.indices((HEIGHT, WIDTH))
RAIN = np.where((ROWS == 5) & (COLUMNS < 3), np.nan, np.sin(ROWS / 9) + COLUMNS / 20)
SOIL = (COLUMNS // 10 * 3 + 2).astype(np.uint8)
WELL = features_of(at([10], [100]), name="well")


@pytest.fixture
def stack(tmp_path):
    (tmp_path / "in").mkdir()
    write_raster(tmp_path / "in/rain.tif", RAIN)
    write_raster(tmp_path / "in/soil.tif", SOIL)
    return open_rasters(tmp_path / "in", ["soil"])


def training(stack, classes=False, distances=(), **options):
    rows, columns = np.random.default_rng(0).integers((10, 0), (HEIGHT, WIDTH), (300, 2)).T
    y = RAIN[rows, columns] + SOIL[rows, columns] % 2 + rows / 100
    y = ["<wet> & é" if each > 2.5 else "dry" for each in y] if classes else y
    return extract(features_of(at(columns + 0.5, rows + 0.5), target="crop", crop=y), stack, distances, **options).table


def every_cell(stack, distances=(), **options):
    points = features_of(at(COLUMNS.ravel() + 0.5, ROWS.ravel() + 0.5))
    return extract(points, stack, distances, fields=False, drop="none", **options).table


def as_map(values):
    return np.where(np.isnan(RAIN), np.nan, np.reshape(values, RAIN.shape))


@pytest.mark.parametrize(
    "learner", [ForestLearner(n_estimators=20), BoostedLearner(n_estimators=10), KNNRegressionLearner()]
)
def test_cells_equal_the_predictions_for_their_centres(stack, tmp_path, learner):
    model = learner(training(stack, distances=[WELL], coordinates=True))
    result = predict_map(model, stack, tmp_path / "map.tif", [WELL])
    expected = as_map(model(every_cell(stack, [WELL], coordinates=True)))
    np.testing.assert_allclose(read_raster(tmp_path / "map.tif")[0], expected, rtol=1e-6)
    assert result.n_cells == RAIN.size - 3
    with rasterio.open(tmp_path / "map.tif") as dataset:
        assert (dataset.crs.to_epsg(), dataset.transform.c, dataset.transform.f) == (32633, WEST, NORTH)
        assert (dataset.block_shapes, dataset.compression.name) == ([(256, 256)], "deflate")


@pytest.mark.parametrize("learner", [ForestLearner(n_estimators=20), LogisticRegressionLearner()])
def test_class_maps_carry_names_colours_and_probabilities(stack, tmp_path, learner):
    model = learner(training(stack, classes=True))
    predict_map(model, stack, tmp_path / "map.tif", probabilities=True)
    values, shares = model(every_cell(stack), model.ValueProbs)
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif")[0], as_map(values + 1))
    np.testing.assert_allclose(read_raster(tmp_path / "map_probability.tif")[1], as_map(shares[:, 1]), rtol=1e-6)
    rasterio.shutil.copy(tmp_path / "map.tif", tmp_path / "seen.vrt", driver="VRT")  # what GDAL tells a GIS
    seen = ElementTree.parse(tmp_path / "seen.vrt")
    assert [each.text for each in seen.iter("Category")] == [None, *model.domain.class_var.values]
    assert len({tuple(each.attrib.values()) for each in list(seen.iter("Entry"))[1:3]}) == 2

    predict_map(ForestLearner(n_estimators=2)(training(stack)), stack, tmp_path / "map.tif")
    assert not open_rasters(tmp_path / "map.tif").bands[0].categorical


@pytest.mark.parametrize("values", [[0, 40], [255, 1000], [-5, 70_000]])
def test_cells_are_the_class_values(stack, tmp_path, values):
    boxes = [cell_box(0, 10, 8, 30), cell_box(31, 10, 39, 30)]
    fields = {"CLASSNAME": ["water", "forest"], "ClassValue": values, "Count": [1, 2]}
    colours = {"RED": [0, 9], "GREEN": [0, 200], "BLUE": [250, 9]}
    table = extract(assign_fields(features_of(boxes, **fields, **colours)), stack).table
    assert [v.name for v in table.domain.attributes] == ["rain", "soil"]
    ForestLearner(n_estimators=10)(table).save(tmp_path / "m.forest")
    (band,) = predict_map(load_model(tmp_path / "m.forest"), stack, tmp_path / "map.tif").rasters
    assert read_raster(tmp_path / "map.tif")[0, 20, [4, 35]].tolist() == values
    assert dict(band.labels) == dict(zip(values, ["water", "forest"], strict=True))
    assert values[0] < 0 or band.colours[values[0]] == (0, 0, 250)


def test_a_saved_model_remembers_which_bands_are_categorical_and_gives_intervals(stack, tmp_path):
    model = ForestLearner(n_estimators=30)(training(stack))
    model.save(tmp_path / "m.forest")
    plain = open_rasters(sorted(stack.files, reverse=True))
    predict_map(load_model(tmp_path / "m.forest"), plain, tmp_path / "map.tif", interval=0.9)
    bounds = model.quantiles(model.read(every_cell(stack)).x, [0.05, 0.95])
    for name, expected in zip(("P05", "P95"), bounds.T, strict=True):
        np.testing.assert_allclose(read_raster(tmp_path / f"map_{name}.tif")[0], as_map(expected), rtol=1e-6)


def test_another_scenario_a_constant_and_a_new_category(stack, tmp_path):
    model = ForestLearner(n_estimators=10)(training(stack))
    future = open_rasters(write_raster(tmp_path / "rain_2050.tif", RAIN + 1))
    with pytest.raises(InputError, match="needs 'rain' and 'soil'"):
        predict_map(model, future, tmp_path / "map.tif")
    predict_map(model, future, tmp_path / "map.tif", chosen={"rain": "rain_2050"}, constants={"soil": 8})
    x = np.column_stack([RAIN.ravel() + 1, np.full(RAIN.size, 2)])
    np.testing.assert_allclose(read_raster(tmp_path / "map.tif")[0], as_map(model.outputs(x)), rtol=1e-6)
    with pytest.raises(InputError, match="no category 'peat'"):
        predict_map(model, stack, tmp_path / "map.tif", constants={"soil": "peat"})

    other = open_rasters([stack.files[0], write_raster(tmp_path / "SOIL.tif", np.where(ROWS == 0, 99, SOIL))])
    result = predict_map(model, other, tmp_path / "map.tif", applicability=True)
    assert "40 in 'soil'" in result.warnings[0]
    assert (read_raster(tmp_path / "map_out_of_range.tif")[0, 0] == 2).all()
    assert not read_raster(tmp_path / "map_applicable.tif")[0, 0].any()
    assert np.nanmean(read_raster(tmp_path / "map_applicable.tif")[0, 1:]) > 0.8


def test_rows_whose_coordinates_are_in_another_system_are_refused(stack, tmp_path):
    ForestLearner(n_estimators=5)(training(stack, coordinates=True)).save(tmp_path / "m.forest")
    model, point = load_model(tmp_path / "m.forest"), at([3.5], [20.5])
    same, other = (
        extract(features_of(moved(point, UTM, crs), crs), stack, fields=False, coordinates=True).table
        for crs in (UTM, 4326)
    )
    assert model.read(same).x[0, 2:] == pytest.approx([WEST + 35, NORTH - 205])
    with pytest.raises(InputError, match="'x' is in EPSG:32633 in the model, but in EPSG:4326"):
        model(other)


def test_computed_variables_are_computed_again(stack, tmp_path):
    table = training(stack, distances=[WELL])
    ratio = construct_variables([ContinuousDescriptor("ratio", "rain / distance_to_well", None, False)], table)
    by_formula = table.transform(Domain(ratio, table.domain.class_var))
    for data in (by_formula, Normalize()(table), PCA(n_components=2)(table)(table)):
        model = ForestLearner(n_estimators=5)(data)
        predict_map(model, stack, tmp_path / "map.tif", [WELL])
        np.testing.assert_allclose(read_raster(tmp_path / "map.tif")[0], as_map(model(every_cell(stack, [WELL]))), 1e-6)


@given(
    st.integers(1, 40), st.integers(2, 5), st.sampled_from([1, 4, 200]), st.sampled_from([30, 300]), st.integers(0, 99)
)
def test_shortcuts_in_voting_change_no_class(n_trees, n_classes, leaf_size, n_rows, seed):
    random = np.random.default_rng(seed)
    gappy, kinds = (
        np.where(random.random(n_rows) < 0.2, np.nan, random.random(n_rows)),
        random.choice(list("abc"), n_rows),
    )
    table = table_of("y", a=random.random(n_rows), b=gappy, c=kinds, y=[f"c{n % n_classes}" for n in range(n_rows)])
    model = ForestLearner(n_estimators=n_trees, min_samples_leaf=leaf_size, preprocessors=[] if seed % 2 else None)(
        table
    )
    x = np.where(random.random((1300, 3)) < 0.1, np.nan, np.c_[random.random((1300, 2)), random.integers(0, 3, 1300)])
    np.testing.assert_array_equal(winners(model.packed, x), model.outputs(x).argmax(axis=1))


def test_area_of_interest_and_cell_size(stack, tmp_path):
    model = ForestLearner(n_estimators=5)(training(stack))
    triangle = shapely.Polygon(shapely.get_coordinates(at([10, 20.2, 10], [20, 20, 30.2])))
    predict_map(model, stack, tmp_path / "part.tif", area=features_of([triangle]))
    inside = shapely.contains(triangle, at(COLUMNS + 0.5, ROWS + 0.5))
    expected = np.where(inside, as_map(model(every_cell(stack))), np.nan)[20:30, 10:20]
    np.testing.assert_allclose(read_raster(tmp_path / "part.tif")[0], expected, rtol=1e-6)
    assert predict_map(model, stack, tmp_path / "coarse.tif", cell_size=20).rasters.grid().width == 20
    with pytest.raises(InputError, match="holds no cell"):
        predict_map(model, stack, tmp_path / "part.tif", area=features_of([cell_box(90, 0, 99, 9)]))


def test_distances_alone_are_mapped_over_an_area(tmp_path):
    table = extract(features_of(at(range(30), [90] * 30), target="z", z=range(30)), None, [WELL]).table
    area = features_of([cell_box(0, 90, 8, 96)])
    assert (
        predict_map(
            ForestLearner(n_estimators=3)(table), None, tmp_path / "m.tif", [WELL], area=area, cell_size=20
        ).n_cells
        == 12
    )


def test_windows_can_be_computed_elsewhere(stack, tmp_path):
    def elsewhere(job, windows, progress):
        assert len(windows) == 2
        return (pickle.loads(pickle.dumps(job))(window) for window in windows)

    model = ForestLearner(n_estimators=20)(training(stack, distances=[WELL]))
    for name, runner in (("here", None), ("there", elsewhere)):
        predict_map(
            model, stack, tmp_path / f"{name}.tif", [WELL], interval=0.5, applicability=True, run_windows=runner
        )
    for ending in ("", "_P25", "_dissimilarity"):
        np.testing.assert_array_equal(*(read_raster(tmp_path / f"{name}{ending}.tif") for name in ("here", "there")))


def test_failures_leave_every_file_as_it_was(stack, tmp_path):
    model, path = ForestLearner(n_estimators=20)(training(stack)), tmp_path / "map.tif"
    predict_map(model, stack, path)
    empty = open_rasters(write_raster(tmp_path / "rain.tif", RAIN * np.nan)) + stack.select(["soil"])

    def state():
        return {each: each.is_file() and each.read_bytes() for each in tmp_path.rglob("*")}

    before = state()
    with pytest.raises(Cancelled):
        predict_map(model, stack, path, n_jobs=1, progress=cancel_after(1))
    with pytest.raises(InputError, match="No cell has data"):
        predict_map(model, empty, path)
    with pytest.raises(InputError, match="one of the inputs"):
        predict_map(model, stack, tmp_path / "in" / ".." / "in" / "rain.tif")
    with pytest.raises(InputError, match="Cannot write"):
        predict_map(model, stack, tmp_path / "absent" / "map.tif")
    with pytest.raises(InputError, match=r"must end in \.tif"):
        predict_map(model, stack, tmp_path / "map.png")

    resource = pytest.importorskip("resource")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    for room in (100, len(before[path]) // 2, len(before[path]) - 50):  # as on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(InputError, match="Cannot write"):
                predict_map(model, stack, path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    signal.signal(signal.SIGXFSZ, handler)
    assert state() == before


def test_a_new_map_takes_the_old_ones_layers_away_and_no_other_file(tmp_path):
    rain = np.arange(400.0).reshape(20, 20)
    stack = open_rasters([write_raster(tmp_path / "rain.tif", rain)])
    model, folder = ForestLearner(30)(table_of("crop", rain=rain.ravel(), crop=rain.ravel())), tmp_path / "maps"
    folder.mkdir()
    draft = predict_map(model, stack, tmp_path / "draft.tif").rasters
    for save in (lambda path: predict_map(model, stack, path), lambda path: copy_map(draft, "draft", path)):
        predict_map(model, stack, folder / "map.tif", interval=0.9)
        shutil.copyfile(folder / "map_P05.tif", folder / "map_P05_kept.tif")
        write_raster(folder / "map_P95.tif", rain)  # the user's own, under our name
        (folder / "map_P05.tif.ovr").touch()
        save(folder / "map.tif")
        assert sorted(path.name for path in folder.glob("*.tif")) == ["map.tif", "map_P05_kept.tif", "map_P95.tif"]
        assert not list(folder.glob("map_P05.*"))
    predict_map(model, stack, folder / "map.tif", interval=0.9)
    (folder / "map.tif").rename(folder / "final.tif")  # which may still want its bounds
    predict_map(model, stack, folder / "map.tif")
    assert (folder / "map_P05.tif").exists()
