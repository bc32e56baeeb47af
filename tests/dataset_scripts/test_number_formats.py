import datetime

import pytest
from openpyxl import Workbook

from .tables import PHOTO, items_of

SHOWN = [
    (9, "0.00", "9.00"),
    (9.456, "0.0", "9.5"),
    (1234.5, "#,##0.00", "1,234.50"),
    (7, "000", "007"),
    (0.125, "0.0%", "12.5%"),
    (12, '0 "kg"', "12 kg"),
    (4.5, "[$€-407]\\ #,##0.00", "€ 4.50"),
    (-3, "0.00_);(0.00)", "(3.00)"),
    (1.5, "# ?/?", "1 1/2"),
    (5551234, "000-0000", "555-1234"),
    (12000, "0.00E+00", "1.20E+04"),
    (0.1 + 0.2, "General", "0.3"),
    (datetime.date(2021, 3, 4), "dd/mm/yyyy", "04/03/2021"),
    (datetime.time(9, 5), "h:mm AM/PM", "9:05 AM"),
    (datetime.timedelta(hours=26, minutes=5), "[h]:mm", "26:05"),
]


@pytest.mark.parametrize(("value", "number_format", "text"), SHOWN, ids=[text for *_, text in SHOWN])
def test_an_answer_is_what_its_cell_shows(tmp_path, value, number_format, text):
    (tmp_path / "a.jpg").write_bytes(PHOTO)
    book = Workbook()
    for row in (["image", "question", "answer"], ["a.jpg", "What does it say?", value]):
        book.active.append(row)
    book.active["C2"].number_format = number_format
    book.save(tmp_path / "t.xlsx")
    assert items_of(tmp_path / "t.xlsx")[-1].solution.answers == (text,)
