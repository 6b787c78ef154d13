import datetime
import json
import re
import zipfile
from fractions import Fraction

import numpy as np
import openpyxl
import polars as pl
import pytest
from model_files import contents

import sojourn as sj
from sojourn.io import workbooks
from sojourn.io.cells import to_numbers, to_times
from sojourn.io.tables import open_table

TABLE = """\
state,action,next_state,probability,reward
NA,run,NA,0.875,1200.5
NA,run,usé,0.125,1200.5
usé,run,007,1,0
usé,fix,NA,1,-5.25
007,fix,NA,1,-1500
"""
MATRIX = "from,dry,wet,reward\ndry,0.75,0.25,2\nwet,1,0,-1.5\n"


def reversed_columns(text):
    return "".join(",".join(line.split(",")[::-1]) + "\n" for line in text.splitlines())


def european(text):
    return text.replace(",", ";").replace(".", ",").replace("1200", "1.200").replace("1500", "1.500")


VARIANTS = {
    "semicolons and decimal commas": european,
    "tabs and decimal commas": lambda text: european(text).replace(";", "\t"),
    "a separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "a title": lambda text: "Fleet, 2024\n# Exported today\n\n" + text,
    "group names": lambda text: "Where,,Numbers,\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n,,,\n  \n# a remark\n"),
    "empty columns": lambda text: re.sub(r"(?m)^(.+)$", r",\1,,", text),
    "remarks": lambda text: text.replace("\n", ",checked\n").replace("checked", "Remarks", 1),
    "quotes": lambda text: re.sub(r"([^,\n]+)", r'"\1"', text),
    "spaces and quotes": lambda text: re.sub(r",([^,\n]+)", r', "\1 "', text),
    "spaces": lambda text: text.replace(",", " , "),
    "other headers": lambda text: re.sub(r"^.*", lambda line: line[0].upper().replace("_", " ") + " (EUR)", text),
    "reversed columns": reversed_columns,
    "percentages": lambda text: re.sub(r",0\.(\d\d)(\d?)", r",\1.\g<2>0%", text),
    "blanks for zero": lambda text: re.sub(r",0(?=[,\n])", ",", text),
    "dashes for zero": lambda text: re.sub(r",0(?=[,\n])", ",-", text),
    "accountants' negatives": lambda text: re.sub(r"-([\d.]+)", r"($\1)", text),
    "one accent stored apart": lambda text: text.replace("é", "e\u0301", 1),
}


