import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataset_scripts.box_conventions import Frame
from modeling_rivcot.boxes import clean_box, crop_region, round_box, to_pixel_xyxy
from modeling_rivcot.limits import InputError
from modeling_rivcot.notation import PaperNotation
from modeling_rivcot.pictures import cut

from ..stripes import noise

boxes = st.tuples(*[st.floats(0, 1)] * 4).map(clean_box)


def test_pixel_box_and_back():
    box = Frame((1920, 1080)).box([192, 108, 192, 108], "pixel-xywh")
    assert box == (0.1, 0.1, 0.2, 0.2)
    assert to_pixel_xyxy(box, (1920, 1080)) == (192, 108, 384, 216)


@pytest.mark.parametrize(
    ("box", "cleaned"),
    [
        ([-0.5, 0.5, 0.5, 1.5], (0, 0.5, 0.5, 1)),
        ([0.6, 0.7, 0.2, 0.1], (0.2, 0.1, 0.6, 0.7)),
        ([0.5, 0.5, 0.5, 0.5], (0.5, 0.5, 0.5, 0.5)),
    ],
)
def test_clipped_or_ordered(box, cleaned):
    assert clean_box(box) == cleaned


@pytest.mark.parametrize(
    "box", [[], [1.2, 0, 1.5, 1], [-1, 0, 0, 1], [10, 20, 30, 40], [0, 0, math.nan, 1], ["0", 0, 1, 1], None, "abcd"]
)
def test_flagged(box):
    with pytest.raises(InputError):
        clean_box(box)


@pytest.mark.parametrize(
    ("xywh", "size"), [((50, 50, 1, 1), (8, 8)), ((100, 299, 200, 1), (400, 8)), ((400, 0, 0, 0), (8, 8))]
)
def test_thin_boxes_grow_to_a_minimum(xywh, size):
    assert cut(noise(400, 300), crop_region(Frame((400, 300)).box(xywh, "pixel-xywh"), 0.5, 0)).size == size


def test_growth_is_per_side():
    assert crop_region((0.4, 0.4, 0.6, 0.5), 0.5, 0) == pytest.approx((0.3, 0.35, 0.7, 0.55))


@given(boxes, st.floats(0, 2), st.floats(0, 1))
def test_region_holds_its_box_and_stays_inside(box, growth, min_side):
    region = crop_region(box, growth, min_side)
    for axis in (0, 1):
        assert 0 <= region[axis] <= box[axis] + 1e-9
        assert box[axis + 2] - 1e-9 <= region[axis + 2] <= 1 + 1e-9
        assert region[axis + 2] - region[axis] >= min_side - 1e-9


@given(boxes, st.integers(1, 4))
def test_a_written_box_reads_back_and_has_an_area(box, digits):
    notation = PaperNotation(digits)
    read = list(notation.find(notation.write(box)).corners)
    assert tuple(read) == round_box(box, digits)
    assert read[0] < read[2] <= 1 and read[1] < read[3] <= 1
