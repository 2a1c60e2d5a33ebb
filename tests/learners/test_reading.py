import gzip
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from Orange.data import StringVariable, Table

from orangecontrib.forests.engine import InputError
from orangecontrib.forests.learners.reading import read_table
from orangecontrib.forests.learners.tables import with_metas
from orangecontrib.forests.learners.writing import as_frame, write_table
from tests.support import table_of

CLEAN = """day,site,depth,zinc
2021-03-14,Sérignac,12.5,1200
2021-04-02,Müritz,,980
2021-11-23,Sérignac,-3.25,1500
2022-01-05,Müritz,0.75,640
2022-06-30,Müritz,7,2250
"""
EXPECTED = pd.DataFrame(
    {
        "day": pd.to_datetime(["2021-03-14", "2021-04-02", "2021-11-23", "2022-01-05", "2022-06-30"]),
        "site": ["Sérignac", "Müritz", "Sérignac", "Müritz", "Müritz"],
        "depth": [12.5, np.nan, -3.25, 0.75, 7],
        "zinc": [1200, 980, 1500, 640, 2250],
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def with_dates(form):
    text = CLEAN
    for day in EXPECTED["day"]:
        text = text.replace(f"{day:%Y-%m-%d}", day.strftime(form))
    return text


VARIANTS = {
    "clean": CLEAN.encode(),
    "semicolons and decimal commas": GERMAN.encode(),
    "thousands": GERMAN.replace("1200", "1.200").replace("1500", "1.500").replace("2250", "2.250").encode(),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN).encode(),
    "title": f"Soil survey, 2021\n\n{GERMAN}".encode(),
    "empty rows and columns": CLEAN.replace("\n", ",\n,,,,\n\n").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "n/a": CLEAN.replace(",,", ",n/a,").encode(),
    "dash": CLEAN.replace(",,", ",-,").encode(),
    "units": CLEAN.replace("zinc\n", "zinc\n,,-,-\n").encode(),
    "header again": CLEAN.replace("1500\n", "1500\nday,site,depth,zinc\n").encode(),
    "Orange's annotations": CLEAN.replace("zinc\n", "zinc\ntime,A B,continuous,continuous\n,,,class\n").encode(),
    "capitals": CLEAN.replace("Müritz,7", "MÜRITZ,7").encode(),
    "full stop": CLEAN.replace("Müritz,7", "Müritz.,7").encode(),
    "wide letters": CLEAN.replace("Müritz,7", "Ｍüritz,7").encode(),
    **{form: with_dates(form).encode() for form in ("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%Y/%m/%d")},
}


def assert_as_expected(table):
    pd.testing.assert_frame_equal(as_frame(table), EXPECTED, check_dtype=False)


@pytest.mark.parametrize("name", VARIANTS)
def test_files_as_people_save_them(tmp_path, name):
    (tmp_path / "plots.CSV").write_bytes(VARIANTS[name])
    assert_as_expected(read_table(tmp_path / "plots.CSV"))


@pytest.mark.parametrize("name", ["plots.tab", "plots.TAB"])
def test_a_tab_file_is_read_by_orange_only_if_it_has_its_types(tmp_path, name):
    (tmp_path / name).write_text("Plots\n" + GERMAN.replace(";;", ";n/a;").replace(";", "\t"), "utf-8")
    assert_as_expected(read_table(tmp_path / name))
    write_table(Table("zoo"), tmp_path / name)
    assert read_table(tmp_path / name).domain == Table("zoo").domain


def test_a_csv_from_oranges_save_data(tmp_path):
    for table in (Table("titanic"), Table("zoo")):
        table.save(str(tmp_path / "saved.csv"))
        pd.testing.assert_frame_equal(as_frame(read_table(tmp_path / "saved.csv")), as_frame(table), check_like=True)


def test_dates_as_numbers(tmp_path):
    path = tmp_path / "plots.csv"
    path.write_text("date,SampleDate,updated,birth date\n45292,20240101,45292,3\n45351.5,20240229,45351,4\n")
    frame = as_frame(read_table(path))
    assert frame["date"].astype(str).tolist() == ["2024-01-01 00:00:00", "2024-02-29 12:00:00"]
    assert frame["SampleDate"].astype(str).tolist() == ["2024-01-01", "2024-02-29"]
    assert frame[["updated", "birth date"]].to_numpy().tolist() == [[45292, 3], [45351, 4]]
    assert read_table(path, as_number=["date"]).get_column("date").tolist() == [45292, 45351.5]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("yes No no NO Yes yes no", ("no", "yes")),
        ("AA Aa aa", ("AA", "Aa", "aa")),
        ("AABB AaBb aabb", ("AABB", "AaBb", "aabb")),
        ("Na K NA n/a", ("K", "Na")),
        ("1 1.0 1 2 10", ("1", "2", "10")),
        ("+ - -", ("+", "-")),
    ],
)
def test_which_spellings_are_one_label(tmp_path, cells, labels):
    (tmp_path / "one column.csv").write_text("\n".join(["kind", *cells.split()]))
    assert read_table(tmp_path / "one column.csv", as_text=["kind"]).domain["kind"].values == labels


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e999"])
def test_infinity_is_refused_or_carried_along(tmp_path, cell):
    (tmp_path / "plots.csv").write_text(f"depth,ratio\n1,0.5\n2,{cell}\n3,2\n")
    with pytest.raises(InputError, match=f"'ratio' has '{cell}' on line 3, which is infinite"):
        read_table(tmp_path / "plots.csv")
    assert as_frame(read_table(tmp_path / "plots.csv", needed=["depth"]))["ratio"].tolist() == ["0.5", cell, "2"]