@pytest.fixture
def saved(tmp_path):
    def saved(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return tmp_path / "t.csv"

    return saved


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for at, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{at}") if at else book.active
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def table_model(copies=1):
    rows = [line.split(",") for line in TABLE.splitlines()[1:]] * copies
    return sj.MDP.from_transitions([(*row[:3], float(row[3]), float(row[4])) for row in rows], normalize=True)


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_result(saved, variant):
    change = VARIANTS[variant]
    assert contents(sj.load(saved(change(TABLE)))) == contents(table_model())
    matrix = sj.MRP([[0.75, 0.25], [1, 0]], [2, -1.5], states=["dry", "wet"])
    assert contents(sj.load(saved(change(MATRIX)))) == contents(matrix)


@pytest.mark.parametrize("variant", VARIANTS)
def test_long_files_read_as_short_ones_do(saved, variant):
    header, body = TABLE.split("\n", 1)
    model = sj.load(saved(VARIANTS[variant](f"{header}\n{body * 1100}")), normalize=True)
    short = table_model()
    assert (model.states, model.actions, model.r.tolist()) == (short.states, short.actions, short.r.tolist())
    assert np.allclose(model.P.toarray(), short.P.toarray()) and model.rows.n_entries == 5500


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("padding", [0, 120_000])
def test_encodings(saved, monkeypatch, encoding, padding):
    monkeypatch.setenv("SOJOURN_CODE_PAGE", "cp1252")
    text = TABLE.replace("\nNA", "\n" + ",,,,\n" * (padding // 5) + "NA", 1)
    assert contents(sj.load(saved(text, encoding))) == contents(table_model())


@pytest.mark.parametrize(
    ("page", "labels"),
    [
        ("cp1252", "Malmö Århus Tromsø"), ("cp1252", "£1 £2 £5"), ("cp1252", "25°C 30°C cold"),
        ("cp1252", "crème déjà piñata"), ("cp1250", "Łódź Kraków Gdańsk"), ("cp1250", "čekání práce konec"),
        ("cp1251", "здоров болен умер"), ("cp1253", "ήλιος βροχή χιόνι"), ("cp1257", "Rīga Liepāja Cēsis"),
        ("cp932", "晴れ 雨 曇り"), ("cp936", "北京 上海 广州"), ("cp950", "台北 高雄"), ("cp949", "건강 질병"),
        ("cp1251", "я x"), ("cp932", "雨 x"), ("cp874", "แดด ฝน"),
    ],
)  # fmt: skip
def test_a_code_page_is_named_and_never_guessed(saved, monkeypatch, page, labels):
    rows = "".join(f"{state},{other},1\r\n" for state in labels.split() for other in labels.split())
    text = "state,next_state,probability\r\n" + rows
    monkeypatch.setenv("SOJOURN_CODE_PAGE", "utf-8")
    with pytest.raises(sj.ModelError, match=r"t.csv, line \d: the text is not in UTF-8.*SOJOURN_CODE_PAGE=cp1252"):
        sj.load(saved(text, page))
    monkeypatch.setenv("SOJOURN_CODE_PAGE", page)
    for encoding in (page, "utf-8", "utf-16"):
        assert sj.load(saved(text, encoding), normalize=True).states == labels.split()


def test_every_page_that_windows_may_have_is_known(saved, monkeypatch):
    for number in (874, 932, 936, 949, 950, *range(1250, 1259), 65001):
        monkeypatch.setenv("SOJOURN_CODE_PAGE", f"cp{number}")
        assert "usé" in sj.load(saved(TABLE)).states


def test_an_unknown_code_page_is_refused(saved, monkeypatch):
    monkeypatch.setenv("SOJOURN_CODE_PAGE", "klingon")
    with pytest.raises(sj.ModelError, match="code page 'klingon' is unknown"):
        sj.load(saved(TABLE))


@pytest.mark.parametrize(
    ("late", "label"), [("007", "007"), ("+7", "+7"), ("-0", "-0"), ("7.50", "7.50"), ("-7", -7), (" 20000 ", 20000)]
)
def test_a_late_label_in_a_long_file_stays_as_typed(saved, late, label):
    body = "".join(f"{state},{state},1\n" for state in range(12_000))
    model = sj.load(saved(f"state,next_state,probability\n{body}{late},0,1\n"))
    assert model.n_states == 12_001 and label in model.states


def test_a_long_table_of_many_named_states(tmp_path):
    n, rng = 9000, np.random.default_rng(0)
    state = np.repeat(np.arange(n), 12)
    successor = np.clip(state + rng.integers(-5, 6, len(state)), 0, n)
    successor[-1] = n
    names = pl.Series([f"s{at}" for at in range(n + 1)])
    pl.DataFrame({"from": names[state], "to": names[successor], "count": 1}).write_csv(tmp_path / "t.csv")
    model = sj.load(tmp_path / "t.csv", terminal=f"s{n}", normalize=True)
    assert model.states == names.to_list() and np.array_equal(model.draft.rows.indices[:-1], successor)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("1,1,half\n", "probability is 'half'"),
        ("1,1,1e999\n", "probability is '1e999'"),
        ("1,1,0,5\n", "the row has 4 cells"),
        ("1,1", "the file ends"),
        ('1,"1,1\n', "a quote"),
    ],
)
def test_a_late_mistake_in_a_long_file_has_its_line(saved, last, message):
    with pytest.raises(sj.ModelError, match=f"t.csv, line 20004: {message}"):
        sj.load(saved("Title\n\nstate,next_state,probability\n" + "1,1,1\n" * 20_000 + last))


@pytest.mark.parametrize(
    ("text", "states", "P"),
    [
        (",b,a\na,0.25,0.75\nb,1,\n", ["a", "b"], [[0.75, 0.25], [0, 1]]),
        ('"a","b"\n"a",0.75,0.25\n"b",0,1\n', ["a", "b"], [[0.75, 0.25], [0, 1]]),
        ("a,b\n0.75,0.25\n0,1\n", ["a", "b"], [[0.75, 0.25], [0, 1]]),
        (",a,b,Total\na,3/4,1/4,1\nb,0,1,1\nTotal,0.75,1.25,2\n", ["a", "b"], [[0.75, 0.25], [0, 1]]),
        (",0,1\n0,0,1\n1,1,0\n", [0, 1], [[0, 1], [1, 0]]),
        ("0,1\n0,1\n1,0\n", [0, 1], [[0, 1], [1, 0]]),
        (",s,to,p\ns,,1,\nto,,,1\np,1,,\n", ["s", "to", "p"], [[0, 1, 0], [0, 0, 1], [1, 0, 0]]),
        ("from,to,Probability (%)\na,a,75\na,b,25\nb,b,100\n", ["a", "b"], [[0.75, 0.25], [0, 1]]),
        (",state,next,p\n0,5,5,0.75\n1,5,3,0.25\n2,3,3,1\n", [3, 5], [[1, 0], [0.25, 0.75]]),
    ],
)
def test_layouts_of_a_chain(saved, text, states, P):
    model = sj.load(saved(text))
    assert isinstance(model, sj.MarkovChain) and model.states == states and model.P.toarray().tolist() == P


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_wide_matrix_is_matched_by_name(saved, separator):
    rng = np.random.default_rng(0)
    P, order = rng.dirichlet(np.ones(120), 120), rng.permutation(120)
    names = [f"{state:03}" for state in range(120)]
    rows = [
        ["rating", *np.array(names)[order]],
        *([name, *map(str, row[order])] for name, row in zip(names, P, strict=True)),
    ]
    model = sj.load(saved("\n".join(map(separator.join, rows))))
    assert model.states == names and np.array_equal(model.P.toarray(), P)


def test_a_matrix_may_leave_out_terminal_rows_and_have_actions(saved):
    assert sj.load(saved(",S,I,R\nS,.5,.5,0\nI,0,.5,.5\n"), terminal="R").states == ["S", "I", "R"]
    model = sj.load(saved("state,action,a,b,reward\na,go,0,1,2\na,stay,1,0,0\nb,go,1,0,3\n"))
    assert model.actions_in("a") == ["go", "stay"] and model.r.tolist() == [2, 0, 3]


def test_choosing_the_reward_column(saved):
    path = saved("state,action,next,p,Cost ($),QALY\na,x,a,1,30,0.5\n")
    assert (sj.load(path).r[0], sj.load(path).sense) == (30, "min")
    assert (sj.load(path, reward="qaly").r[0], sj.load(path, reward="QALY").sense) == (0.5, "max")
    with pytest.raises(sj.ModelError, match=r"no column 'time'. Choose from .*'QALY'"):
        sj.load(path, reward="time")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("0.125", "about 0.1"), "line 3: probability is 'about 0.1'. Expected a number"),
        (TABLE.replace("usé,fix,NA,1", "usé,fix,NA,0.9"), "line 4: Probabilities from state 'usé' under action 'fix'"),
        (TABLE.replace("usé,fix", ",fix"), "line 5: state is empty"),
        (TABLE.replace("fix,NA,1,-5", ",NA,1,-5"), "line 5: action is empty"),
        (TABLE.replace("NA,run,NA", '"N\nA",run,NA').replace("-1500", "x"), "line 7: reward is 'x'"),
        (TABLE + "Total,,,4,895.75\n", "line 7: next_state is empty"),
        (TABLE.replace("reward", "income"), "no reward column, but 'income' holds numbers.*reward='income'"),
        (TABLE.replace("probability", "chance"), "has no probability column"),
        (TABLE.replace("reward", "p"), "both mean probability"),
        ("state,next,p,done\na,a,1,True\n", "'done' may mean"),
        ("state,next,p,gamma\na,a,0.5,0.9\na,a,0.5,0.8\n", "line 3: gamma is '0.8'. Expected 0.9"),
        ("state;next;p;reward\na;a;1;1.500\n", "line 2: reward is '1.500'. That may be 1.5 or 1500"),
        (MATRIX + "dry,1,0,0\n", "line 4: from is 'dry'. It has a row already"),
        (MATRIX.replace("reward", "wet"), "2 columns are headed 'wet'"),
        (",a,b\na,0.2,0.6\nb,0.8,0.4\n", "transposed"),
        ("0.5,0.5\n0.2,0.8\n", "a matrix without labels"),
        ("state,next,p\n", "a header but no rows"),
        ("\n\n", "is empty"),
    ],
)
def test_a_mistake_is_named(saved, text, message):
    with pytest.raises(sj.ModelError, match=f"t.csv.*{message}"):
        sj.load(saved(text))


