from datetime import date
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from orangecontrib.forests.engine import InputError
from orangecontrib.forests.geo.clouds import clear_cells, guess_coding
from orangecontrib.forests.geo.dates import days_in, decimal_year, iso, typed_days
from orangecontrib.forests.geo.grid import Grid
from orangecontrib.forests.geo.observations import SCALES, choose_observations
from orangecontrib.forests.geo.raster_files import FileSource, open_rasters
from orangecontrib.forests.geo.series import date_entries, find_series
from orangecontrib.forests.geo.stack import Band, RasterStack
from tests.geo.scenes import DAYS, series_values, write_series


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("LT50350321992162XXX02_stack", "1992-06-10"),
        ("LC82001232019060LGN00", "2019-03-01"),  # its path and row look like a year
        ("LC08_L2SP_201024_20200625_20200823_02_T1_SR_B4", "2020-06-25"),
        ("S2A_MSIL2A_20210527T112111_N0300_R037_T30UVD_20210528T143012", "2021-05-27"),
        ("HLS.L30.T18TYM.2022074T153249.v2.0.B10", "2022-03-15"),
        ("MOD13Q1.A2013257.h12v10.061.2021234123456", "2013-09-14"),
        ("TERRA_MODIS_012010_NDVI_2013-09-14", "2013-09-14"),
        ("X2004.7.3", "2004-07-03"),
        ("ndvi_2018_07", "2018-07-15"),
        ("3 March 2011", "2011-03-03"),
        ("Mar 3, 2011", "2011-03-03"),
        ("25/06/2020", "2020-06-25"),
        ("2015", "2015-07-01"),
        ("2021-02-30", None),
        ("LE70350321999366EDC00", None),
        ("elevation_30m", None),
    ],
)
def test_dates_in_names(name, expected):
    (day,) = days_in([name])
    assert (day and iso(day)) == expected


@given(
    st.dates(date(1972, 1, 1), date(2090, 1, 1)), st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%Y%j", "%Y_%m_%d", "%d%b%Y"])
)
def test_any_date_is_read_back(day, form):
    assert days_in([f"scene_{day.strftime(form)}_b3"]) == [day.toordinal()]
    assert int(np.float32(decimal_year(day.toordinal()))) == day.year


def test_day_and_month_are_never_guessed():
    assert [iso(day) for day in typed_days(["01/02/2024", "13/02/2024"], "")] == ["2024-02-01", "2024-02-13"]
    assert [iso(day) for day in typed_days(["01/02/2024", "02/13/2024"], "")] == ["2024-01-02", "2024-02-13"]
    with pytest.raises(InputError, match="does not tell the day from the month"):
        typed_days(["01/02/2024", "03/04/2024"], "")


def named(*files):
    """A stack from file names, each alone or with its band names."""
    grid, bands = Grid(None, Affine.identity(), 1, 1), []
    for file in files:
        path, *names = [file, Path(file).stem] if isinstance(file, str) else file
        source = FileSource(path, grid, files=(Path(path),))
        bands += [Band(name, source, index) for index, name in enumerate(names)]
    return RasterStack(bands)


def layout(stack, masks=None, corrections=None):
    scenes = find_series(date_entries(stack, masks, corrections)).scenes
    return [(iso(day), {name: band.name for name, band in bands.items()}) for day, bands in scenes]


def test_bands_are_matched_by_name_whatever_their_order():
    stack = named(("b_20200301.tif", "band_1", "band_2"), ("a_20200101.tif", "band_2", "band_1"))
    assert layout(stack) == [
        ("2020-01-01", {"b2": "band_2_2", "b1": "band_1_2"}),
        ("2020-03-01", {"b1": "band_1", "b2": "band_2"}),
    ]


def test_landsat_7_and_8_number_their_bands_differently():
    seven, eight = "LE07_L2SP_201024_20200617_20200823_02_T1_SR_B", "LC08_L2SP_201024_20200625_20200823_02_T2_SR_B"
    assert layout(named(f"{seven}3.TIF", f"{seven}4.TIF", f"{eight}4.TIF", f"{eight}5.TIF")) == [
        ("2020-06-17", {"red": f"{seven}3", "nir": f"{seven}4"}),
        ("2020-06-25", {"red": f"{eight}4", "nir": f"{eight}5"}),
    ]


