"""The commands from start to exit, beside a script that does the same with pandas and scikit-learn."""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from orangecontrib.forests.learners.writing import write_table

from .data import halves, load
from .harness import THREADS, Report, Timing, chosen, in_new_process
from .scenes import ABER, SENTINEL, enlarged

_TRAIN = f"""
import joblib, pandas
from sklearn.ensemble import RandomForestClassifier
rows = pandas.read_csv("train.csv")
joblib.dump(RandomForestClassifier(n_jobs={THREADS}).fit(rows.iloc[:, :-1], rows.iloc[:, -1]), "peer.joblib")
"""
_PREDICT = """
import joblib, pandas
rows = pandas.read_csv("test.csv")
rows.assign(prediction=joblib.load("peer.joblib").predict(rows.iloc[:, :-1])).to_csv("peer.csv", index=False)
"""


def orange_forests(folder: Path, *words: object) -> Timing:
    return in_new_process([sys.executable, "-m", "orangecontrib.forests.cli", *map(str, words)], cwd=folder)


def run() -> None:
    columns = "table", "command", "ours, s", "script, s", "our peak, MB", "script's", "our score", "script's"
    with tempfile.TemporaryDirectory() as folder:
        with Report("Commands on tables", *columns) as report:
            for name in chosen(["glass", "covertype_93k"]):
                on_table(name, Path(folder), report)
        with Report("Other commands", "command", "seconds", "peak, MB") as report:
            for _ in chosen(["others"]):
                others(Path(folder), report)


def on_table(name: str, folder: Path, report: Report) -> None:
    (train, test), target = halves(load(name)), load(name).domain.class_var.name
    write_table(train, folder / "train.csv")
    write_table(test, folder / "test.csv")

    def compare(words: list[str], script: str) -> list[float | int]:
        pair = orange_forests(folder, *words), in_new_process([sys.executable, "-c", script], cwd=folder)
        return [*(each.seconds for each in pair), *(each.megabytes for each in pair)]

    training = ["train", "train.csv", "--target", target, "--categorical", target, "-o", "m.forest"]
    report.add(name, "train", *compare(training, _TRAIN), "", "")
    figures = compare(["predict", "m.forest", "test.csv", "-o", "ours.csv"], _PREDICT)
    frames = (pd.read_csv(folder / each) for each in ("ours.csv", "peer.csv"))
    report.add(name, "predict", *figures, *((frame["prediction"] == frame[target]).mean() for frame in frames))


def others(folder: Path, report: Report) -> None:
    rasters, polygons = ("--rasters", enlarged(folder / SENTINEL.name, 2000)), ABER / "training.gpkg"
    write_table(load("diamonds"), folder / "diamonds.csv")
    diamonds = "diamonds.csv", "--target", load("diamonds").domain.class_var.name
    commands = {
        "`--help`": ["--help"],
        "`train --boosted --cross-fit`, diamonds": ["train", *diamonds, "--boosted", "--cross-fit", "-o", "d.forest"],
        "`predict --interval 0.9`, diamonds": ["predict", "d.forest", diamonds[0], "--interval", 0.9, "-o", "d.csv"],
        "`extract`, 40 polygons on 10 bands": ["extract", polygons, *rasters, "-o", "cells.gpkg"],
        "`train` on them": ["train", polygons, "--target", "Classname", *rasters, "-o", "m.forest"],
        "`predict`, a map of 2,000 × 2,000 cells": ["predict", "m.forest", *rasters, "-o", "map.tif"],
    }
    for label, words in commands.items():
        timing = orange_forests(folder, *words)
        report.add(label, timing.seconds, timing.megabytes)
