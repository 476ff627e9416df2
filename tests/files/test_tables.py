import csv

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lampinn import InputError
from lampinn.files import tables
from lampinn.files.numerals import parse_number, plain_numbers
from lampinn.files.table_writing import write_columns, write_table
from lampinn.files.tables import Table, read_columns

CLEAN = "name,E,nu\nµ-steel,2100.5,0.3\nzinc,70000,-0.125\n"
VARIANTS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "spaces": CLEAN.replace(",", "   ").encode(),
    "letter case": CLEAN.replace("E,nu", " e , NU ").encode(),
    "title": ("Designs for E and nu, second try\n\n" + CLEAN).encode(),
    "separator line": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "empty rows": CLEAN.replace("\n", ",,\n,,,,\n\n").encode(),
    "comments": CLEAN.replace("zinc", "# softer\n#a, b, c\n# a, b, c, d\nzinc").encode(),
    "header in a comment too": ("# name,E,nu\n" + CLEAN).encode(),
    "quoted commas": 'name,E,nu\nµ-steel,"2100,5","0,3"\nzinc,70000,"−0,125"\n'.encode(),
    "grouped": 'name,E,nu\nµ-steel,"2,100.5",0.3\nzinc,"70,000",-0.125\n'.encode(),
    "points between commas": 'name,E,nu\nµ-steel,"2100,5","0,3"\nzinc,70.000,"-0,125"\n'.encode(),
    "grouped by points": "name;E;nu\nµ-steel;2.100,5;0,3\nzinc;70.000;-0,125\n".encode(),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_every_way_of_saving_gives_the_same_table(saved, content):
    table = Table(saved(content), ["E", "nu"])
    assert table.columns == ["name", "E", "nu"]
    assert [row.cells[0] for row in table] == ["µ-steel", "zinc"]
    values = next(table.chunks()).values
    assert [values["E"].tolist(), values["nu"].tolist()] == [[2100.5, 70000], [0.3, -0.125]]


def test_a_single_column_keeps_its_decimal_commas(saved):
    assert read_columns(saved("nu\n0,02\n1,5\n"), ["nu"]).values["nu"].tolist() == [0.02, 1.5]


def test_a_single_column_has_no_separator_to_go_by(saved):
    found = read_columns(saved("# k\nk\n1.250\n# tip\n2.500\n"), ["k"])
    assert found.values["k"].tolist() == [1.25, 2.5]
    for content, message in [("k\n1,250\n", "may mean 1250"), ("k\n1\n#DIV/0!\n", "line 3")]:
        with pytest.raises(InputError, match=message):
            read_columns(saved(content), ["k"])


def test_a_name_may_start_like_a_comment(saved):
    assert [row.cells for row in Table(saved("name,k\n#1,2\n"), ["k"])] == [["#1", "2"]]


def test_letter_case_tells_time_from_temperature(saved):
    found = read_columns(saved("X,T,t\n1,300,2\n1,,3\n1,#N/A,4\n"), ["x", "t"], ["T", "q"])
    np.testing.assert_array_equal(found.values["T"], [300, np.nan, np.nan])
    assert (found.values["t"].tolist(), found.lines.tolist()) == ([2, 3, 4], [2, 3, 4])


def test_what_numpy_saves_is_read_exactly(tmp_path):
    values = np.random.default_rng(0).normal(size=(50, 2)) * 10.0 ** np.arange(-25, 25)[:, None]
    np.savetxt(tmp_path / "a.txt", values, header="x y")
    np.testing.assert_array_equal(read_columns(tmp_path / "a.txt", "xy").values["y"], values[:, 1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("E,mu\n1,2\n", "no column is named nu; the header has 'E', 'mu'"),
        ("E,nu,nu\n1,2,3\n", "two columns are named nu"),
        ("E,nu\n1,0,3\n", "line 2: 3 cells .* decimal comma"),
        ("E,nu\n1,2\n\n3,\n", "line 4: column nu needs a number"),
        ("E,nu\n1,2 mm\n", "'2 mm' in column nu is not a number"),
        ("E,nu\nGPa,-\n1,2\n", "line 2: .* a row of units"),
        ("e [GPa],nu\n1,2\n", r"'e \[GPa\]' has a unit.* name it E"),
        ("E,nu\n1,1e999\n", "too large"),
        ("E;nu\n1.234;2\n", "may mean 1234 or a fraction"),
        ('E,nu\n"1,234",2\n', "may mean 1234 or a fraction"),
        ('E,nu,note\n1,2,"open\n3,4,\n', "line 2: a quote"),
        ("name,E,nu\na,1,2\nTotal,1,2\n", "row of totals"),
        (b"PK\x03\x04" + bytes(range(256)) * 4, "save the sheet as CSV"),
    ],
)
def test_a_refusal_names_its_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_columns(saved(content), ["E", "nu"])


