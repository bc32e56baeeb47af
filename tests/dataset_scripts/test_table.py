import csv
import datetime
import io
import json
from pathlib import Path

import openpyxl
import pytest
from datasets import load_dataset
from PIL import Image

from dataset_scripts.record import Notice, Record
from dataset_scripts.solution import Passage
from dataset_scripts.sources.table import TableSource, workbooks
from modeling_rivcot.limits import InputError
from modeling_rivcot.question import Entity, Question

from ..commands import records_of, rivcot
from ..stripes import noise

HEADER = ["image", "question", "A", "B", "C", "answer", "explanation", "split"]
ROWS = [
    ["photos/café.jpg", "How fast, “here”; or there?", "50", "70", "None", "70", "The sign\nshows 70.", "train"],
    ["photos/b.jpg", "=1+1 {question}", "NA", "1.50", "", "A, B", "", ""],
    ["photos/b.jpg", "What is it?", "", "", "", "a cone", 'It is "orange".', "test"],
]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    noise(200, 100).save("photos/café.jpg"), noise(200, 100, 1).save("photos/b.jpg")


def separated(rows=(HEADER, *ROWS), **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue()


def workbook(*sheets, formats=None, merged=None):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"s{number}")
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if "{" in str(cell.value)):
            cell.data_type = "s"
        for place, style in (formats or {}).items():
            sheet[place].number_format = style
    if merged:
        sheet.merge_cells(merged)
    book.save(file := io.BytesIO())
    return file.getvalue()


def read(data, name="t.csv", **options):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return [item for items in TableSource(Path(name), **options).splits().values() for item in items]


def one(table=None, **cells):
    row = {"image": "photos/b.jpg", "question": "Which?", "options": ["x", "y", "z"], "answer": "A", **cells}
    return read(json.dumps([row]), "t.json", **table or {})


def test_a_clean_table_becomes_a_dataset(capsys):
    Path("mine.csv").write_text(separated(), encoding="utf-8")
    assert rivcot("build", "table", "mine.csv", "--credit", "By <us>.", "--license", "CC-BY-4.0") == 0
    assert "train: 2 rows, 0 skipped, 0 repairs" in capsys.readouterr().out
    first, second, free = *records_of("mine"), *records_of("mine", "test")
    assert (first.id, first.question) == ("1", Question((ROWS[0][1],), ("50", "70", "None")))
    assert (first.solution.answers, first.solution.explanation) == (("B",), "The sign\nshows 70.")
    assert (second.question.options, second.solution.answers) == (("NA", "1.50"), ("A", "B"))
    assert (free.id, free.question.options, free.solution.answers) == ("3", (), ("a cone",))
    assert load_dataset("mine")["train"][0]["image"].size == (200, 100)
    card = Path("mine/README.md").read_text()
    assert "license: cc-by-4.0" in card and r"By \<us\>." in card


OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
LISTED = [
    {**{k.upper(): v for k, v in o.items() if len(k) > 1}, "Options": [o[x] for x in "ABC" if o[x]]} for o in OBJECTS
]
SAVED = {
    "semicolons.csv": separated(delimiter=";"),
    "sep-line.csv": "sep=;\r\n" + separated(delimiter=";"),
    "tabs.tsv": separated(delimiter="\t", lineterminator="\n"),
    "bom.csv": separated().encode("utf-8-sig"),
    "windows.csv": separated().encode("cp1252"),
    "utf16.txt": separated(delimiter="\t").encode("utf-16"),
    "title.csv": separated([["My questions, 2026"], [], HEADER, [""] * 8, *ROWS[:2], [], HEADER, ROWS[2], [" "]]),
    "headers.csv": separated([[f" {name.swapcase()} " for name in HEADER], *ROWS]),
    "backslashes.csv": separated().replace("photos/", "Photos\\"),
    "drive.csv": separated().replace("photos/", "C:\\Users\\me\\photos\\").replace(".jpg", ".JPG"),
    "pasted.csv": separated().replace("How fast", "How\xa0fast\u200b").replace("cone", "cone\0"),
    "decomposed.csv": separated().replace("é", "e\u0301"),
    "index.csv": separated([["", *HEADER, "X"], *([i, *row, 3] for i, row in enumerate(ROWS))]),
    "numbers.xlsx": workbook(
        [["notes"]], [["Title"], [], HEADER, [*ROWS[0][:2], 50, 70.0, "None", 70, *ROWS[0][6:]], *ROWS[1:]]
    ),
    "merged.xlsx": workbook([HEADER, *ROWS], merged="A3:A4"),
    "numbered.csv": separated().replace("A,B,C,", "Option 1,option_2,Choice C,").replace("train", "Training"),
    "list.json": json.dumps(OBJECTS),
    "wrapped.json": json.dumps({"version": 2, "data": OBJECTS}).encode("utf-16"),
    "keyed.json": json.dumps(dict(enumerate(OBJECTS, 1))),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, LISTED)).replace('"1.50"', "1.50").replace('"50"', "50"),
    "python-list.csv": separated([LISTED[0], *(row.values() for row in LISTED)]),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it_gives_the_records_of_a_clean_one(name):
    assert read(SAVED[name], name) == read(separated())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_one_short_row_is_enough_to_tell_the_encoding(encoding):
    texts = ["é", "5 €", "Il va à la gare", "“a” ± µm", "Größe", "№1", "日本", "ÀÉÎÕÜ"]
    for text in texts:
        [record] = read(f"image,question,answer\nphotos/b.jpg,{text},x".encode(encoding))
        assert record.question.parts == (text,)


