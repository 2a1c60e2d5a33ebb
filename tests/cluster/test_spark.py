"""On real Spark. Sessions are slow to start, so the tests of one connection stand together."""

import socket
import venv
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pyspark
import pytest
from Orange.classification import TreeLearner
from Orange.preprocess import Normalize
from Orange.widgets.evaluate.owrocanalysis import OWROCAnalysis

from benchmarks.data import halves, load, score
from benchmarks.standalone import kill, standalone_cluster, wait_until
from orangecontrib.forests import cli
from orangecontrib.forests.analysis.predictions import predict_table
from orangecontrib.forests.cluster import (
    Connection,
    disconnect,
    on_spark,
    open_source,
    open_table,
    predict_to_parquet,
    sessions,
    train,
)
from orangecontrib.forests.cluster.coded import Block
from orangecontrib.forests.cluster.draws import ForestDraws
from orangecontrib.forests.engine import InputError
from orangecontrib.forests.engine.prediction import apply, predict
from orangecontrib.forests.geo.extraction import extract
from orangecontrib.forests.geo.fields import assign_fields
from orangecontrib.forests.geo.mapping import predict_map
from orangecontrib.forests.geo.raster_files import open_rasters
from orangecontrib.forests.learners import BoostedLearner, ForestLearner, load_model
from orangecontrib.forests.learners.reading import read_table
from orangecontrib.forests.widgets.maps.owpredictmap import OWPredictMap
from orangecontrib.forests.widgets.owconfusionmatrix import OWConfusionMatrix
from orangecontrib.forests.widgets.owimportance import OWImportance
from orangecontrib.forests.widgets.owsparkdata import OWSparkData
from orangecontrib.forests.widgets.owsparkpredict import OWSparkPredict
from orangecontrib.forests.widgets.owsparktrain import OWSparkTrain
from tests.geo.support import at, features_of, labels_of, read_raster, write_raster
from tests.support import real, table_of
from tests.widgets.base import WidgetCase

LOCAL = Connection("local[2]")


@pytest.fixture(scope="module", autouse=True)
def no_java_is_left():
    yield
    disconnect()
    assert not [child for child in psutil.Process().children() if child.name().startswith("java")]


def plots(n_rows, seed=0):
    """Every kind of column. Only `noise` has no bearing on the targets; `seen` needs more than float32."""
    random = np.random.default_rng(seed)
    slope, seconds = random.random(n_rows), random.integers(100, size=n_rows)
    soil, site = random.choice(["clay", "<b>peat", "sänd"], n_rows), random.integers(80, size=n_rows)
    height = 4 * slope + 2 * (soil == "clay") + 2 * (site % 2) + 2 * (seconds > 50) + random.normal(0, 0.3, n_rows)
    return pd.DataFrame(
        {
            "plot_id": np.arange(n_rows),
            "slope `a.b`": np.where(random.random(n_rows) < 0.05, np.nan, slope),
            "soil": np.where(random.random(n_rows) < 0.05, None, soil),
            "site": [f"s{number}" for number in site],
            "seen": pd.to_datetime(1_700_000_000 + seconds, unit="s").as_unit("us"),
            "noise": random.random(n_rows),
            "height": height,
            "tree": np.array(["=1+1", "birch", "oak"])[np.digitize(height, [4, 6])],
        }
    )


def write_parts(frame, folder, n_parts=3):
    folder.mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), n_parts)):
        frame.iloc[rows].to_parquet(folder / f"part-{number}.parquet", index=False)
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("spark data é"), plots(9000).sort_values("height")
    frame.to_csv(folder / "train.csv", index=False)
    plots(6000, 1).to_csv(folder / "test.csv", index=False)
    parquet = write_parts(frame, folder / "sorted.parquet")

    def local(name, target):
        return assign_fields(read_table(folder / name), target, ignore={"height", "tree"} - {target})

    return SimpleNamespace(
        folder=folder,
        parquet=parquet,
        tables={t: open_table(parquet, t, LOCAL, ignore={"height", "tree"} - {t}) for t in ("height", "tree")},
        local=local,
    )


@pytest.fixture(scope="module")
def forest(data):
    return train(data.tables["tree"], ForestLearner(n_estimators=60))


def score_on(model, table):
    return score(table.Y, model(table), table.domain.has_discrete_class)


