"""The parts of the cluster package that need no running Spark."""

import socket
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orangecontrib.forests.cluster import Connection, driver, open_source
from orangecontrib.forests.cluster.coded import Block
from orangecontrib.forests.cluster.connection import parse_settings, settings_to_save, without_password
from orangecontrib.forests.cluster.draws import Draws, ForestDraws
from orangecontrib.forests.cluster.survey import Numbers
from orangecontrib.forests.engine import InputError
from orangecontrib.forests.engine.parameters import ForestClassSettings


def counts_of(draws, labels, cuts=(), sample=0):
    """Each row's count, worked out block by block."""
    counts, firsts = np.zeros(len(labels), int), np.zeros(len(draws.sizes), int)
    for rows in np.split(np.arange(len(labels)), cuts):
        rows, sizes = rows[np.argsort(labels[rows], kind="stable")], np.bincount(labels[rows], minlength=len(firsts))
        counts[rows] = draws.counts(Block((0, 0), None, labels[rows], sizes, firsts), sample)
        firsts = firsts + sizes
    return counts


@given(st.integers(1, 20_000), st.floats(0.001, 1), st.booleans(), st.integers(0, 999))
def test_a_sample_has_its_size_however_the_table_is_cut(n_rows, share, replace, seed):
    random = np.random.default_rng(seed)
    labels = random.choice(4, n_rows, p=[0.9, 0, 0.09, 0.01])
    sizes = np.bincount(labels, minlength=4)
    draws = Draws((seed, 1), sizes, sizes * share, replace)
    whole = counts_of(draws, labels)
    assert np.array_equal(whole, counts_of(draws, labels, np.sort(random.integers(n_rows, size=6))))
    assert whole.sum() == draws.total(0)
    assert np.abs(np.bincount(labels, whole, 4) - sizes * share).max() <= 1
    assert replace or whole.max() == 1


@pytest.mark.parametrize(("share", "replace"), [(1, True), (0.3, False), (0.0003, True)])
def test_every_row_is_as_likely_to_be_drawn(share, replace):
    labels, sizes = np.zeros(10_241, int), np.array([10_241])
    counts = np.array([counts_of(Draws((0, 1), sizes, sizes * share, replace), labels, (), n) for n in range(1000)])
    tenths = [part.mean() for part in np.array_split(counts.mean(axis=0), 10)]
    assert tenths == pytest.approx([share] * 10, abs=4 * np.sqrt(share / 1e6))
    if share == 1:
        assert (counts == 0).mean() == pytest.approx(np.exp(-1), abs=0.001)
        assert (counts[:, -1] == 0).mean() == pytest.approx(np.exp(-1), abs=0.06)
        assert np.corrcoef(counts[0], counts[1])[0, 1] == pytest.approx(0, abs=0.04)


def test_class_settings_hold_under_a_budget():
    sizes = np.array([1_000_000, 0, 500, 2])

    def drawing(most, **settings):
        return ForestDraws.of(ForestClassSettings(**settings), 0, sizes, True, most)

    assert not drawing(sizes.sum()).is_cut
    assert drawing(10_000).draws.quotas.sum() == pytest.approx(10_000)
    assert drawing(10_000).n_dropped(0) == pytest.approx(sizes.sum() - 10_000, abs=4)
    assert drawing(10_000, every_class=True).draws.quotas[[1, 3]].tolist() == [0, 1]
    assert drawing(10_000, max_samples_per_class=300).draws.quotas.tolist() == [300, 0, 300, 2]
    assert not drawing(10_000, max_samples_per_class=300).is_cut
    balanced = drawing(10_000, class_weight="balanced")
    assert balanced.draws.quotas[2] == 1000  # the rare class keeps its rows
    totals = (balanced.draws.quotas * balanced.weights)[[0, 2, 3]]
    assert totals == pytest.approx([totals[0]] * 3)


@given(st.lists(st.floats(-1e100, 1e100) | st.just(np.nan), min_size=1, max_size=200), st.integers(2, 300))
def test_a_column_is_summarised_alike_in_any_parts(values, most):
    values = np.array(values)
    whole, pieces, present = Numbers(most), Numbers(most), values[~np.isnan(values)]
    whole.add(values)
    whole.close()
    for piece in np.array_split(values[::-1], 3):
        numbers = Numbers(most)
        numbers.add(piece)
        numbers.close()
        pieces.merge(numbers)
    assert np.array_equal(whole.values, pieces.values)
    assert len(whole.values) <= most + 2
    if len(present):
        assert whole.values[[0, -1]].tolist() == [present.min(), present.max()]
        assert np.isin(whole.values, present).all()
        assert len(np.unique(present)) > most or np.array_equal(whole.values, np.unique(present))
        assert pieces.totals[1] == pytest.approx(present.mean(), abs=1e-9 * np.abs(present).max())


def test_only_harmless_settings_are_saved():
    kept = ["spark.executor.memory=4g", "spark.hadoop.fs.s3a.endpoint=store", "spark.hadoop.fs.s3a.secret.key=${KEY}"]
    secret = [
        "spark.hadoop.fs.s3a.secret.key=hunter2",
        "spark.executorEnv.DB hunter2",
        "spark.myapp.pw=hunter2",
        "spark.driver.extraJavaOptions=-Dx=hunter2",
        "spark.jars=https://me:hunter2@127.0.0.1/a.jar",
        "spark.sql.catalog.db.url=jdbc:x;p=hunter2",
        "# old: hunter2",
        "hunter2",
    ]
    saved = settings_to_save("\n".join(kept + secret))
    assert "hunter2" not in saved
    assert saved.splitlines()[:4] == [*kept, "spark.hadoop.fs.s3a.secret.key="]
    with pytest.raises(InputError, match=r"Enter a value for spark\.hadoop\.fs\.s3a\.secret\.key"):
        parse_settings(saved)
    with pytest.raises(InputError, match=r"^Line 2 of(?!.*hunter2)"):
        parse_settings("spark.a.b 1\nhunter2")
    assert "hunter2" not in repr(Connection(settings={"spark.key": "hunter2"}))
    assert without_password("s3a://id:hunter2/x@bucket/a.csv") == "s3a://bucket/a.csv"
    assert without_password("abfss://box@account/a.csv") == "abfss://box@account/a.csv"


def test_what_is_missing_is_named(monkeypatch, tmp_path):
    with pytest.raises(InputError, match=r"'cluster:7077' is not a Spark master"):
        Connection("cluster:7077")
    with pytest.raises(InputError, match="'NO_SUCH_VARIABLE', which is not set"):
        open_source("a.csv", Connection(settings={"spark.a": "${NO_SUCH_VARIABLE}"}))
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(InputError, match=r"Spark needs Java.*Install Java 17"):
        open_source("a.csv")
    monkeypatch.setattr(driver, "find_spec", lambda _name: None)
    with pytest.raises(InputError, match=r'pip install "Orange3-Forests\[spark\]"'):
        open_source("a.csv")


def test_a_closed_port_is_refused_before_java_starts():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"Cannot reach the Spark master.*that the master is running"):
            open_source("a.csv", Connection(f"spark://127.0.0.1:{closed.getsockname()[1]}"))


def test_nothing_imports_pyspark_until_it_is_used():
    modules = ["cli.spark", "widgets.owsparkdata", "widgets.owsparktrain", "widgets.owsparkpredict"]
    imports = "; ".join(f"import orangecontrib.forests.{module}" for module in modules)
    subprocess.run([sys.executable, "-c", f"{imports}; import sys; assert 'pyspark' not in sys.modules"], check=True)