def test_columns_that_are_carried_along_stay_as_typed(tmp_path):
    (tmp_path / "plots.csv").write_text("name,date,depth\nabc,45292,1\nABC,45293,2\n")
    found = as_frame(read_table(tmp_path / "plots.csv", needed=["depth"]))
    assert found.to_numpy().tolist() == [["abc", 45292, 1], ["ABC", 45293, 2]]


@pytest.mark.parametrize("name", ["plots.xlsx", "plots.xls", "plots.csv.gz"])
def test_a_damaged_file_is_refused_by_name(tmp_path, name):
    EXPECTED.to_excel(tmp_path / "whole.xlsx")
    whole = {"xlsx": (tmp_path / "whole.xlsx").read_bytes(), "xls": bytes.fromhex("d0cf11e0a1b11ae1") * 200}
    whole["gz"] = gzip.compress(CLEAN.encode())
    for content in (whole[name.rpartition(".")[2]][:-40], CLEAN.encode(), b""):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=f"Cannot read .*{name}"):
            read_table(tmp_path / name)


def test_excel_with_a_title_and_gzip(tmp_path):
    with pd.ExcelWriter(tmp_path / "plots.xlsx") as book:
        pd.DataFrame([["Soil survey"]]).to_excel(book, header=False, index=False)
        EXPECTED.to_excel(book, startrow=2, index=False)
    (tmp_path / "plots.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    for name in ("plots.xlsx", "plots.csv.gz"):
        assert_as_expected(read_table(tmp_path / name))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("980", "about 980"), "'zinc' has 'about 980' on line 3, among numbers"),
        ("a;b\n1,200;x\n3,400;y\n", "'a' has '1,200' on line 2, where the mark may be"),
        ("day,b\n01/02/2024,1\n03/04/2024,2\n", "'day' has '01/02/2024' on line 2, where day and month"),
        (CLEAN * 20 + "1,2,3,4,5\n", "line 121"),
        (CLEAN + "Total,,17,6570\n", "'day' has 'Total' on line 7, which sums up"),
        ("site,a\n" + "x,2\n" * 9 + "Summe,18\n", "line 11 sums up"),
        (CLEAN + "\nSource: our survey,,,\n", "line 8 has only 'Source: our survey'"),
        (CLEAN + "* estimated\n", "line 7 has only"),
        ("a,b\n" + "".join(f"({n}.5),{n}\n{n}.5,{n}\n" for n in range(9)), r"'a' has '\(0.5\)' on line 2"),
        ("a,b\n" + "".join(f"{n}%,{n}\n" for n in range(12)), "'a' has '0%' on line 2, where a plain number"),
        ("a,b\n", "no rows"),
        ("", "empty"),
        ("\0\1\2", "not a text table"),
    ],
    ids=range(13),
)
def test_what_is_ambiguous_is_named_with_its_place(tmp_path, text, message):
    (tmp_path / "plots.csv").write_text(text, "utf-8")
    with pytest.raises(InputError, match=f"plots.csv.*{message}"):
        read_table(tmp_path / "plots.csv")


def test_options_settle_it(tmp_path):
    (tmp_path / "plots.csv").write_text("a;code;id\n1,200;10;007\n3,400;9;008\n")
    table = read_table(tmp_path / "plots.csv", as_text=["code"], needed=["a"], decimal=",")
    assert table.get_column("a").tolist() == [1.2, 3.4]
    assert (table.domain["code"].values, table.domain["id"].values) == (("9", "10"), ("007", "008"))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=20))
def test_numbers_survive_writing_and_reading(tmp_path_factory, numbers):
    path = tmp_path_factory.mktemp("numbers") / "numbers.csv"
    write_table(table_of(a=numbers, b=range(len(numbers))), path)
    assert read_table(path).get_column("a").tolist() == numbers


def test_text_is_never_written_as_a_formula(tmp_path):
    labels = ["=1+1", "@x", "{=1+1}", "-3"]
    table = table_of(**{"=name": labels, "n": [1, 2, 3, -4]})
    for name in ("out.csv", "out.xlsx"):
        write_table(table, tmp_path / name)
        assert as_frame(read_table(tmp_path / name))["=name"].tolist() == labels
    assert (tmp_path / "out.csv").read_text().split() == ["'=name,n", "'=1+1,1", "'@x,2", "{=1+1},3", "-3,-4"]
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]} == {"s"}


def test_excel_never_cuts_a_text_short(tmp_path):
    table = with_metas(table_of(n=[1, 2]), [(StringVariable("geometry"), np.array(["short", "long" * 9000]))])
    with pytest.raises(InputError, match="'geometry' has more in row 2"):
        write_table(table, tmp_path / "out.xlsx")