def assert_same_trees(ours, theirs):
    for name in ("nodes", "node_starts", "leaves", "sets"):
        assert getattr(ours.packed, name).tobytes() == getattr(theirs.packed, name).tobytes()
    assert np.array_equal(ours.packed.codebook.edges, theirs.packed.codebook.edges)


# One local session


def test_real_data_is_learned_as_well_as_on_one_machine(tmp_path):
    frame = pd.read_csv(real("tables/adult.csv.gz"))
    rows, test = halves(load("adult"))
    frame.iloc[np.random.default_rng(0).permutation(len(frame))[: len(rows)]].to_csv(tmp_path / "a.csv.gz", index=False)
    ours, local = (
        train(open_table(tmp_path / "a.csv.gz", "income", LOCAL), ForestLearner()).model,
        ForestLearner()(rows),
    )
    assert score_on(ours, test) == pytest.approx(score_on(local, test), abs=0.005)
    assert ours.figure("oob_scores") == pytest.approx(local.figure("oob_scores"), abs=0.005)
    for name in ("n_rows", "ranges", "seen_levels", "target_variance"):
        assert ours.figure(name) == pytest.approx(local.figure(name))
    assert ours.figure("impurity") == pytest.approx(local.figure("impurity"), rel=0.35)
    assert not ours.figure("rows_dropped").any()


def test_files_sorted_by_class_give_the_local_figures(data, forest, tmp_path):
    forest.model.save(tmp_path / "a.forest")
    ours, local = load_model(tmp_path / "a.forest"), ForestLearner(n_estimators=60)(data.local("train.csv", "tree"))
    test = data.local("test.csv", "tree")
    assert [v.name for v in ours.variables] == [v.name for v in local.variables]
    assert score_on(ours, test) >= score_on(local, test) - 0.005
    assert ours.figure("permutation")[0] == pytest.approx(local.figure("permutation")[0], abs=0.03)
    assert forest.confusion.counts.sum() == len(forest.scored.actual) == 9000


def test_out_of_bag_figures_match_a_naive_count(tmp_path):
    frame = plots(5000)[["slope `a.b`", "soil", "height", "tree"]]
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=700)
    learner = ForestLearner(n_estimators=5, preprocessors=[], max_samples_per_class=900)
    table = open_table(tmp_path / "a.parquet", "tree", LOCAL)
    model, rows = train(table, learner).model, table.sample(5000)
    rows = rows[np.argsort(rows.Y, kind="stable")]
    sizes = np.bincount(rows.Y.astype(int))
    draws = ForestDraws.of(learner, 0, sizes, True, 10**9).draws
    sums, errors = np.zeros((5000, 3)), []
    for tree, leaves in enumerate(apply(model.packed, rows.X)):
        counts = draws.counts(Block((0, 0), None, rows.Y, sizes, 0 * sizes), tree)
        # The tree was grown on exactly these rows: each leaf weighs what they add up to.
        assert np.array_equal(model.packed[tree].leaves["weight"][leaves], np.bincount(leaves, counts)[leaves])
        assert model.figure("rows_left_out")[tree] == (counts == 0).sum()
        sums += predict(model.packed.between(tree, tree + 1), rows.X) * (counts == 0)[:, None]
        errors.append((sums.argmax(axis=1) != rows.Y)[sums.any(axis=1)].mean())
    assert model.figure("oob_errors") == pytest.approx(errors)
    assert model.figure("oob_rows") == sums.any(axis=1).sum() < 5000


def test_a_budget_limits_the_rows_but_draws_from_all_files(data):
    trained = train(data.tables["tree"], ForestLearner(n_estimators=8), memory_mb=1)
    used, dropped = trained.model.figure("rows_used"), trained.model.figure("rows_dropped")
    assert used.max() < 4500 < dropped.min()
    assert "are dropped" in trained.warnings[0]
    rows = data.local("train.csv", "tree")
    local = ForestLearner(n_estimators=8, max_samples=int(9000 - dropped[0]))(rows)
    test = data.local("test.csv", "tree")
    assert score_on(trained.model, test) >= score_on(local, test) - 0.015


