"""The `orange-forests` command. It is thin, like the widgets."""

import argparse
import sys
from collections.abc import Sequence


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="orange-forests", description="Train and apply random forests and boosted trees."
    )
    commands = main.add_subparsers(dest="command", required=True)
    reading = argparse.ArgumentParser(add_help=False)
    reading.add_argument("--layer", help="the layer of the features, or the sheet of a workbook")
    reading.add_argument(
        "--decimal", choices=".,", metavar="MARK", help="'.' or ',', for files where 1,234 could mean either"
    )

    train = commands.add_parser("train", parents=[reading], help="train a model and print its diagnostics")
    train.add_argument("data", metavar="DATA", help="a CSV, Excel or Orange .tab file")
    train.add_argument(
        "--target", required=True, nargs="+", metavar="NAME", help="the column to predict; text means classes"
    )
    train.add_argument("--boosted", action="store_true", help="boosted trees instead of a random forest")
    _names(train, "--set", "parameters, such as n_estimators=500", "NAME=VALUE")
    _names(train, "--categorical", "numeric columns that hold categories")
    _names(train, "--ignore", "columns that are not predictors")
    _names(train, "--use", "ids or coordinates that are predictors after all")
    train.add_argument(
        "--cross-fit", action="store_true", help="calibrate a boosted model's intervals by cross-validation"
    )
    train.add_argument("--notes", default="", help="text to keep in the model file")
    train.add_argument("-o", "--output", required=True, metavar="MODEL", help="a .forest or .json file")

    predict = commands.add_parser("predict", parents=[reading], help="apply a model")
    predict.add_argument("model", metavar="MODEL")
    predict.add_argument("data", metavar="DATA", help="a CSV, Excel or Orange .tab file")
    _names(predict, "--match", "the data's column for one of the model's variables", "VARIABLE=COLUMN")
    predict.add_argument("--interval", type=float, metavar="LEVEL", help="add bounds, such as 0.9")
    predict.add_argument("--probabilities", action="store_true", help="add the probability of every class")
    predict.add_argument("-o", "--output", required=True, metavar="OUT", help="a .csv, .tsv, .xlsx or .tab file")
    return main


def _names(command: argparse.ArgumentParser, option: str, help_: str, metavar: str = "NAME") -> None:
    command.add_argument(option, nargs="+", action="extend", default=[], metavar=metavar, help=help_)


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    # Orange takes a second to import, which --help and usage errors need not wait for.
    from ..engine.errors import InputError
    from . import commands

    for stream in (sys.stdout, sys.stderr):  # a Windows pipe cannot encode every name
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        getattr(commands, options.command)(options)
    except (InputError, MemoryError) as refusal:
        print(f"orange-forests: {refusal or 'Not enough memory.'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("orange-forests: Cancelled.", file=sys.stderr)
        return 130
    return 0