@pytest.mark.parametrize("name", ["sp_ratings_1981_1991.csv", "sp_ratings_creditmetrics_percent.csv"])
def test_published_rating_matrices(shared, name):
    path = shared / "data" / "logs" / name
    with pytest.raises(sj.ModelError, match=r"line \d: Probabilities from state 'A+' sum to .* normalize=True"):
        sj.load(path)
    entries = json.loads((shared / "data" / "expected.json").read_text())["files"]
    expected = next(entry for entry in entries if entry["path"].endswith(name))["reference"]
    model = sj.load(path, normalize=True)
    defaults = np.linalg.matrix_power(model.P.toarray(), 5)[:, -1]
    assert model.states == expected["states"]
    assert defaults == pytest.approx(expected["rows_rescaled"]["default_within_5_years"], rel=1e-12)


def test_a_log_keeps_its_cells_and_lines(saved):
    table = open_table(saved("Visits\n\nid;when;state\n007;31.01.2024;NA\n\n 8 ;01.02.2024;\n"))
    assert table.frame.rows() == [("007", "31.01.2024", "NA"), ("8", "01.02.2024", None)]
    assert table.place(1).endswith("t.csv, line 6") and to_times(table.frame["when"])[1] == datetime.datetime(
        2024, 2, 1
    )
    weather = open_table(saved("weather\nsun\nrain; heavy\nsun\nsun\nsun\n")).frame["weather"]
    assert weather.to_list()[:2] == ["sun", "rain; heavy"]


