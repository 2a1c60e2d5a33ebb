import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from orangecontrib.forests import tutorials
from orangecontrib.forests.cli import main
from orangecontrib.forests.geo.feature_files import read_features
from orangecontrib.forests.geo.feature_saving import save_features
from orangecontrib.forests.learners import load_model
from tests.geo.support import NORTH, WEST, at, cell_box, features_of, read_raster, write_raster

MANUAL = Path(__file__).parents[2] / "doc" / "maps.md"


def run(line):
    assert main(shlex.split(line)) == 0


def names(path):
    return [variable.name for variable in load_model(path).variables]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, columns = np.indices((20, 20))
    write_raster("red.tif", rows * 1.0 + columns / 100)
    write_raster("soil.tif", (columns // 10 * 4 + 1).astype(np.uint8))
    places = np.random.default_rng(0).integers(0, 20, (2, 80))
    fields = {"zinc": places[1] + places[0] // 10 * 50, "soil": places[0] % 2, "ID": range(80)}
    save_features(features_of(at(*places + 0.5), **fields), "plots.gpkg")


def test_the_manual(tmp_path):
    shutil.copytree(Path(tutorials.__file__).parent / "data" / "meuse", tmp_path, dirs_exist_ok=True)
    text = MANUAL.read_text("utf-8")
    for line in re.findall("^orange-forests (.*)", text, re.MULTILINE):
        run(line)
    assert names("zinc.forest") == ["soil", "flooding", "distance_to_river"]
    assert len(pd.read_csv("table.csv")) == len(read_features("predicted.gpkg")) == 155
    from_commands = read_raster("zinc_P95.tif")
    exec(re.search("```py(.*?)```", text, re.DOTALL)[1])
    np.testing.assert_array_equal(read_raster("zinc_P95.tif"), from_commands)


def test_points_and_maps_agree_and_features_outside_get_nothing(capsys):
    run("train plots.gpkg --target zinc --rasters red.tif soil.tif --categorical soil --ignore soil -o m.forest")
    assert names("m.forest") == ["red", "soil"]
    run("predict m.forest --rasters . --interval 0.9 -o map.tif")
    pd.DataFrame({"name": ["=a", "b"], "e": [WEST + 155, 0], "n": [NORTH - 35, 0]}).to_csv("new.csv", index=False)
    run("predict m.forest --interval 0.9 new.csv --xy e n --rasters red.tif soil.tif -o out.csv")
    assert "1 fell outside" in capsys.readouterr().err
    out = pd.read_csv("out.csv")
    for ending in ("", "_P05", "_P95"):
        expected = [read_raster(f"map{ending}.tif")[0, 3, 15], np.nan]
        np.testing.assert_allclose(out[f"prediction{ending}"], expected, rtol=1e-6)


def test_fields_distances_matches_and_constants(capsys):
    for layer, place in (("old", 0), ("new", 20)):
        save_features(features_of(at([place], [0])), "wells.gpkg", layer)
    run("train plots.gpkg --target zinc --rasters red.tif --distance-to wells.gpkg:old --categorical soil -o m.forest")
    assert names("m.forest") == ["soil", "red", "distance_to_old"]
    run("predict m.forest plots.gpkg --rasters red.tif --distance-to wells.gpkg:old -o fitted.shp")
    fitted = read_features("fitted.shp")
    assert np.corrcoef(fitted.get_column("zinc"), fitted.get_column("prediction"))[0, 1] > 0.8

    line = "predict m.forest --rasters red.tif --distance-to wells.gpkg:new -o map.tif"
    assert main(line.split()) == 1
    assert "needs 'soil' and 'distance_to_old'" in capsys.readouterr().err
    run(f"{line} --match distance_to_old=distance_to_new --constant soil=1")
    expected = load_model("m.forest").outputs(np.array([[1, 0, np.hypot(195, 5)]]))
    assert read_raster("map.tif")[0, 0, 0] == pytest.approx(expected[0, 0])


def test_an_extracted_table_trains_the_same_model_as_its_polygons():
    boxes = [cell_box(0, top, 4, top + 3) for top in (0, 4, 12, 16)]
    fields = {"Classname": ["a", "a", "b", "b"], "Classvalue": [7, 7, 30, 30], "Count": range(4), "RED": [0, 0, 9, 9]}
    save_features(features_of(boxes, **fields), "samples.shp")
    run("extract samples.shp --rasters red.tif -o cells.csv")
    run("train cells.csv --target classname -o from_table.forest")
    run("train samples.shp --target classname --rasters red.tif -o direct.forest")
    assert names("from_table.forest") == names("direct.forest") == ["red"]
    matrices = [load_model(f"{name}.forest").figure("oob_errors") for name in ("from_table", "direct")]
    np.testing.assert_array_equal(*matrices)
    run("predict from_table.forest --rasters red.tif --training cells.csv -o map.tif")
    assert read_raster("map.tif")[0, [0, 19], 0].tolist() == [7, 30]
    assert read_raster("map_applicable.tif")[0, 1, 1] == 1


def test_several_targets_are_several_bands():
    run("train plots.gpkg --target zinc soil --categorical soil --rasters red.tif -o m.forest")
    run("predict m.forest --rasters red.tif --probabilities -o map.tif")
    outputs = load_model("m.forest").outputs(read_raster("red.tif").reshape(-1, 1))
    targets = [target.name for target in load_model("m.forest").domain.class_vars]
    cells = dict(zip(targets, read_raster("map.tif").reshape(2, -1), strict=True))
    np.testing.assert_allclose(cells["zinc"], outputs[:, 0], rtol=1e-6)
    np.testing.assert_array_equal(cells["soil"], outputs[:, 1:].argmax(axis=1))
    assert len(read_raster("map_probability.tif")) == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("extract plots.gpkg -o out.csv", "nothing to extract"),
        ("extract plots.gpkg --rasters red.tif -o plots.gpkg", "one of the inputs"),
        ("extract plots.gpkg --rasters red.tif -o out.tif", "must end in"),
        ("extract plots.gpkg --rasters blue.tif -o out.csv", "blue.tif does not exist"),
        ("extract red.tif --rasters red.tif -o out.csv", "Cannot read red.tif"),
        ("extract plots.gpkg --rasters red.tif --categorical peat -o out.csv", "no field 'peat'"),
        ("extract plots.gpkg --rasters red.tif --crs 32618 -o out.csv", "plots.gpkg: No feature has a value"),
        ("extract plots.gpkg --rasters red.tif --layer roads -o out.csv", "no layer 'roads'"),
    ],
)
def test_refusals(line, cause, capsys):
    assert main(line.split()) == 1
    assert cause in capsys.readouterr().err
    assert not list(Path().glob("out.*"))
