import pytest
import xlsxwriter

import rltab


@pytest.fixture
def sheet(tmp_path):
    """Write rows below a title, in which a cell that starts with # is a formula's error."""

    def write(*rows):
        with xlsxwriter.Workbook(path := tmp_path / "log.xlsx") as book:
            page = book.add_worksheet()
            page.write(1, 1, "Visits")
            for row, cells in enumerate([("s", "a", "r", "done", "note"), *rows], 2):
                for column, cell in enumerate(cells, 1):
                    if str(cell).startswith("#"):
                        page.write_formula(row, column, "=A1", None, cell)
                    else:
                        page.write(row, column, cell)
        return path

    return write


@pytest.mark.parametrize("error", ["#REF!", "#N/A", "#DIV/0!", "#NAME?", "#NUM!", "#VALUE!"])
@pytest.mark.parametrize("column", ["s", "a", "r", "done"])
def test_an_error_cell_is_no_gap(sheet, error, column):
    row = {"s": 1, "a": 1, "r": 1, "done": None} | {column: error}
    with pytest.raises(rltab.InputError) as refusal:
        rltab.read_log(sheet(row.values(), (1, 1, 1, True)))
    assert f"column {column!r}, row 4: {error!r} is a spreadsheet's error" in str(refusal.value)


def test_an_error_in_an_unused_column_does_no_harm(sheet):
    assert len(rltab.read_log(sheet((1, 1, 1, True, "#NAME?"), (1, 1, 1, True, 5)))) == 2


def test_a_text_cell_leaves_its_columns_numbers_whole(sheet):
    rewards = [1e-12, 0.1234567890123, -2.5e-10, 1e20]
    rows = [(7, "x", reward, True) for reward in rewards]
    log = rltab.read_log(sheet(*rows, ("007", "x", "1.5", True)))
    assert log.reward.tolist() == [*rewards, 1.5]
    assert list(log.state_labels) == ["007", "7"]