def test_flags_name_other_headers_and_encodings():
    data = separated([["Фото", "Вопрос", "answer", "Ответ"], ["photos/b.jpg", "Что это такое?", "no", "конус"]])
    headers = {"image": "фото", "Question": "Вопрос", "answer": "Ответ"}
    [record] = read(data.encode("cp1251"), headers=headers, encoding="cp1251")
    assert (record.question.parts, record.solution.answers) == (("Что это такое?",), ("конус",))


@pytest.mark.parametrize(
    ("data", "name", "options", "cause"),
    [
        ("", "t.csv", {}, "no column image"),
        (separated([HEADER]), "t.csv", {}, "no rows"),
        ("image,Frage,answer\na,b,c", "t.csv", {}, "no column question; it has image, Frage, answer. --column"),
        (separated(), "t.csv", {"headers": {"id": "Nr"}}, "no column 'nr'"),
        (separated(), "t.csv", {"headers": {"photo": "image"}}, "--column takes"),
        ("image,question,answer,Answer\na,b,c,d", "t.csv", {}, "two columns"),
        ('image,question,answer\na,b,c\nd,"e,f\ng,h,i', "t.csv", {}, "row 3"),
        (
            "image,question,answer\na,Что это такое на фото?,конус".encode("cp1251"),
            "t.csv",
            {"encoding": "utf-8"},
            "line 2.*--encoding",
        ),
        ("image,question,options,answer\na,b,2|1,1\na,b,x|y,1", "t.csv", {}, "from-0, from-1 or text"),
        ("image,question,picks,answer\na,b,x|y,B", "t.csv", {}, "--column options="),
        ('[{"image": ', "t.json", {}, "not valid JSON"),
        ("[1, 2]", "t.json", {}, "one JSON object for each row"),
        ("a,b", "t.xlsx", {}, "workbook"),
        ("a,b", "t.xls", {}, "save it as"),
        (workbook([HEADER], [HEADER]), "t.xlsx", {}, "s0, s1; choose one with --sheet"),
        (json.dumps([{**OBJECTS[0], "entities": [{"car": [1, 2, 3, 4]}]}]), "t.json", {}, "item 1 .* never guessed"),
    ],
    ids=range(16),
)
def test_a_file_that_cannot_be_read_names_the_cause(data, name, options, cause):
    with pytest.raises(InputError, match=cause):
        read(data, name, **options)


def test_a_bad_row_is_named_as_the_editor_counts_it_and_the_rest_are_built():
    rows = [
        "Title",
        "",
        "id,image,question,A,B,C,answer,split",
        "1,photos/b.jpg,Q,x,y,,A",
        "2,photos/b.jpg,Q,R,x,y,z,A,train",
    ]
    rows += ["3,gone.jpg,Q,x,y,,A", "4,photos/b.jpg,Q,x,,z,A", "1,photos/b.jpg,Q,x,y,,B", "5,photos/b.jpg,,x,y,,A"]
    rows += [
        "6,http://127.0.0.1/a.jpg,Q,x,y,,A",
        "7,t.csv,Q,x,y,,A",
        "8,photos/b.jpg,Q,x,y,,A,../up",
        "9,other/b.jpg,Q,x,y,,A",
    ]
    record, *notices = read("\n".join(rows))
    causes = [
        "more cells",
        "gone.jpg",
        "B is empty",
        "that of row 4",
        "empty",
        "address",
        "corrupt",
        "split",
        "is not under",
    ]
    assert record.id == "1" and [notice.id for notice in notices] == [f"row {n}" for n in range(5, 14)]
    assert all(cause in notice.reason for cause, notice in zip(causes, notices, strict=True))