def test_a_numeric_target_gets_intervals_that_hold(data):
    model, test = train(data.tables["height"], ForestLearner()).model, data.local("test.csv", "height")
    assert score_on(model, test) == pytest.approx(
        score_on(ForestLearner()(data.local("train.csv", "height")), test), abs=0.005
    )
    low, high = model.quantiles(model.read(test).x, [0.05, 0.95]).T
    assert ((low <= test.Y) & (high >= test.Y)).mean() == pytest.approx(0.9, abs=0.02)


def test_more_values_than_codes(tmp_path):
    x = np.random.default_rng(0).lognormal(size=150_000)
    pd.DataFrame({"a": x, "y": x > 2}).to_parquet(tmp_path / "a.parquet")
    model = train(open_table(tmp_path / "a.parquet", "y", LOCAL), ForestLearner(n_estimators=4)).model
    assert model.figure("ranges").ravel().tolist() == [x.min(), x.max()]
    assert (model.outputs(x[:, None]).argmax(axis=1) != (x > 2)).sum() < 5


@pytest.mark.parametrize(
    ("target", "settings", "memory_mb"),
    [("tree", {"early_stopping_rounds": 3, "class_weight": "balanced"}, 2), ("height", {"n_estimators": 30}, None)],
)
def test_boosting_matches_one_machine(data, target, settings, memory_mb, tmp_path):
    trained = train(data.tables[target], BoostedLearner(**settings), memory_mb)
    trained.model.save(tmp_path / "a.forest")
    ours, local = load_model(tmp_path / "a.forest"), BoostedLearner(**settings)(data.local("train.csv", target))
    test = data.local("test.csv", target)
    assert score_on(ours, test) == pytest.approx(score_on(local, test), abs=0.01 if memory_mb else 0.005)
    if memory_mb:
        assert len(ours.packed) == 3 * (ours.figure("held_out_loss").argmin() + 1) < 300
        assert trained.confusion.counts.sum() == pytest.approx(900, abs=3)
    else:
        assert ours.figure("training_loss") == pytest.approx(local.figure("training_loss"), rel=0.03)


def test_prediction_writes_what_predict_adds(data, forest, tmp_path):
    frame = plots(500, 2).assign(prediction=1)
    frame.loc[:6, "soil"] = "loam"
    frame.to_csv(tmp_path / "new.csv", index=False)
    write_parts(frame.rename(columns={"soil": "SOIL"}), tmp_path / "new.parquet")
    expected = predict_table(forest.model, read_table(tmp_path / "new.csv"), all_probabilities=True)
    for name in ("new.csv", "new.parquet"):  # the second replaces the first
        written = predict_to_parquet(forest.model, tmp_path / name, tmp_path / "out", LOCAL, probabilities=True)
        found = pd.read_parquet(tmp_path / "out").astype({"plot_id": int}).sort_values("plot_id")
        assert (written.n_rows, len(written.first_rows), written.warnings) == (500, 500, expected.warnings)
        assert found.shape == (500, frame.shape[1] + len(expected.added))
        for variable, (_, column) in zip(expected.added, found.iloc[:, frame.shape[1] :].items(), strict=True):
            values = expected.table.get_column(variable)
            assert column.tolist() == [variable.str_val(v) if variable.is_discrete else v for v in values]
    for path, message in ((tmp_path, "in or around"), (data.folder, "not a folder of earlier predictions")):
        with pytest.raises(InputError, match=message):
            predict_to_parquet(forest.model, tmp_path / "new.csv", path, LOCAL)
    frame = plots(9000).astype({"noise": object})
    frame.loc[8999, "noise"] = "o.5"
    frame.to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(InputError, match=r"'noise' has 'o\.5' in new\.csv, among numbers"):
        predict_to_parquet(forest.model, tmp_path / "new.csv", tmp_path / "out", LOCAL)
    assert len(pd.read_parquet(tmp_path / "out")) == 500
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new.csv", "new.parquet", "out"]


