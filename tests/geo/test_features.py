import zipfile

import numpy as np
import pyogrio
import pyogrio.raw
import pytest
import shapely
from Orange.data import Table

from orangecontrib.forests.engine.errors import InputError
from orangecontrib.forests.geo.crs import crs_code
from orangecontrib.forests.geo.feature_files import list_layers, read_features
from orangecontrib.forests.geo.feature_saving import save_features
from orangecontrib.forests.geo.features import locate, shapes_of
from orangecontrib.forests.geo.fields import assign_fields, is_bookkeeping
from orangecontrib.forests.learners.tables import GROUP_KEY
from tests.geo.support import at, cell_box, features_of, labels_of
from tests.support import real, table_of

KINDS = ["<b>Ösp</b>", "=1+1", None, "<b>Ösp</b>"]


@pytest.fixture
def plots():
    shapes = [cell_box(0, 0, 1, 1), shapely.union(cell_box(2, 2, 3, 3), cell_box(5, 5, 6, 6.123456789)), None]
    return features_of([*shapes, cell_box(7, 7, 8, 8)], kind=KINDS, depth=[0.1, None, 3, 4], polygon_no=[1, 2, 3, 4])


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a é.zip", "a.gdb", "a.geojson", "a.GPKG", "a.csv", "a.xlsx"])
def test_saved_features_read_back(plots, tmp_path, name):
    for _ in range(2):  # the second time replaces the first
        assert save_features(plots, tmp_path / name) == []
    again = read_features(tmp_path / name, target="kind")
    assert labels_of(again, "kind") == labels_of(plots, "kind")
    assert [v.name for v in again.domain.attributes] == ["depth"]
    assert again.attributes[GROUP_KEY] == "polygon_no"
    for column in ("depth", "latitude", "longitude"):
        np.testing.assert_allclose(again.get_column(column), plots.get_column(column), atol=1e-8)
    found = shapes_of(again)
    assert crs_code(found.crs) == ("EPSG:4326" if name.endswith("json") else "EPSG:32633")
    if not name.endswith("json"):
        gaps = shapely.hausdorff_distance(found.shapes, shapes_of(plots).shapes)
        np.testing.assert_allclose(gaps, [0, 0, np.nan, 0], atol=1e-3 if name.endswith("gdb") else 0)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("name", ["a.gpkg", "a.gdb"])
def test_other_layers_are_kept_and_must_be_chosen_from(plots, tmp_path, name):
    save_features(plots, tmp_path / name, "plots")
    save_features(plots[:1], tmp_path / name, "first")
    assert sorted(list_layers(tmp_path / name)) == ["first", "plots"]
    assert len(read_features(tmp_path / name, "Plots")) == 4
    with pytest.raises(InputError, match=r"several layers.*'plots'"):
        read_features(tmp_path / name)


def test_shapefiles_shorten_names_and_drop_an_old_system(tmp_path):
    save_features(features_of(at([1], [1])), tmp_path / "a.shp")
    table = features_of(at([1], [1]), None, prediction=[1], prediction_P05=[2], prediction_P95=[3], predict_a_P95=[4])
    assert "prediction_P05 → predic_P05" in save_features(table, tmp_path / "a.shp")[0]
    again = read_features(tmp_path / "a.shp")
    assert again.X.tolist() == [[1, 2, 3, 4]]
    assert shapes_of(again).crs is None
    with pytest.raises(InputError, match="cannot mix"):
        save_features(features_of([at(1, 1), cell_box(0, 0, 1, 1)]), tmp_path / "a.shp")


def test_a_zip_with_folders(plots, tmp_path):
    save_features(plots, tmp_path / "plots.shp")
    with zipfile.ZipFile(tmp_path / "field work.ZIP", "w") as archive:
        for part in tmp_path.glob("plots.*"):
            archive.write(part, f"2024/data/{part.name}")
            archive.writestr(f"__MACOSX/2024/data/._{part.name}", "")
    assert len(read_features(tmp_path / "field work.ZIP")) == 4


@pytest.mark.parametrize(
    "text",
    [
        "site,Lon,Lat,zinc\nÖ,5.5,50.25,1.5\nb,6.5,51,2.5\n",
        "site;Longitude (°);Latitude (°);zinc\nÖ;5,5;50,25;1,5\nb;6,5;51;2,5\n",
        "site\tdecimalLatitude\tdecimalLongitude\tzinc\nÖ\t50.25\t5.5\t1.5\nb\t51\t6.5\t2.5\n",
        "site,WKT,zinc,crs\nÖ,POINT (5.5 50.25),1.5,EPSG:4326\nb,POINT (6.5 51),2.5,EPSG:4326\n",
    ],
)
def test_tables_with_coordinates(tmp_path, text):
    (tmp_path / "plots.CSV").write_text(text, "utf-8-sig")
    table = read_features(tmp_path / "plots.CSV", target="Zinc", ignore=["site"])
    assert shapely.get_coordinates(shapes_of(table).shapes).tolist() == [[5.5, 50.25], [6.5, 51]]
    assert table.get_column("latitude").tolist() == [50.25, 51]
    assert (table.Y.tolist(), table.domain.attributes) == ([1.5, 2.5], ())


