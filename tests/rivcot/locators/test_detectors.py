import pytest
import torch

from dataset_scripts.geometry import iou
from dataset_scripts.sources.scenes import scene_record
from modeling_rivcot.limits import InputError
from modeling_rivcot.pictures import load_picture
from rivcot.locators import DEFAULT_DETECTOR
from rivcot.locators.detectors import Detector

from ...stripes import noise
from ...tiny_detectors import DETECTORS

LABELS = ["traffic light", "traffic sign", "3.5 t limit"]


@pytest.mark.parametrize("kind", DETECTORS)
def test_each_box_has_one_asked_label_and_each_picture_one_result(tiny_detector, kind):
    detector, shared = Detector(str(tiny_detector(kind)), "cpu"), noise(80, 80)
    pictures, labels = [shared, noise(80, 80, 1), noise(80, 80, 2), shared], [LABELS, [], ["[SEP] a"], LABELS[2:]]
    results = detector.detect(pictures, labels)
    assert [{found.label for found in own} for own in results] == list(map(set, labels))
    assert detector.detect([shared], [[]]) == [[]] and detector.detect([], []) == []
    for picture, own, together in zip(pictures, labels, results, strict=True):
        [alone] = detector.detect([picture], [own])
        assert [found.score for found in alone] == pytest.approx([found.score for found in together], abs=1e-3)


@pytest.mark.parametrize("kind", DETECTORS)
def test_the_best_box_is_the_stock_readers_on_a_wide_picture(tiny_detector, kind):
    detector, picture = Detector(str(tiny_detector(kind)), "cpu"), noise(120, 90)
    text = "traffic light." if kind == "grounding-dino" else [["a photo of a traffic light"]]
    inputs = detector.processor(images=picture, text=text, return_tensors="pt")
    with torch.no_grad():
        output = detector.model(**inputs)
    if kind == "grounding-dino":
        output.logits[..., [0, 3, 4]] = -torch.inf  # the marks around the label
    [stock] = detector.processor.post_process_grounded_object_detection(output, threshold=0, target_sizes=[(90, 120)])
    boxes = (stock["boxes"] / torch.tensor([120, 90] * 2)).clamp(0, 1)
    best = (stock["scores"] * (boxes[:, 3] > boxes[:, 1])).argmax()
    found = detector.detect([picture], [["traffic light"]])[0][0]
    assert (found.score, *found.box) == pytest.approx([stock["scores"][best].item(), *boxes[best].tolist()], abs=1e-3)


@pytest.mark.slow
def test_the_default_detector_finds_a_drawn_traffic_light():
    record = scene_record(0, "test", 4)
    [gold] = record.solution.entities
    [found] = Detector(DEFAULT_DETECTOR).detect([load_picture(record.image)], [[gold.label, "giraffe"]])
    assert found[0].label == gold.label == "traffic light" and iou(found[0].box, gold.box) > 0.5


def test_another_kind_of_model_is_refused(stock):
    with pytest.raises(InputError, match="supported detectors"):
        Detector(str(stock()))
