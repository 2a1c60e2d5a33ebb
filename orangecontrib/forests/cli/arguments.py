"""The commands and their options."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

_TABLE_OR_FEATURES = "a CSV, Excel or Orange .tab table, or a GIS file such as .gpkg or .shp"


def parse(arguments: Sequence[str] | None) -> Namespace:
    parser = ArgumentParser(prog="orange-forests", description="Train and apply random forests and boosted trees.")
    parser.add_argument("--version", action="version", version=version("Orange3-Forests"))
    commands = parser.add_subparsers(dest="command", required=True)
    _extract(commands.add_parser("extract", help="sample rasters and distances at features"))
    _train(commands.add_parser("train", help="train a model and print its diagnostics"))
    _predict(commands.add_parser("predict", help="apply a model"))
    options, stray = parser.parse_known_args(arguments)
    if options.command == "predict" and options.data is None and stray and not stray[0].startswith("-"):
        options.data = stray.pop(0)  # argparse loses an optional DATA that comes after an option
    if stray:
        parser.error(f"unrecognized arguments: {' '.join(stray)}")
    return options


def given(options: Namespace, names: Sequence[str]) -> list[str]:
    """Those of the options that were used, as they are typed."""
    return [f"--{name.replace('_', '-')}" for name in names if getattr(options, name, None)]


def _extract(command: ArgumentParser) -> None:
    add = command.add_argument
    add("data", metavar="FEATURES", help="a GIS file, or a table with coordinates")
    add("--target", nargs="+", default=[], metavar="NAME", help="the field that will be predicted")
    add("-o", "--output", required=True, metavar="OUT", help=_TABLE_OR_FEATURES)
    _reading(command)
    _sampling(command)


def _train(command: ArgumentParser) -> None:
    add = command.add_argument
    add("data", metavar="DATA", help=_TABLE_OR_FEATURES)
    add("--target", required=True, nargs="+", metavar="NAME", help="the column to predict; text means classes")
    add("--boosted", action="store_true", help="boosted trees instead of a random forest")
    add("--set", **_many("NAME=VALUE"), help="parameters, such as n_estimators=500")
    add("--cross-fit", action="store_true", help="calibrate a boosted model's intervals by cross-validation")
    add("--notes", default="", help="text to keep in the model file")
    add("-o", "--output", required=True, metavar="MODEL", help="a .forest or .json file")
    _reading(command)
    _sampling(command)
    _spark(command).add_argument("--task-memory", type=float, metavar="MB", help="limits the rows of each tree")


def _predict(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL")
    add("data", nargs="?", metavar="DATA", help=f"{_TABLE_OR_FEATURES}; without it, a map is made")
    add("--match", **_many("VARIABLE=COLUMN"), help="the column, band or distance for one of the model's variables")
    add("--interval", type=float, metavar="LEVEL", help="add bounds, such as 0.9")
    add("--probabilities", action="store_true", help="add the probability of every class")
    add("--threshold", type=float, metavar="P", help="predict presence, or the second class, from this probability")
    add("-o", "--output", required=True, metavar="OUT", help=f"{_TABLE_OR_FEATURES}, or a .tif map")
    _reading(command)
    add = command.add_argument_group("for maps").add_argument
    add("--constant", **_many("VARIABLE=VALUE"), help="hold a variable that has no raster at one value")
    add("--area", metavar="FILE", help="polygons to keep the map to")
    add("--applicability", action="store_true", help="add which variable is out of range")
    add("--training", metavar="FILE", help="the extracted training table, to add the area of applicability too")
    _spark(command)


def _reading(command: ArgumentParser) -> None:
    add = command.add_argument_group("reading tables, features and rasters").add_argument
    add("--layer", help="the layer of the features, or the sheet of a workbook")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', for files where 1,234 could mean either")
    add("--crs", help="the features' coordinate system, such as EPSG:28992, if theirs is absent or wrong")
    add("--xy", nargs=2, metavar=("X", "Y"), help="a table's coordinate columns, if their names do not tell")
    add("--rasters", **_many("FILE"), help="raster files or folders; each band is a variable")
    add("--raster-crs", metavar="CRS", help="the coordinate system of rasters that name none or, if all do, of all")
    add("--distance-to", **_many("FILE"), help="features to measure distances to, as FILE or FILE:LAYER")
    add("--cell-size", type=float, metavar="SIZE", help="instead of the coarsest raster's")


def _sampling(command: ArgumentParser) -> None:
    add = command.add_argument_group("choosing predictors and rows").add_argument
    add("--categorical", **_many("NAME"), help="numeric columns or bands that hold categories")
    add("--ignore", **_many("NAME"), help="columns or bands that are not predictors")
    add("--use", **_many("NAME"), help="ids or coordinates that are predictors after all")
    add("--no-fields", action="store_true", help="only bands and distances are predictors")
    add("--coordinates", action="store_true", help="add the features' x and y as predictors")
    rows = "a row for each cell, or one with means and majorities; auto is cells for classes with rasters only"
    add("--polygons", choices=["auto", "cells", "summary"], default="auto", help=rows)
    most = "the most cells of a class (1000); 0 takes all"
    add("--samples-per-class", type=int, default=1000, metavar="N", help=most)


def _spark(command: ArgumentParser) -> Any:
    group = command.add_argument_group("on Spark, where DATA is a Parquet or CSV path and OUT a Parquet folder")
    group.add_argument("--spark", metavar="URL", help="the master, such as 'local[*]' or spark://HOST:7077")
    group.add_argument("--spark-settings", metavar="FILE", help="lines such as spark.executor.memory=4g")
    return group


def _many(metavar: str) -> dict[str, Any]:
    """For an option that takes several words, and may be repeated."""
    return {"nargs": "+", "action": "extend", "default": [], "metavar": metavar}