@pytest.mark.parametrize(
    ("options", "answer", "kind", "expected"),
    [
        *(
            (["x", "y", "z"], answer, None, "AC")
            for answer in ("A, C", "a;c", "AC", "A and C", "x | Z", ["A", "C"], "['x', 'z']")
        ),
        (["salt, pepper", "salt", "pepper"], "Salt, pepper", None, "A"),
        (["1", "2", "3"], 2.0, None, "B"),
        (["A", "B"], "B", None, "B"),
        (["B", "A"], "B", None, "ambiguous"),
        (["B", "A"], "B", "letters", "B"),
        (["B", "A"], "B", "text", "A"),
        (["x", "x", "y"], "x", None, "both A and B"),
        ("['x' \"y's\"\n 'z']", "y's", None, "B"),
        ("A. x\nB. y", "y", None, "B"),
        (["x", "y"], "B. y", None, "B"),
        (["x", "y", "z"], 1, "from-0", "B"),
        (["x", "y", "z"], "D", None, "none of its options"),
        (["x", "y", "z"], "CAB", None, "none of its options"),
        ("x, y", "A", None, "one option"),
        ("[__import__('os').remove('t.json')]", "A", None, "not a valid JSON list"),
    ],
)
def test_answers(options, answer, kind, expected):
    [item] = one({"answers": kind}, options=options, answer=answer)
    assert "".join(item.solution.answers) == expected if expected.isupper() else expected in item.reason


@pytest.mark.parametrize(
    ("convention", "entities"),
    [
        ("pixel-xywh", '[{"Label": "cone", "bbox": [50, 50, 100, 25]}]'),
        ("pixel-xyxy", [{"cone": ["50", 50, 150, 75.0]}]),
        ("normalised-xyxy", "{'cone': (0.25, 0.5, 0.75, 0.75)}"),
        ("normalised-cxcywh", {"label": "cone", "box": [0.5, 0.625, 0.5, 0.25]}),
    ],
)
def test_boxes_in_their_stated_convention_are_woven_in(convention, entities):
    [record] = one({"boxes": convention}, entities=entities, explanation="The cone stands.")
    assert record.solution.entities == (Entity("cone", (0.25, 0.5, 0.75, 0.75)),)
    assert record.solution.steps == (Passage("The cone", 0), Passage(" stands."))


def test_boxes_in_the_text_on_a_turned_photo_and_labels_alone():
    exif = Image.Exif()
    exif[0x0112] = 6
    noise(200, 100).save("photos/b.jpg", exif=exif)
    [record] = one({"boxes": "pixel-xywh"}, entities=[[0, 100, 50, 100]], explanation="It [0, 100, 50, 100] is low.")
    assert (record.solution.entities[0].box, record.solution.explanation) == ((0, 0.5, 0.5, 1), "It is low.")
    assert one(entities="cone; stop sign")[0].details == {"names": ["cone", "stop sign"]}


@pytest.mark.parametrize(
    ("convention", "box"),
    [("pixel-xywh", [0.1, 0.1, 0.5, 0.5]), ("normalised-xywh", [0, 0, 50, 50]), ("pixel-xyxy", [90, 50, 20, 20])],
)
def test_a_box_that_contradicts_its_convention_is_left_out_and_said(convention, box):
    notice, record = one({"boxes": convention}, entities=[box])
    assert convention in notice.reason and not notice.skipped and not record.solution.entities


def test_workbook_cells_read_as_they_show():
    header, start = ["id", "image", "question", "A", "B", "C", "answer"], ["photos/b.jpg", "Q"]
    rows = [[7, *start, 0.5, True, 0.1 + 0.2, "A"], [8, *start, datetime.date(2026, 1, 2), "y", None, "A"]]
    rows += [[9, *start, "x", "y", "=1+1", "A"], [10, *start, "x", "#N/A", None, "A"]]
    items = read(workbook([header, *rows], formats={"A2": "000", "D2": "0%", "F2": '"$"#,##0.00'}), "t.xlsx")
    assert (items[0].id, items[0].question.options) == ("007", ("50%", "TRUE", "$0.30"))
    assert [type(item) for item in items] == [Record, Notice, Record, Notice, Notice]
    assert "date" in items[1].reason and "formula" in items[3].reason and "#N/A" in items[4].reason


def test_formatting_at_the_edges_of_a_sheet_is_not_read(monkeypatch):
    cells, shown = [], workbooks._shown
    monkeypatch.setattr(workbooks, "_shown", lambda *pair: cells.append(1) or shown(*pair))
    formats = dict.fromkeys([*(f"XFD{row}" for row in range(1, 200)), "A5000"], "0.00")
    assert read(workbook([HEADER, *ROWS], formats=formats), "t.xlsx") == read(separated())
    assert len(cells) < 1000