def test_boosted_presence_gets_the_threshold_that_predict_gives_it(tmp_path):
    random = np.random.default_rng(0)
    warmth = random.random(600)
    seen = np.where(random.random(600) < 0.3 * warmth**2, "presence", "background")
    table = table_of("seen", warmth=warmth, seen=seen)
    model = BoostedLearner(n_estimators=10, max_depth=2)(table)
    pd.DataFrame({"warmth": warmth}).to_parquet(tmp_path / "new.parquet")
    predict_to_parquet(model, tmp_path / "new.parquet", tmp_path / "out", LOCAL)
    expected = labels_of(predict_table(model, table).table, "prediction")
    assert expected.count("presence") > 100
    assert pd.read_parquet(tmp_path / "out")["prediction"].tolist() == expected
    predict_to_parquet(model, tmp_path / "new.parquet", tmp_path / "out", LOCAL, threshold=0.25)
    chances = model(table, 1)[:, table.domain.class_var.to_val("presence")]
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "out")["prediction"] == "presence", chances >= 0.25)
    model.save(tmp_path / "seen.forest")
    written = predict_to_parquet(
        load_model(tmp_path / "seen.forest"), tmp_path / "new.parquet", tmp_path / "out", LOCAL
    )
    assert "likelier class" in written.warnings[0]


def test_the_cells_of_polygons_come_with_a_warning(tmp_path):
    plots(50).assign(polygon_no=np.arange(50) // 10).to_parquet(tmp_path / "cells.parquet")
    assert "'polygon_no'" in open_table(tmp_path / "cells.parquet", "noise", LOCAL).remarks().warnings[-1]


def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path):
    """Long enough that the driver sees only its first lines."""
    frame = plots(9000).assign(seen=pd.date_range("1990-01-01", periods=9000))
    frame.to_parquet(tmp_path / "clean.parquet", coerce_timestamps="us")
    lines = frame.to_csv(index=False, sep=";", decimal=",", na_rep="n/a", date_format="%d/%m/%Y").splitlines()
    lines = ["Plots;;;;;;;", "", *lines[:8000], ";;;;;;;", "", *lines[8000:]]
    (tmp_path / "Plots [2].CSV").write_bytes("\r\n".join(lines).encode("cp1252"))
    clean, messy = (open_table(tmp_path / n, "tree", LOCAL).sample(9000) for n in ("clean.parquet", "Plots [2].CSV"))
    assert [(type(v), v.name, getattr(v, "values", None)) for v in messy.domain.variables] == [
        (type(v), v.name, getattr(v, "values", None)) for v in clean.domain.variables
    ]
    assert np.array_equal(messy.X, clean.X, equal_nan=True)
    assert np.array_equal(messy.Y, clean.Y)


def test_spellings_units_and_day_numbers_read_as_they_do_locally(tmp_path):
    labels = ["oak", "ash", "OAK", "oak", "ash.", "ash"] * 5
    rows = "".join(f"{45292 + n},{n},{label}\n" for n, label in enumerate(labels))
    (tmp_path / "a.csv").write_text(f"date,depth,tree\n-,-,\n{rows}")
    table, local = open_table(tmp_path / "a.csv", "tree", LOCAL), read_table(tmp_path / "a.csv")
    assert table.domain.class_var.values == ("ash", "oak") and table.domain["date"].is_time
    assert np.array_equal(np.column_stack([table.sample().X, table.sample().Y]), local.X)
    assert train(table, ForestLearner(n_estimators=30)).model.figure("oob_matrix").sum(axis=1).tolist() == [15, 15]


def test_mixed_line_ends(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"a,b\r\n1,x\n2,y\r\n3,x\n4,y\r\n")
    assert open_table(tmp_path / "a.csv", "b", LOCAL).sample().X.ravel().tolist() == [1, 2, 3, 4]


