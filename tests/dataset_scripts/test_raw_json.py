import pytest

from dataset_scripts.raw_json import Id, RawItem
from modeling_rivcot.limits import InputError


class Part(RawItem):
    id: Id


class Whole(RawItem):
    name: str
    note: str = "none"
    parts: list[Part]


def test_null_is_absent_and_text_stays_as_it_is():
    whole = Whole.of({"name": " 7\ud800", "note": None, "parts": [{"id": "1"}, {"id": 1}], "other": 0})
    assert (whole.name, whole.note, [part.id for part in whole.parts]) == (" 7\ud800", "none", ["1", 1])


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ([], "it is not a JSON object"),
        ({"name": None, "parts": []}, "it has no name"),
        ({"name": 7, "parts": []}, "its name has the wrong type: 7"),
        ({"name": "a", "parts": [{"id": 1}, {}]}, "it has no parts[1].id"),
        ({"name": "a", "parts": [{"id": [2]}]}, "its parts[0].id has the wrong type: [2]"),
        ({"name": "a", "parts": ["x"]}, "its parts[0] has the wrong type: 'x'"),
    ],
)
def test_a_message_names_the_field(item, message):
    with pytest.raises(InputError) as refused:
        Whole.of(item)
    assert str(refused.value) == message