def test_a_workbook_with_notes_and_an_offset(tmp_path):
    rows = [[None, "Weather"], [], [None, None, 1, 2, "reward"], [None, 1, 0.75, "25%", 2], [None, 2, 1, None, -1.5]]
    model = sj.load(workbook(tmp_path / "m.xlsx", [["Read me"]], rows))
    assert contents(model) == contents(sj.MRP([[0.75, 0.25], [1, 0]], [2, -1.5], states=[1, 2]))


@pytest.mark.parametrize(("cell", "message"), [("#DIV/0!", "'#DIV/0!'"), ("=1+1", "'=1\\+1'"), (1.234, "That may be")])
def test_a_workbook_cell_that_is_no_number_is_not_zero(tmp_path, cell, message):
    rows = [["state", "next", "p", "reward"], ["a", "a", "0,5", "2,5"], ["a", "a", "0,5", cell]]
    with pytest.raises(sj.ModelError, match=f"m.xlsx, row 3: reward is .*{message}"):
        sj.load(workbook(tmp_path / "m.xlsx", rows))


def edited(path, old, new):
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        for name, part in parts.items():
            book.writestr(name, part.replace(old, new))
    return path


def test_a_formula_gives_its_stored_result(tmp_path):
    path = workbook(tmp_path / "m.xlsx", [["state", "next", "p", "reward"], ["a", "a", 1, "=1+1"]])
    stored = re.search(rb"<f>1\+1</f><v ?/?>(</v>)?", zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml"))[0]
    assert sj.load(edited(path, stored, b"<f>1+1</f><v>2</v>")).r.tolist() == [2]


@pytest.mark.parametrize("formula", [b"<f>1+1</f>", b'<f t="shared" si="0"/><v></v>', b"\n <f>1+1</f>\n <v/>\n"])
def test_a_formula_never_computed_is_no_blank(tmp_path, formula):
    path = workbook(tmp_path / "m.xlsx", [["state", "next", "p", "reward"], ["a", "a", 1, 77]])
    with pytest.raises(sj.ModelError, match="row 2: reward is '="):
        sj.load(edited(path, b"<v>77</v>", formula))


def test_a_formula_that_gave_empty_text_is_a_blank(tmp_path):
    path = workbook(tmp_path / "m.xlsx", [["state", "next", "p", "reward"], ["a", "a", 1, 77]])
    assert sj.load(edited(path, b't="n"><v>77</v>', b't="str"><f>""</f><v></v>')).r.tolist() == [0]


@pytest.mark.parametrize(
    ("columns", "rows", "message"), [(10**5, 1, "the limit is"), (10**4, 10**4, "nearly all empty")]
)
def test_a_sprawling_csv_is_refused(saved, columns, rows, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.load(saved("state,next,p" + "," * columns + "\na,a,1" * rows + "\n"))


def test_absurd_workbooks_are_refused(tmp_path):
    rows = [["state", "next", "p"], ["a", "a", 1]]
    with pytest.raises(sj.ModelError, match="unpacks to"):
        sj.load(edited(workbook(tmp_path / "m.xlsx", rows), b"<sheetData>", b"<sheetData>" + b" " * 2**24))
    book = openpyxl.load_workbook(workbook(tmp_path / "m.xlsx", rows))
    book.active["XFD200000"] = "stray"
    book.save(tmp_path / "m.xlsx")
    with pytest.raises(sj.ModelError, match="spans more than"):
        sj.load(tmp_path / "m.xlsx")


def test_parquet_from_other_programs(tmp_path):
    frame = pl.DataFrame({"From": [2.0, 2.0, 1.0], "To": [1, 2, 1], "Action": ["x", "x", "y"], "p": [0.25, 0.75, 1]})
    frame.cast({"Action": pl.Categorical, "p": pl.Float32}).write_parquet(tmp_path / "m[1].parquet")
    model = sj.load(tmp_path / "m[1].parquet")
    assert model.states == [1, 2] and model.P.toarray().tolist() == [[1, 0], [0.25, 0.75]]


@pytest.mark.parametrize("column", ["state", "gamma", "set:goal"])
@pytest.mark.parametrize("value", [[1], datetime.timedelta(1)])
def test_parquet_lists_and_spans_are_refused_where_they_matter(tmp_path, column, value):
    pl.DataFrame({"state": [1], "next": [1], "p": [1], "tags": [["x"]]} | {column: [value]}).write_parquet(
        tmp_path / "m.parquet"
    )
    with pytest.raises(sj.ModelError, match=f"{column} holds values of type (List|Duration)"):
        sj.load(tmp_path / "m.parquet")


def test_numbers_as_people_spell_them():
    cells = pl.Series(["1,234.5", "1,500", "\u22122", "3-", "€ 4", "\uff15", "1 000", "-inf", "1/3", None, "1e-3%"])
    expected = [1234.5, 1500, -2, -3, 4, 5, 1000, -np.inf, Fraction(1, 3), 0, 1e-5]
    assert to_numbers(cells, blank=0, exact=True).tolist() == expected
    for text in ("nan", "1/0", "1.2.3", "--1", "1,23,4", "%", None):
        with pytest.raises(sj.ModelError, match=r"Row 1: x is .* Expected a number"):
            to_numbers(pl.Series("x", ["1", text]))


@pytest.mark.parametrize(
    "texts",
    [
        ["2024-02-01", "2024-01-31"], ["01/02/2024", "31/01/2024"], ["2/1/2024", "1/31/2024"],
        ["01.02.2024", "02.01.2024"],
        ["2024/02/01"], ["1 Feb 2024"], ["Thursday, February 1st, 2024"], ["01-Feb-24"], ["2024-02"], ["02/2024"],
        ["Feb.24"], ["2/1/24", "1/31/25", "12/30/99"], ["2024-02-01T05:30:00+05:30", "2024-02-01T00:00:00Z"],
        ["2024-01-31 19:00 -0500"], ["2024-02-01 12:00 AM", "2024-02-01"], ["2024年2月1日"],
    ],
)  # fmt: skip
def test_dates_as_people_spell_them(texts):
    moments = to_times(pl.Series([None, *texts]))
    assert moments.head(2).to_list() == [None, datetime.datetime(2024, 2, 1)] and moments.null_count() == 1


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/01/2024", "01/02/2024"], "That may be 2024-02-01 or 2024-01-02"),
        (["31/01/2024", "01/31/2024"], "Expected a number, or a date"),
        (["2024-01-31", "2024-02-30"], "Expected a number, or a date"),
        (["2024-01-31 10:00Z", "2024-01-31 11:00"], "Other rows give a time zone"),
        (["3", "soon"], "Expected a number"),
    ],
)
def test_doubtful_dates_are_refused(texts, message):
    with pytest.raises(sj.ModelError, match=f"Row 1: day is '{texts[1]}'. {message}"):
        to_times(pl.Series("day", texts))


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    rows = [["Fleet"], ["state", "action", "next", "p", "reward"], ["a", "x", "a", 0.5, 10], [None, None, "b", 0.5]]
    book = openpyxl.load_workbook(workbook(tmp_path / "m.xlsx", [*rows, ["b", "x", "a", 1, 2]]))
    for cells in ("A1:E1", "A3:A4", "B3:B4", "E3:E4", "A5:A6", "D5:D6"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "m.xlsx")
    model = sj.load(tmp_path / "m.xlsx")
    assert (model.P.toarray().tolist(), model.r.tolist()) == ([[0.5, 0.5], [1, 0]], [10, 2])