def test_both_parquet_readers_agree(tmp_path):
    frame = plots(300).assign(
        soil=lambda f: f["soil"].astype("category"),
        wet=lambda f: f["noise"] > 0.5,
        day=lambda f: f["seen"].dt.date,
        price=lambda f: [Decimal(f"{value:.2f}") for value in f["height"]],
        shape=[[1, 2]] * 300,
    )
    frame.to_parquet(tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    source = open_source(tmp_path / "a.parquet", LOCAL)
    assert source.parts is not None
    direct, by_spark = (open_table(each, "tree").sample() for each in (source, replace(source, parts=None)))
    assert np.array_equal(direct.X, by_spark.X, equal_nan=True)
    assert np.array_equal(direct.get_column("price"), frame["price"].astype(float))
    assert np.array_equal(direct.get_column("seen"), frame["seen"].astype("int64") / 1e6)
    frame[["noise", "tree"]].to_parquet(tmp_path / "by class", partition_cols=["tree"])
    model = train(open_table(tmp_path / "by class", "tree", LOCAL), ForestLearner(n_estimators=30)).model
    assert model.figure("oob_matrix").sum(axis=1).tolist() == frame["tree"].value_counts().sort_index().tolist()


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        (b"1,5,oak", "The line '1,5,oak' of a.csv has 3 cells, but the header has 2"),
        (b'1,"oak\ntree"', "quotation mark with no pair, or a line break"),
        (b"1,s\xe4nd", "not UTF-8. Save the file as UTF-8"),
        (b"Total,", "The line 'Total' of a.csv sums up"),
        (b"inf,oak", "'a' has infinite values"),
    ],
)
def test_a_fault_deep_in_a_file_is_named(tmp_path, last_line, message):
    (tmp_path / "a.csv").write_bytes(b"a,b\n" + b"1.5,oak\n2.5,ash\n" * 40_000 + last_line)
    with pytest.raises(InputError, match=message):
        open_table(tmp_path / "a.csv", "b", LOCAL)


def test_infinity_in_the_first_lines_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1.5,oak\ninf,ash\n2.5,oak\n")
    with pytest.raises(InputError, match="'a' has 'inf' on line 3"):
        open_table(tmp_path / "a.csv", "b", LOCAL)


def test_refusals(data, tmp_path):
    table = data.tables["tree"]
    for work, message in [
        (lambda: open_table(tmp_path / "absent.csv", "y", LOCAL), r"cannot find .*absent\.csv\. Check the path"),
        (lambda: open_table(tmp_path, "y", LOCAL), "finds no data"),
        (lambda: open_table(data.parquet, "tre", LOCAL), "has no column 'tre'. It has 'plot_id'"),
        (lambda: train(table, TreeLearner()), "Only the learners"),
        (lambda: train(table, ForestLearner(preprocessors=Normalize())), "Disconnect the Preprocessor"),
        (lambda: train(table, ForestLearner(max_features=99)), "only 7 variables"),
        (lambda: train(table, ForestLearner(), 0.001), "leaves room for"),
        (lambda: train(table, BoostedLearner(max_bin=0)), "Choose a number of bins"),
    ]:
        with pytest.raises(InputError, match=message):
            work()
    (tmp_path / "a.csv").write_text("a,b\n1,x\n2,y\n3,x\n")
    table = open_table(tmp_path / "a.csv", "b", LOCAL)
    (tmp_path / "a.csv").write_text("a,b\n1,x\n2,y\n4,x\n")
    with pytest.raises(InputError, match="has changed since it was opened"):
        train(table, ForestLearner())


@pytest.fixture
def landscape(tmp_path):
    rows, columns = np.indices((600, 40))
    rain = np.where(rows == 5, np.nan, np.sin(rows / 9) + columns / 20)
    stack = open_rasters(
        [write_raster(tmp_path / "rain.tif", rain), write_raster(tmp_path / "east.tif", columns * 1.0)]
    )
    row, column = np.random.default_rng(0).integers((10, 0), (600, 40), (300, 2)).T
    points = features_of(at(column + 0.5, row + 0.5), target="crop", crop=rain[row, column] + row / 100)
    wells = [features_of(at([10], [100]), name="well")]
    return stack, wells, ForestLearner(n_estimators=20)(extract(points, stack, wells).table)


def test_the_command_line(data, landscape, tmp_path, capsys):
    def run(*words):
        return cli.main([*map(str, words), "--spark", LOCAL.master])

    model = tmp_path / "a.forest"
    options = ["--target", "height", "--ignore", "tree", "--set", "n_estimators=20", "--task-memory", "50"]
    assert run("train", data.parquet, *options, "-o", model) == 0
    assert run("predict", model, data.folder / "test.csv", "--interval", "0.9", "-o", tmp_path / "out") == 0
    found = pd.read_parquet(tmp_path / "out")
    assert np.array_equal(found["prediction"], load_model(model)(data.local("test.csv", "height")))
    assert (found["prediction_P05"] < found["prediction_P95"]).all()
    printed = capsys.readouterr().out
    assert "Training rows: 9,000" in printed
    assert "Out of bag" in printed
    assert "Ids and coordinates are left out (see --use): 'plot_id'" in printed
    assert run("train", tmp_path / "absent", "--target", "y", "-o", model) == 1
    assert "cannot find" in capsys.readouterr().err

    stack = landscape[0]
    ForestLearner(n_estimators=5)(
        extract(features_of(at([1, 9, 30], [9, 50, 70]), target="y", y=["a", "b", "b"]), stack).table
    ).save(model)
    assert run("predict", model, "--rasters", *stack.files, "-o", tmp_path / "spark.tif") == 0
    predict_map(load_model(model), stack, tmp_path / "local.tif")
    assert np.array_equal(read_raster(tmp_path / "spark.tif"), read_raster(tmp_path / "local.tif"), equal_nan=True)


