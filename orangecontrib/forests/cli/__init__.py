"""The `orange-forests` command. It is thin, like the widgets."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

_TABLE_OR_FEATURES = "a CSV, Excel or Orange .tab table, or a GIS file such as .gpkg or .shp"


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="orange-forests", description="Train and apply random forests and boosted trees."
    )
    main.add_argument("--version", action="version", version=version("Orange3-Forests"))
    commands = main.add_subparsers(dest="command", required=True)
    reading = argparse.ArgumentParser(add_help=False)
    reading.add_argument("--layer", help="the layer of the features, or the sheet of a workbook")
    reading.add_argument(
        "--decimal", choices=".,", metavar="MARK", help="'.' or ',', for files where 1,234 could mean either"
    )

    reading.add_argument(
        "--crs", help="the features' coordinate system, such as EPSG:28992, if theirs is absent or wrong"
    )
    reading.add_argument(
        "--xy", nargs=2, metavar=("X", "Y"), help="a table's coordinate columns, if their names do not tell"
    )
    _names(reading, "--rasters", "raster files or folders; each band is a variable", "FILE")
    reading.add_argument(
        "--raster-crs", metavar="CRS", help="the rasters' coordinate system, if theirs is absent or wrong"
    )
    _names(reading, "--distance-to", "features to measure distances to, as FILE or FILE:LAYER", "FILE")
    reading.add_argument("--cell-size", type=float, metavar="SIZE", help="instead of the coarsest raster's")

    sampling = argparse.ArgumentParser(add_help=False, parents=[reading])
    _names(sampling, "--categorical", "numeric columns or bands that hold categories")
    _names(sampling, "--ignore", "columns or bands that are not predictors")
    _names(sampling, "--use", "ids or coordinates that are predictors after all")
    sampling.add_argument("--no-fields", action="store_true", help="only bands and distances are predictors")
    sampling.add_argument("--coordinates", action="store_true", help="add the features' x and y as predictors")
    sampling.add_argument(
        "--polygons",
        choices=["auto", "cells", "summary"],
        default="auto",
        help="a row for each cell, or one with means and majorities; auto is cells for classes with rasters only",
    )
    sampling.add_argument(
        "--samples-per-class", type=int, default=1000, metavar="N", help="the most cells of a class (1000); 0 takes all"
    )

    extract = commands.add_parser("extract", parents=[sampling], help="sample rasters and distances at features")
    extract.add_argument("data", metavar="FEATURES", help="a GIS file, or a table with coordinates")
    extract.add_argument("--target", nargs="+", default=[], metavar="NAME", help="the field that will be predicted")
    extract.add_argument("-o", "--output", required=True, metavar="OUT", help=_TABLE_OR_FEATURES)

    train = commands.add_parser("train", parents=[sampling], help="train a model and print its diagnostics")
    train.add_argument("data", metavar="DATA", help=_TABLE_OR_FEATURES)
    train.add_argument(
        "--target", required=True, nargs="+", metavar="NAME", help="the column to predict; text means classes"
    )
    train.add_argument("--boosted", action="store_true", help="boosted trees instead of a random forest")
    _names(train, "--set", "parameters, such as n_estimators=500", "NAME=VALUE")
    train.add_argument(
        "--cross-fit", action="store_true", help="calibrate a boosted model's intervals by cross-validation"
    )
    train.add_argument("--notes", default="", help="text to keep in the model file")
    train.add_argument("-o", "--output", required=True, metavar="MODEL", help="a .forest or .json file")

    predict = commands.add_parser("predict", parents=[reading], help="apply a model")
    predict.add_argument("model", metavar="MODEL")
    predict.add_argument("data", nargs="?", metavar="DATA", help=f"{_TABLE_OR_FEATURES}; without it, a map is made")
    _names(predict, "--match", "the column, band or distance for one of the model's variables", "VARIABLE=COLUMN")
    predict.add_argument("--interval", type=float, metavar="LEVEL", help="add bounds, such as 0.9")
    predict.add_argument("--probabilities", action="store_true", help="add the probability of every class")
    predict.add_argument("-o", "--output", required=True, metavar="OUT", help=f"{_TABLE_OR_FEATURES}, or a .tif map")
    predict.add_argument(
        "--threshold", type=float, metavar="P", help="predict presence, or the second class, from this probability"
    )
    maps = predict.add_argument_group("for maps")
    _names(maps, "--constant", "hold a variable that has no raster at one value", "VARIABLE=VALUE")
    maps.add_argument("--area", metavar="FILE", help="polygons to keep the map to")
    maps.add_argument("--applicability", action="store_true", help="add which variable is out of range")
    maps.add_argument(
        "--training", metavar="FILE", help="the extracted training table, to add the area of applicability too"
    )
    for command in (train, predict):
        spark = command.add_argument_group("on Spark, where DATA is a Parquet or CSV path and OUT a Parquet folder")
        spark.add_argument("--spark", metavar="URL", help="the master, such as 'local[*]' or spark://HOST:7077")
        spark.add_argument("--spark-settings", metavar="FILE", help="lines such as spark.executor.memory=4g")
        if command is train:
            spark.add_argument("--task-memory", type=float, metavar="MB", help="limits the rows of each tree")
    return main


def _names(command: Any, option: str, help_: str, metavar: str = "NAME") -> None:
    command.add_argument(option, nargs="+", action="extend", default=[], metavar=metavar, help=help_)


def main(arguments: Sequence[str] | None = None) -> int:
    command_line = parser()
    options, stray = command_line.parse_known_args(arguments)
    if options.command == "predict" and options.data is None and stray and not stray[0].startswith("-"):
        options.data = stray.pop(0)  # argparse loses an optional DATA that comes after an option
    if stray:
        command_line.error(f"unrecognized arguments: {' '.join(stray)}")
    # Orange takes a second to import, which --help and usage errors need not wait for.
    from ..engine.errors import InputError
    from . import commands, spark

    for stream in (sys.stdout, sys.stderr):  # a Windows pipe cannot encode every name
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        getattr(spark if spark.is_asked_for(options) else commands, options.command)(options)
    except (InputError, MemoryError) as refusal:
        print(f"orange-forests: {refusal or 'Not enough memory.'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("orange-forests: Cancelled.", file=sys.stderr)
        return 130
    return 0