def test_coordinates_that_cannot_be_right():
    with pytest.raises(InputError, match="'lat' is 333611 in row 2, which is not in degrees"):
        locate(table_of(lon=[5, 6], lat=[50, 333_611]))
    with pytest.raises(InputError, match="'lat' must hold numbers, but row 2 has '50°N'"):
        locate(table_of(lon=[5, 6], lat=["50", "50°N"]))
    with pytest.raises(InputError, match="no places"):
        locate(table_of(a=[1], b=[2]))
    table = locate(table_of(a=[155_000], b=[463_000], c=[1]), 28992, "a", "b")
    assert table.get_column("latitude") == pytest.approx(52.155, abs=1e-3)
    assert [v.name for v in table.domain.attributes] == ["c"]


def test_joined_tables_in_different_systems_are_refused():
    here, there = (features_of(at([1, 2], [1, 2]), crs) for crs in (32633, 32632))
    assert len(shapes_of(Table.concatenate([here, here])).shapes) == 4
    with pytest.raises(InputError, match="different coordinate systems"):
        shapes_of(Table.concatenate([here, there]))


def test_ids_and_coordinates_are_told_from_words_that_resemble_them():
    assert all(map(is_bookkeeping, ["ID", "plot_id", "OBJECTID_1", "siteID", "POINT_X", "Shape_Area", "ClassValue"]))
    assert not any(map(is_bookkeeping, ["humid", "ACID", "grid", "index", "latent", "area"]))


def test_fields_take_their_roles():
    table = features_of(at([1, 2, 3], [1, 2, 3]), soil=[10, 2, 10], plot_id=[1, 2, 3], ph=["7", "6.5", "7"])
    chosen = assign_fields(table, "soil", ["soil"], roles={"plot_id": "predictor"}, numeric=["ph"])
    assert (chosen.domain.class_var.values, chosen.Y.tolist()) == (("2", "10"), [1, 0, 1])
    assert chosen.X.tolist() == [[1, 7], [2, 6.5], [3, 7]]
    with pytest.raises(InputError, match="no field 'zinc'"):
        assign_fields(table, "zinc")


def test_a_class_with_two_values_is_refused():
    with pytest.raises(InputError, match="'oak' has the values '1' and '2'"):
        assign_fields(features_of(at([1, 2], [1, 2]), classname=["oak", "oak"], classvalue=[1, 2]))
    with pytest.raises(InputError, match="'1' is given to 'oak' and 'ash'"):
        assign_fields(features_of(at([1, 2], [1, 2]), classname=["oak", "ash"], classvalue=[1, 1]))


REFUSED = {
    "multipatch": "3D surface",
    **dict.fromkeys(["waypoints", "routes", "route_points", "testnotnullable"], "no features"),
    **dict.fromkeys(["null_polygon", "empty_polygon", "empty_multipoint", "empty_polygonm", "hole"], "no shapes"),
}
AWKWARD = """baltim.shp curvepolygon.gpkg gre.shp line_zm.gpkg naturalearth_lowres.shp test_gpkg_nulls.gpkg
test_gpx.gpx testopenfilegdb.gdb.zip"""


@pytest.mark.filterwarnings("ignore:Measured")
@pytest.mark.parametrize("name", AWKWARD.split())
def test_awkward_files_are_read_or_refused_with_the_cause(name):
    path = real(f"geo/awkward/{name}")
    for layer in list_layers(path):
        if layer in REFUSED:
            with pytest.raises(InputError, match=REFUSED[layer]):
                read_features(path, layer)
            continue
        found, info = shapes_of(read_features(path, layer)), pyogrio.read_info(path, layer, force_feature_count=True)
        boxes = pyogrio.read_bounds(path, layer)[1]
        assert len(found.shapes) == info["features"]
        assert (found.crs is None) == (info["crs"] is None)
        np.testing.assert_allclose(shapely.bounds(found.shapes), boxes.T, atol=1e-2 if "curve" in name else 1e-9)


def test_awkward_fields():
    assert "Côte d'Ivoire" in labels_of(read_features(real("geo/awkward/naturalearth_lowres.shp")), "name")
    assert labels_of(read_features(real("geo/awkward/gre.shp")), "name_ru") == ["Гренада"]
    nulls = read_features(real("geo/awkward/test_gpkg_nulls.gpkg"))
    assert np.isnan(nulls.X[-1]).all()
    assert labels_of(nulls, "col_bool") == ["true", "false", "true", "?"]
    dated = read_features(real("geo/awkward/testopenfilegdb.gdb.zip"), "point")
    assert labels_of(dated, "adate")[0] == "2013-12-26 12:34:56"
