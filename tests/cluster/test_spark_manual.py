"""The script and the commands of the manual's page, with this computer for the cluster."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from orangecontrib.forests.cli import main
from orangecontrib.forests.cluster import disconnect
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.learners import ForestLearner
from tests.geo.support import at, features_of, read_raster, write_raster
from tests.test_manual import DOC, commands, scripts


def test_the_manual(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(disconnect)
    species = ["ash"] * 30 + ["oak"] * 30
    plots = pd.DataFrame({"surveyor": ["a", "b"] * 30, "soil": [1, 2, 3] * 20, "depth": range(60)})
    plots.assign(species=species).to_parquet("plots.parquet")
    for name in ("cells.parquet", "cells"):
        plots.to_parquet(name)
    Path("layers").mkdir()
    rain = open_rasters(write_raster(Path("layers", "rain.tif"), np.arange(400.0).reshape(20, 20)))
    places = np.arange(0.5, 20)
    samples = features_of(at(places, places), target="zinc", zinc=places)
    ForestLearner(5)(extract(samples, rain, fields=False).table).save("zinc.forest")

    exec(scripts(DOC / "spark.md", "py"), {})
    Path("settings").write_text("spark.driver.memory=4g")  # the script's, so that Spark does not start again
    for line in commands(DOC / "spark.md"):
        line = line.replace("hdfs:///", "").replace("/shared/", "").replace("spark://HOST:7077", "local[*]")
        assert main([*shlex.split(line), "--spark-settings", "settings"]) == 0
    assert np.mean(pd.read_parquet("predictions").sort_values("depth")["prediction"] == species) > 0.9
    assert read_raster("zinc.tif").shape == (1, 20, 20)
