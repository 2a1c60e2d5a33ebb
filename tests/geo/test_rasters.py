import pickle
from collections import Counter
from unittest.mock import patch

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from orangecontrib.forests.engine.errors import InputError
from orangecontrib.forests.geo import sampling
from orangecontrib.forests.geo.display import overall_grid, read_view, style_of
from orangecontrib.forests.geo.grid import Grid
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.geo.sampling import sample
from orangecontrib.forests.geo.stack import Band, RasterStack, Source, unique_names
from tests.geo.support import NORTH, UTM, WEST, at, bilinear, read_raster, whole, write_raster
from tests.support import real


class InMemory(Source):
    """A derived source, which counts the blocks that are asked of it."""

    def __init__(self, cells, block=(256, 256)):
        self.cells, self.block, self.reads = cells, block, Counter()
        self.grid = Grid(None, Affine.identity(), *cells.shape)

    def read(self, indexes, window):
        (top, bottom), (left, right) = window.ranges
        for row in range(top // self.block[0], (bottom - 1) // self.block[0] + 1):
            self.reads.update((row, c) for c in range(left // self.block[1], (right - 1) // self.block[1] + 1))
        return np.stack([self.cells[top:bottom, left:right]] * len(indexes))


@given(st.integers(1, 6), st.integers(1, 6), st.floats(0, 0.6), st.integers(0, 999))
def test_sampling_is_bilinear_or_nearest_and_never_blends_no_data(height, width, gaps, seed):
    random = np.random.default_rng(seed)
    cells = np.where(random.random((height, width)) < gaps, np.nan, random.normal(size=(height, width)))
    x, y, source = random.uniform(-1, width + 1, 60), random.uniform(-1, height + 1, 60), InMemory(cells)
    blended, nearest = sample([Band("a", source), Band("b", source, categorical=True)], x, y, None)
    np.testing.assert_allclose(blended, [bilinear(cells, *place) for place in zip(x, y, strict=True)], atol=1e-5)
    own = np.pad(cells, 1, constant_values=np.nan)[np.floor(y).astype(int) + 1, np.floor(x).astype(int) + 1]
    np.testing.assert_array_equal(nearest, own)


@pytest.mark.parametrize("block", [(256, 256), (1, 1800)])
def test_each_block_is_read_once_and_points_between_blocks_are_right(block):
    random = np.random.default_rng(0)
    source = InMemory(np.add.outer(np.arange(1500.0) * 3, np.arange(1800.0)), block)
    x, y = random.uniform(0.5, 1799.5, 200_000), random.uniform(0.5, 1499.5, 200_000)
    values = sample([Band("plane", source)], x, y, None, n_jobs=2)[0]
    np.testing.assert_allclose(values, 3 * (y - 0.5) + x - 0.5, atol=1e-5)
    assert set(source.reads.values()) == {1}


def test_names_follow_descriptions_and_stems(tmp_path):
    ones = np.ones((2, 2, 2), np.uint8)
    (tmp_path / "other").mkdir()
    paths = [write_raster(tmp_path / name, cells) for name, cells in [("dem.TIF", ones[0]), ("scene.tif", ones)]]
    with rasterio.open(paths[1], "r+") as dataset:
        dataset.set_band_description(2, "nir")
    write_raster(tmp_path / "other" / "dem.tif", ones[0])
    assert open_rasters([tmp_path, tmp_path / "other"]).names == ["dem", "scene_b1", "nir", "dem_2"]


@given(st.lists(st.sampled_from(["a", "A", "a_2", "b"]), max_size=6))
def test_unique_names_keep_the_first_of_each(names):
    made = unique_names(names)
    assert len({name.casefold() for name in made}) == len(names)
    assert {name.casefold() for name in names} <= {name.casefold() for name in made}


def test_no_data_is_masked_before_scale_and_offset(tmp_path):
    path = write_raster(tmp_path / "t.tif", np.array([[-1, 0, 10]], np.int16), nodata=-1)
    with rasterio.open(path, "r+") as dataset:
        dataset.scales, dataset.offsets = [0.1], [-1]
    np.testing.assert_allclose(whole(open_rasters(path))[0, 0], [np.nan, -1, 0])


def test_large_integers_and_infinity(tmp_path):
    ids = write_raster(tmp_path / "ids.tif", np.array([[2**24 + 1, 2**32 - 1]], np.uint32), nodata=2**32 - 1)
    ratio = write_raster(tmp_path / "ratio.tif", np.array([[np.inf, 1]], np.float32))
    np.testing.assert_array_equal(whole(open_rasters([ids, ratio]))[:, 0], [[2**24 + 1, np.nan], [np.nan, 1]])


def test_mosaic(tmp_path):
    parts = [write_raster(tmp_path / f"{n}.tif", np.full((1, 2), n, np.uint8), west=WEST + 20 * n) for n in (1, 2)]
    sources = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{path.name}</SourceFilename><SourceBand>1</SourceBand>'
        f'<SrcRect xOff="0" yOff="0" xSize="2" ySize="1"/>'
        f'<DstRect xOff="{3 * n}" yOff="0" xSize="2" ySize="1"/></SimpleSource>'
        for n, path in enumerate(parts)
    )
    (tmp_path / "all.vrt").write_text(
        '<VRTDataset rasterXSize="5" rasterYSize="1"><GeoTransform>0,10,0,0,0,-10</GeoTransform>'
        f'<VRTRasterBand dataType="Byte" band="1"><NoDataValue>0</NoDataValue>{sources}</VRTRasterBand></VRTDataset>'
    )
    stack = open_rasters(tmp_path / "all.vrt")
    np.testing.assert_array_equal(whole(pickle.loads(pickle.dumps(stack)))[0, 0], [1, 1, np.nan, 2, 2])
    assert set(parts) < set(stack.files)
    parts[0].unlink()
    with pytest.raises(InputError, match=r"1\.tif"):
        open_rasters(tmp_path / "all.vrt")


def test_grids_meet_on_the_coarsest_within_the_intersection(tmp_path):
    fine = write_raster(tmp_path / "fine.tif", np.tile(np.arange(30.0), (30, 1)))
    coarse = write_raster(tmp_path / "coarse.tif", np.arange(100.0).reshape(10, 10), 30, WEST + 60, NORTH + 90)
    stack = open_rasters([fine, coarse])
    assert stack.grid().transform == Affine(30, 0, WEST + 60, 0, -30, NORTH)
    values = whole(stack)
    np.testing.assert_array_equal(values[0], np.tile(np.arange(7, 30, 3), (7, 1)))
    np.testing.assert_array_equal(values[1], np.arange(100).reshape(10, 10)[3:, :8])
    assert (stack.grid(15).width, stack.grid(15).height) == (16, 14)


@pytest.mark.parametrize("order", [1, -1])
def test_a_world_in_degrees_meets_a_scene_in_metres(tmp_path, order):
    longitudes = np.tile(np.arange(0.25, 360, 0.5), (360, 1))
    world = write_raster(tmp_path / "world.tif", longitudes, 0.5, 0, 90, "EPSG:4326")
    scene = write_raster(tmp_path / "scene.tif", np.ones((300, 300)), 1000, 350_000, crs="EPSG:32618")
    stack = open_rasters([world, scene][::order])
    grid, values = stack.grid(), whole(stack)[::order]
    assert 20 < grid.width * grid.height < 70
    x, _ = pyproj.Transformer.from_crs(grid.crs, 4326, always_xy=True).transform(*grid.centres(*grid.whole.cells()))
    np.testing.assert_allclose(values[0].ravel(), x % 360)
    assert np.mean(values[1] == 1) > 0.8


def test_a_given_system_leaves_other_files_in_place_if_some_have_none(tmp_path):
    bare = write_raster(tmp_path / "bare.tif", np.ones((2, 2)), crs=None)
    world = write_raster(tmp_path / "world.tif", np.ones((180, 360)), 1, -180, 90, "EPSG:4326")

    def codes(paths):
        return [pyproj.CRS(band.grid.crs).to_epsg() for band in open_rasters(paths, crs="EPSG:32633")]

    assert codes([bare, world]) == [32633, 4326]
    assert codes([world]) == [32633]


def test_refusals_name_the_cause(tmp_path):
    here, far = (write_raster(tmp_path / f"{n}.tif", np.ones((2, 2)), west=WEST + n) for n in (0, 9000))
    with pytest.raises(InputError, match=r"no cell in common.*x 500000 to 500020.*EPSG:32633.*x 509000"):
        open_rasters([here, far]).grid()
    with pytest.raises(InputError, match="larger cell size"):
        open_rasters(here).grid(1e-6)
    with pytest.raises(InputError, match="no band 'soil'"):
        open_rasters(here, ["soil"])
    with pytest.raises(InputError, match="not a coordinate system"):
        open_rasters(here, crs="Dutch")
    stack = open_rasters(here)
    write_raster(here, np.ones((3, 3)))
    with pytest.raises(InputError, match="has changed"):
        whole(stack)
    far.write_text("not a raster")
    with pytest.raises(InputError, match=r"Cannot read .*9000\.tif"):
        open_rasters(far)
    with pytest.raises(InputError, match="no raster bands"):
        RasterStack().grid()


AWKWARD = """389225main_sw_1965_1024.jpg RGB2.byte.tif RGBA.uint16.tif all-nodata.tif biome.grd float_nan.tif
float_raster_with_nodata.tif geomatrix.tif goes.tif lc.tif rgb-byte-tenth.tif rotated.tif test_esri_wkt.tif
world.byte.tif"""


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
@pytest.mark.parametrize("name", AWKWARD.split())
def test_awkward_rasters_agree_with_gdal(name):
    path = real(f"geo/awkward/{name}")
    stack, expected = open_rasters(path), read_raster(path)
    expected = expected[:3] if name == "RGBA.uint16.tif" else expected  # alpha is no variable
    np.testing.assert_array_equal(whole(stack), expected)
    rows, columns = np.random.default_rng(0).integers(0, expected.shape[1:], (200, 2)).T
    with rasterio.open(path) as dataset:
        x, y = map(np.array, dataset.xy(rows, columns))
    np.testing.assert_array_equal(sample(stack, x, y, stack.crs), expected[:, rows, columns])


def test_a_fourth_band_that_gdal_marks_as_alpha_is_a_variable_unless_it_is_transparency(tmp_path):
    cells = np.random.default_rng(0).integers(256, size=(4, 9, 40), dtype=np.uint8)
    cells[3, :, :25] = 0  # water is dark in near infrared
    with rasterio.open(write_raster(tmp_path / "aerial.tif", cells)) as dataset:
        assert dataset.colorinterp[3].name == "alpha"
    np.testing.assert_array_equal(whole(open_rasters(tmp_path / "aerial.tif")), cells)

    cells[3, :, 28:] = 255  # with a soft edge
    found = whole(open_rasters(write_raster(tmp_path / "mosaic.tif", cells)))
    np.testing.assert_array_equal(found, np.where(cells[3] > 0, cells[:3], np.nan))


def test_netcdf_variables_are_scaled_and_found_west_of_greenwich():
    path = real("geo/awkward/reduced.nc")
    stack = open_rasters(path)
    assert stack.names == ["sst", "anom", "err", "ice"]
    with rasterio.open(f"netcdf:{path}:sst") as dataset:
        expected = dataset.read(1)[dataset.index(330, 1)] * dataset.scales[0]
    assert 24 < expected < 30  # the Atlantic at the equator
    assert sample([stack["sst"]], np.array([-30.0]), np.array([1.0]), stack.crs)[0, 0] == pytest.approx(expected)


def test_category_names_and_colours_are_read():
    (cover,) = open_rasters(real("geo/awkward/lc.tif"))
    assert cover.categorical
    assert cover.labels[11] == "Open Water"
    (biome,) = open_rasters(real("geo/bradypus/biome.tif"))
    assert biome.labels[3] == "Temperate Broadleaf & Mixed Forests"
    values = read_view([cover], overall_grid(cover, cover.grid.crs, 84))
    image = style_of([cover], values).paint(values, np.zeros((256, 3)))
    assert {tuple(pixel) for pixel in image[values[0] == 11]} == {(*cover.colours[11], 255)}


def test_views_use_overviews_only_when_zoomed_out(tmp_path):
    path = write_raster(tmp_path / "big.tif", np.indices((400, 400)).sum(axis=0) % 2 * 100.0, tiled=True)
    with rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([4], rasterio.enums.Resampling.average)
    (band,) = open_rasters(path)
    assert set(read_view([band], overall_grid(band, UTM, 50)).ravel()) == {50}
    assert set(read_view([band], overall_grid(band, UTM, 400)).ravel()) == {0, 100}
    assert sample([band], *shapely.get_coordinates(at([1.5], [0.5])).T, UTM)[0, 0] == 100


@given(st.integers(0, 999))
def test_places_between_chunks_are_blended_like_any_other(seed):
    random = np.random.default_rng(seed)
    cells = np.where(random.random((11, 14)) < 0.2, np.nan, random.normal(size=(11, 14)))
    (x, y), source = random.integers(-4, [[60], [48]], (2, 300)) / 4, InMemory(cells, (2, 3))
    with patch.multiple(sampling, _VALUES_PER_READ=1), patch.object(sampling._Reader, "_chunk_shape", lambda _: (2, 3)):
        blended, nearest = sample([Band("a", source), Band("b", source, categorical=True)], x, y, None)
    assert set(source.reads.values()) == {1}
    np.testing.assert_allclose(blended, [bilinear(cells, *place) for place in zip(x, y, strict=True)], atol=1e-9)
    own = np.pad(cells, 1, constant_values=np.nan)[np.floor(y).astype(int) + 1, np.floor(x).astype(int) + 1]
    np.testing.assert_array_equal(nearest, own)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (UTM, Affine(10, 0, WEST, 0, -10, NORTH)),
        (UTM, Affine(5000, 0, -500_000, 0, -5000, 8e6)),  # too curved for a polynomial
        ("EPSG:32660", Affine(100, 0, 820_000, 0, -100, 20_000)),  # across the date line
        ("EPSG:3413", Affine(100, 0, -20_000, 0, -100, 15_000)),  # around the pole
    ],
)
def test_a_reprojected_window_has_the_places_that_proj_gives(crs, transform):
    world, grid = (
        Grid("EPSG:4326", Affine(0.001, 0, -180, 0, -0.001, 90), 180_000, 360_000),
        Grid(crs, transform, 300, 400),
    )
    east, north = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*grid.centres(*grid.whole.cells()))
    expected = (east + 180) % 360 * 1000, (90 - north) * 1000
    np.testing.assert_allclose(world.position_of_cells(grid, grid.whole), expected, rtol=0, atol=1e-6)


def test_no_data_and_scale_in_a_sidecar_are_honoured(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.array([[1, 7]], np.uint8))
    (tmp_path / "a.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>7</NoDataValue><Scale>3</Scale></PAMRasterBand></PAMDataset>'
    )
    np.testing.assert_array_equal(whole(open_rasters(path)), [[[3, np.nan]]])
