import numpy as np
import pandas as pd
import pytest
from Orange.data import Table

from orangecontrib.forests.cli import main
from orangecontrib.forests.learners import ForestLearner, load_model
from orangecontrib.forests.learners.writing import write_table
from tests.support import table_of

HOUSING, IRIS = Table("housing"), Table("iris")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(HOUSING, "housing.csv")
    write_table(IRIS, "iris.csv")


def run(command):
    return main(command.split())


def test_train_and_predict_equal_the_library(capsys):
    assert run("train housing.csv --target medv --set n_estimators=30 max_samples=80% bootstrap=false -o m.forest") == 0
    assert run("predict m.forest housing.csv --interval 0.9 -o out.csv") == 0
    printed, out, housing = capsys.readouterr().out, pd.read_csv("out.csv"), HOUSING
    assert "Variation explained" in printed and "LSTAT" in printed and "90% interval covers" in printed
    model = ForestLearner(30, max_samples=0.8, bootstrap=False)(housing)
    np.testing.assert_allclose(out["prediction"], model(housing))
    np.testing.assert_allclose(out[["prediction_P05", "prediction_P95"]], model.quantiles(housing.X, [0.05, 0.95]))
    pd.testing.assert_frame_equal(out.iloc[:, :14], pd.read_csv("housing.csv"))


def test_a_text_target_means_classes_and_a_numeric_one_can():
    assert (
        run("train iris.csv --target iris --boosted -o m.json")
        == run("predict m.json iris.csv --probabilities -o out.xlsx")
        == 0
    )
    out = pd.read_excel("out.xlsx")
    assert (out["prediction"] == out["iris"]).all() and "probability_Iris-setosa" in out
    assert (
        run("train housing.csv --target RAD --categorical RAD CHAS -o m.forest")
        == run("predict m.forest housing.csv -o out.csv")
        == 0
    )
    out = pd.read_csv("out.csv")
    assert (out["prediction"] == out["RAD"]).mean() > 0.99 and load_model("m.forest").target.is_discrete


def test_ids_and_coordinates_are_no_predictors_unless_asked_for():
    frame = pd.DataFrame(
        {name: np.arange(30) for name in ("plot_id", "lon", "lat", "classvalue", "rain", "note", "zinc")}
    )
    frame.to_csv("plots.csv")
    for options, expected in [("--ignore note", ["rain"]), ("--use lat", ["lat", "rain", "note"])]:
        assert run(f"train plots.csv --target zinc {options} -o m.forest") == 0
        assert [variable.name for variable in load_model("m.forest").variables] == expected
    frame.rename(columns={"rain": "x", "zinc": "y"})[["x", "y"]].to_csv("plots.csv", index=False)
    assert run("train plots.csv --target y -o m.forest") == 0


def test_a_spreadsheets_csv_with_a_renamed_column():
    run("train housing.csv --target MEDV --set n_estimators=5 -o m.forest")
    pd.read_csv("housing.csv").rename(columns={"RM": "rooms"}).to_csv("de.csv", sep=";", decimal=",", index=False)
    assert (
        run("predict m.forest de.csv --match RM=rooms -o de-out.csv")
        == run("predict m.forest housing.csv -o out.csv")
        == 0
    )
    assert pd.read_csv("de-out.csv")["prediction"].equals(pd.read_csv("out.csv")["prediction"])


def test_a_model_that_has_day_numbers_as_numbers_still_gets_them():
    table = table_of("y", date=range(45_000, 45_040), y=range(40))
    write_table(table, "days.csv")
    model = ForestLearner(5)(table)
    model.save("m.forest")
    assert run("predict m.forest days.csv -o out.csv") == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], model(table))


def test_boosted_intervals_need_a_cross_fit(capsys):
    run("train housing.csv --target MEDV --boosted -o m.forest")
    assert (
        run("predict m.forest housing.csv --interval 0.9 -o out.csv") == 1 and "--cross-fit" in capsys.readouterr().err
    )
    run("train housing.csv --target MEDV --boosted --cross-fit -o m.forest")
    assert run("predict m.forest housing.csv --interval 0.8 -o out.csv") == 0 and "prediction_P10" in pd.read_csv(
        "out.csv"
    )


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train absent.csv --target a -o new.forest", ["absent.csv"]),
        ("train iris.csv --target species -o new.forest", ["iris.csv", "'species'"]),
        ("train iris.csv --target iris --set trees=5 -o new.forest", ["'trees'", "n_estimators"]),
        ("train iris.csv --target iris --set n_estimators=many -o new.forest", ["Number of trees", "'many'"]),
        ("train iris.csv --target iris -o nowhere/new.forest", ["nowhere", "folder"]),
        ("train iris.csv --target iris -o iris.csv", ["one of the inputs"]),
        ("predict iris.csv iris.csv -o new.csv", ["iris.csv", "not a .forest file"]),
        ("predict m.forest housing.csv -o new.csv", ["housing.csv", "needs 'sepal length'"]),
        ("predict m.forest iris.csv --interval 0.9 -o new.csv", ["numeric target"]),
        ("predict m.forest iris.csv -o new.doc", ["new.doc", "'.csv'"]),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, capsys, command, words):
    ForestLearner(3)(IRIS).save("m.forest")
    assert run(command) == 1
    error = capsys.readouterr().err
    assert all(word in error for word in words), error
    assert not list(tmp_path.glob("new.*"))