def test_a_matrix_is_found_behind_a_cover_sheet(tmp_path):
    cover, matrix = [["Author", "me"], ["Date", "today"]], [[None, "a", "b"], ["a", 0, 1], ["b", 1, 0]]
    assert sj.load(workbook(tmp_path / "m.xlsx", cover, matrix)).states == ["a", "b"]


def test_a_stray_cell_is_refused_before_its_sheet_is_filled(tmp_path, monkeypatch):
    book = openpyxl.load_workbook(workbook(path := tmp_path / "m.xlsx", [["state", "next", "p"], ["a", "a", 1]]))
    book.active["ZZ90000"].number_format = "0.00"
    notes = book.create_sheet("Notes")
    notes["A1"], notes["ZZ90000"] = "Notes", "stray"
    book.save(path)
    filled, rows = [], workbooks._rows
    monkeypatch.setattr(workbooks, "_rows", lambda sheet, *rest: filled.append(sheet.height) or rows(sheet, *rest))
    assert sj.load(path, sheet=book.active.title).states == ["a"]
    with pytest.raises(sj.ModelError, match="sheet 'Notes', spans more than"):
        sj.load(path)
    assert max(filled) == 2


def test_no_sheet_is_picked_from_several_tables(tmp_path):
    book = openpyxl.load_workbook(workbook(path := tmp_path / "m.xlsx", [["state", "cost"], ["a", 1]]))
    sales = book.create_sheet("Sales")
    for row in (["id", "time", "reward"], [1, 1, 2], [1, 2, 3]):
        sales.append(row)
    book.copy_worksheet(sales)
    book.save(path)
    for read in (sj.load_table, sj.recency):
        with pytest.raises(sj.ModelError, match="Pick one with sheet="):
            read(path)
    assert sj.recency(path, sheet="Sales").rows() == [(1, 2, "r1", None)]


def test_load_table_keeps_codes_and_months_as_text(tmp_path):
    (path := tmp_path / "t.csv").write_text("state,zip,month,share\na,01234,2024/02,1/4\nb,12345,2024/12,0\n")
    assert sj.load_table(path).rows() == [("a", "01234", "2024/02", 0.25), ("b", "12345", "2024/12", 0)]
