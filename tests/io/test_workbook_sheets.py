import openpyxl
import pytest

import sojourn as sj


def test_a_matrix_on_each_of_two_sheets_is_refused_until_one_is_hidden(tmp_path):
    book = openpyxl.Workbook()
    for title, chance in (("wait", 0.5), ("treat", 0.75)):
        sheet = book.create_sheet(title)
        for row in ([None, "well", "ill"], ["well", chance, 1 - chance], ["ill", 0, 1]):
            sheet.append(row)
    book.save(tmp_path / "m.xlsx")
    with pytest.raises(sj.ModelError, match="sheets 'wait', 'treat'"):
        sj.load(tmp_path / "m.xlsx")
    book["wait"].sheet_state = "hidden"
    book.save(tmp_path / "m.xlsx")
    assert sj.load(tmp_path / "m.xlsx").P[0, 0] == 0.75


@pytest.fixture
def analysis(tmp_path):
    book = openpyxl.Workbook()
    sheets = {
        "Usual care": [[None, "well", "ill"], ["well", 0.5, 0.5], ["ill", 0, 1]],
        "New drug": [[None, "well", "ill"], ["well", 0.75, 0.25], ["ill", 0, 1]],
        "Costs": [
            ["Costs a year"],
            [],
            ["state", "cost", "note"],
            ["well", "£1,200.50"],
            ["ill", None, "tbc"],
            [],
            ["Source: us"],
        ],
    }
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "m.xlsx")
    return tmp_path / "m.xlsx"


def test_a_sheet_is_picked_by_name_in_any_case(analysis):
    assert [sj.load(analysis, sheet=title).P[0, 0] for title in ("Usual care", "new drug")] == [0.5, 0.75]
    with pytest.raises(sj.ModelError, match=r"no sheet 'Old drug'. Choose from .*'New drug'"):
        sj.load(analysis, sheet="Old drug")


@pytest.mark.parametrize("suffix", [".csv", ".yaml"])
def test_only_a_workbook_has_sheets(tmp_path, suffix):
    sj.save(sj.examples.study(), tmp_path / f"m{suffix}")
    with pytest.raises(sj.ModelError, match="is no workbook"):
        sj.load(tmp_path / f"m{suffix}", sheet="Costs")


def test_any_sheet_can_be_read_as_a_frame(analysis):
    assert sj.load_table(analysis, "Costs").rows() == [("well", 1200.5, None), ("ill", None, "tbc")]