def test_a_measured_column_with_a_unit_is_not_passed_over(saved):
    with pytest.raises(InputError, match="has a unit"):
        read_columns(saved("x,u,T (K)\n1,2,3\n"), ["x"], ["u", "T"])


@given(st.lists(st.text("0015.,-e _", max_size=7), max_size=2), st.sampled_from([".", ",", None]))
@settings(max_examples=500, deadline=None, derandomize=True)
@example(["1,500", "2,5"], ".")
@example(["1.500 "], None)
def test_the_quick_way_reads_what_the_careful_way_does(texts, mark):
    if (quick := plain_numbers(texts, lambda _: mark)) is not None:
        assert quick.tolist() == [parse_number(text, lambda _: mark) for text in texts]


def test_written_text_is_no_formula(tmp_path):
    with write_table(tmp_path / "out.csv", ["=name", "value"]) as write:
        write({"=name": "@SUM(A1)", "value": np.float64(-0.1)})
        write(["-1+2", "-0,5"])
    with (tmp_path / "out.csv").open() as file:
        rows = list(csv.reader(file))
    assert rows == [["'=name", "value"], ["'@SUM(A1)", "-0.1"], ["'-1+2", "-0,5"]]


def test_written_columns_keep_every_bit(tmp_path):
    values = np.random.default_rng(0).integers(2**64, size=999, dtype=np.uint64).view(float)
    values[:4] = np.nan, np.inf, -np.inf, 1e-5
    write_columns(tmp_path / "out.csv", ["note", "u"], [[["=a,b"] * 999, values]] * 2)
    with (tmp_path / "out.csv").open() as file:
        notes, numbers = zip(*csv.reader(file), strict=True)
    assert set(notes) == {"note", "'=a,b"}
    np.testing.assert_array_equal(np.array(numbers[1:], float), [*values, *values])


def test_a_long_table_is_not_judged_by_its_start(saved):
    rows = 'E,note,x\n1," ",2\n' + "1,plain,2\n" * 20_000 + "3,Größe ν,4\n"
    *_, last = Table(saved(rows), ["E", "x"])
    assert last.cells == ["3", "Größe ν", "4"]
    *_, last = Table(saved(rows.replace("ν", "µ").encode("cp1252")), ["E", "x"])
    assert last.cells == ["3", "Größe µ", "4"]
    assert Table(saved("ν,é\n1,2\n"), ["ν"]).columns == ["ν", "é"]


@pytest.mark.parametrize("size", [1, 8, 15, 100])
def test_plain_and_untidy_stretches_keep_their_lines(saved, monkeypatch, size):
    monkeypatch.setattr(tables, "CHUNK_CHARACTERS", size)
    content = 'name,k\na, 1\n b,2\n\n# note\n"c\nd",3\ne,4\nname,k\nf,5e0\n\n\n\n'
    found = read_columns(saved(content), ["k"])
    assert found.values["k"].tolist() == [1, 2, 3, 4, 5]
    assert found.lines.tolist() == [2, 3, 6, 8, 10]
    names = [name for chunk in Table(saved(content), ["k"]).chunks() for name in chunk.columns[0]]
    assert names == ["a", "b", "c\nd", "e", "f"]
    with pytest.raises(InputError, match=r"line 14: .* totals"):
        read_columns(saved(content + "Total,15\n"), ["k"])
