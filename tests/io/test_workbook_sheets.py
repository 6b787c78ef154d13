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