def running_jobs():
    return pyspark.SparkContext._active_spark_context.statusTracker().getActiveJobsIds()


class TestWidgets(WidgetCase):
    @pytest.fixture(autouse=True)
    def _files(self, data, landscape, tmp_path, monkeypatch):
        # Otherwise Spark stops whenever a test's widgets are deleted.
        monkeypatch.setattr("orangecontrib.forests.widgets.owsparkdata.disconnect", lambda: None)
        self.data, self.landscape, self.folder = data, landscape, tmp_path

    def setUp(self):
        self.widget = self.create_widget(OWSparkData, stored_settings={"master": LOCAL.master})

    def choose(self, name, column, value):
        names = [row[0].value for row in self.widget.sheet.rows]
        self.widget.sheet.edited.emit(names.index(name), column, value)

    def test_from_a_path_to_predictions(self):
        self.widget.path_edit.setText(str(self.data.parquet))
        self.widget.load()
        assert self.output("table").domain.class_var is None
        self.choose("height", 2, "target")
        self.choose("tree", 2, "target")
        self.choose("height", 2, "skip")
        table, sample = self.output("table"), self.output("sample")
        assert (table.n_rows, len(sample), table.domain.class_var.name) == (9000, 1000, "tree")
        assert np.bincount(sample.Y.astype(int)).min() > 200  # from all of the sorted files
        assert "9,000" in self.report()
        assert self.output("table", self.reopened()).domain == table.domain

        trainer, shares = self.create_widget(OWSparkTrain), []
        trainer.progressBarValueChanged.connect(shares.append)
        self.feed(trainer, table=table, learner=ForestLearner(n_estimators=10))
        model, results = self.output("model", trainer), self.output("results", trainer)
        assert any(0 < share < 100 for share in shares)
        assert np.array_equal(self.output("matrix", trainer).X, model.figure("oob_matrix"))
        assert {"Rows used", "Rows dropped"} <= {v.name for v in self.output("statistics", trainer).domain.attributes}
        trainer.create_report_html()
        for kind, inputs in [(OWImportance, {"model": model}), (OWConfusionMatrix, {"model": model})]:
            viewer = self.create_widget(kind)
            self.feed(viewer, **inputs)
            assert viewer.findings()
        roc = self.create_widget(OWROCAnalysis)
        self.send_signal(roc.Inputs.evaluation_results, results, widget=roc)
        assert roc.classifier_names == ["Random Forest"]

        predictor = self.create_widget(OWSparkPredict, stored_settings={"path": str(self.folder / "out")})
        self.feed(predictor, table=table, model=model)
        assert not (self.folder / "out").exists()
        predictor.write_button.click()
        assert self.output("first_rows", predictor).domain["prediction"].is_discrete
        assert "Wrote 9,000 rows" in predictor.label.text()
        self.feed(trainer, learner=TreeLearner())
        assert "Only the learners" in self.messages(widget=trainer)
        assert self.output("model", trainer) is None

    def test_cancel_cancels_the_job(self):
        self.data.tables["tree"].sample(1)  # so that Spark is running
        trainer = self.create_widget(OWSparkTrain)
        inputs = [
            (trainer.Inputs.table, self.data.tables["tree"]),
            (trainer.Inputs.learner, ForestLearner(n_estimators=50_000)),
        ]
        self.send_signals(inputs, widget=trainer)
        self.process_events(running_jobs, timeout=60_000)
        job = running_jobs()[0]
        trainer.cancel_button.click()
        wait_until(lambda: not running_jobs())
        assert pyspark.SparkContext._active_spark_context.statusTracker().getJobInfo(job).status == "FAILED"
        assert self.output("model", trainer) is None
        assert not trainer.cancel_button.isEnabled()

    def test_secrets_stay_out_of_the_workflow(self):
        self.widget.controls.is_custom.setChecked(True)
        self.widget.settings_edit.setPlainText("spark.executor.memory=4g\nspark.hadoop.fs.s3a.secret.key=hunter2")
        self.widget.load()
        assert self.output("connection").settings["spark.hadoop.fs.s3a.secret.key"] == "hunter2"
        self.widget.path_edit.setText("s3a://id:hunter2@bucket/a.csv")
        assert "hunter2" not in repr(self.widget.settingsHandler.pack_data(self.widget))
        self.widget = self.reopened()
        assert self.widget.task is None  # it connects only when asked to
        self.widget.path_edit.clear()
        self.widget.load()
        assert "Enter a value for spark.hadoop.fs.s3a.secret.key" in self.messages()

    def test_predict_map_takes_the_connection(self):
        stack, wells, model = self.landscape
        tracker = pyspark.SparkContext._active_spark_context
        first_rdd, mapper = tracker.emptyRDD().id(), self.create_widget(OWPredictMap)
        self.widget.load()
        self.send_signal(mapper.Inputs.rasters, stack, 0, widget=mapper)
        self.send_signal(mapper.Inputs.distances, wells[0], 0, widget=mapper)
        self.feed(mapper, model=model, spark=self.output("connection"))
        predict_map(model, stack, self.folder / "local.tif", wells)
        ours = read_raster(self.output("rasters", mapper).files[0])
        assert np.array_equal(ours, read_raster(self.folder / "local.tif"), equal_nan=True)
        assert tracker.emptyRDD().id() > first_rdd + 2