def test_one_file_with_many_dates_and_a_folder_for_each_date():
    stack = named(("all.tif", "20200101_B4", "20200101_B8", "20200201_B4", "20200201_B8"))
    assert [(day, list(bands)) for day, bands in layout(stack)] == [
        ("2020-01-01", ["b4", "b8"]),
        ("2020-02-01", ["b4", "b8"]),
    ]
    assert layout(named("2020-01-01/ndvi.tif", "2020-02-01/ndvi.tif")) == [
        ("2020-01-01", {"ndvi": "ndvi"}),
        ("2020-02-01", {"ndvi": "ndvi_2"}),
    ]


def test_bands_whose_names_say_nothing_go_by_their_order():
    stack = named(("all.tif", "all_b1", "all_b2", "all_b3", "all_b4"))
    dates = dict(zip(stack.names, ["2020-01-01"] * 2 + ["2020-02-01"] * 2, strict=True))
    assert [bands for _, bands in layout(stack, None, dates)] == [
        {"b1": "all_b1", "b2": "all_b2"},
        {"b1": "all_b3", "b2": "all_b4"},
    ]
    stack = named("LT50350321992162XXX02_wet.tif", "LT50350321992178XXX02_wet.tif", "LT50350321992194PAC01_wet.tif")
    assert len(find_series(date_entries(stack)).band_names) == 1


def test_dates_can_be_corrected_given_and_withdrawn():
    stack = named("ndvi_20200101.tif", "ndvi_20200201.tif", "ndvi.tif")
    assert "'ndvi.tif'" in find_series(date_entries(stack)).warnings[0]
    corrections = {"ndvi_20200101.tif": "2021-01-01", "ndvi_20200201.tif": "", "ndvi.tif": "2019-05-05"}
    assert [day for day, _ in layout(stack, None, corrections)] == ["2019-05-05", "2021-01-01"]
    with pytest.raises(InputError, match=r"'soon' for 'ndvi\.tif' is not a date"):
        layout(stack, None, {"ndvi.tif": "soon"})


@pytest.mark.parametrize(
    ("name", "is_hls", "clear", "unclear"),
    [
        ("b8", False, [0, 1], [2, 3, 4, 255]),
        ("qa_pixel", False, [21824, 21952, 5440, 5504], [1, 22280, 23888, 30048, 21762]),
        ("fmask", True, [0, 64, 96, 128], [66, 68, 72, 80, 255]),
        ("scl", False, [4, 5, 6], [0, 1, 3, 8, 9, 10, 11]),
        ("clouds", False, [0], [1]),
    ],
)
def test_mask_codings(name, is_hls, clear, unclear):
    values = np.array([*clear, *unclear, np.nan])
    assert clear_cells(values, guess_coding(name, is_hls, values)).tolist() == [v in clear for v in values]


def test_a_doubtful_or_wrong_coding_is_refused():
    with pytest.raises(InputError, match="Choose how the cloud mask"):
        guess_coding("mask", False, np.array([0.0, 1.0]))
    with pytest.raises(InputError, match="has the value 21824"):
        clear_cells(np.array([21824.0]), "fmask")


@pytest.mark.parametrize(
    ("gain", "offset", "scale"),
    [(1, 0, "reflectance"), (1e-4, 0, "fraction"), (1 / 0.275, 7273, "landsat"), (4e-4, -0.5, "index")],
)
def test_the_scale_is_recognised(tmp_path, gain, offset, scale):
    values = series_values(2, 6)[::3].astype(np.float32)
    values[:, :3] = np.minimum(values[:, :3], 3700) * gain + offset
    found = choose_observations(find_series(date_entries(open_rasters(write_series(tmp_path, values, days=DAYS[::3])))))
    assert (found.names, found.mask, found.coding) == (["green", "nir", "swir1"], "fmask", "fmask")
    assert found.ranges == [SCALES[scale][1]] * 3
    assert found.screening == (0, 2)