# A standalone master and two workers


@pytest.fixture(scope="module")
def standalone(tmp_path_factory):
    with standalone_cluster(tmp_path_factory.mktemp("standalone")) as found:
        yield found


def test_executors_map_cell_for_cell(standalone, landscape, tmp_path):
    stack, wells, model = landscape
    options = {"interval": 0.9, "applicability": True}
    ours = predict_map(
        model, stack, tmp_path / "spark.tif", wells, run_windows=on_spark(standalone.connection), **options
    )
    local = predict_map(model, stack, tmp_path / "local.tif", wells, **options)
    assert (ours.n_cells, ours.notes, ours.rasters.names) == (local.n_cells, local.notes, local.rasters.names)
    assert len(ours.rasters) == 6
    for bands in zip(ours.rasters, local.rasters, strict=True):
        assert np.array_equal(*(read_raster(band.source.files[0]) for band in bands), equal_nan=True)
    sockets = [each for child in psutil.Process().children(recursive=True) for each in child.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_a_killed_worker_gives_the_same_model(standalone, data, forest, monkeypatch):
    table = replace(data.tables["tree"], source=replace(data.tables["tree"].source, connection=standalone.connection))
    learner, victim = ForestLearner(n_estimators=60), standalone.workers[0]
    # More tasks than the local session had, which must not matter either.
    monkeypatch.setattr("orangecontrib.forests.cluster.forest._ROW_TREES_PER_TASK", 0)

    def kill_once_trees_have_been_grown(share):
        if 0.5 < share < 0.7 and victim.poll() is None:
            assert victim.children()
            kill(victim)

    survivor = train(table, learner, progress=kill_once_trees_have_been_grown).model
    assert victim.poll() is not None
    assert_same_trees(survivor, forest.model)
    for name in ("oob_errors", "oob_matrix", "permutation", "impurity"):
        assert survivor.figure(name) == pytest.approx(forest.model.figure(name), rel=1e-12)


def test_executors_without_the_add_on(standalone, data, tmp_path):
    venv.create(tmp_path / "bare")
    settings = {"spark.pyspark.python": str(tmp_path / "bare/bin/python"), "spark.cores.max": "1"}
    with pytest.raises(InputError, match=r"The Spark workers' Python lacks .* on every worker"):
        open_table(data.parquet, "tree", Connection(standalone.connection.master, settings))


def test_a_silent_master(monkeypatch):
    monkeypatch.setattr(sessions, "MASTER_SECONDS", 3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        connection = Connection(f"spark://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(InputError, match="did not answer as a Spark master"):
            open_table("a.csv", "y", connection)
