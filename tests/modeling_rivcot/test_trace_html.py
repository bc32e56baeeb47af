import gc
import pickle
import re
import threading
from dataclasses import asdict

import pytest
from datasets import Dataset

from dataset_scripts.record import record_features
from modeling_rivcot.limits import InputError
from rivcot import load_model

from ..stripes import RECORDS, ROWS, noise


@pytest.fixture(scope="module")
def learnt(overfit):
    return load_model(overfit)


def test_a_trace_shows_each_crop_where_it_was_read(learnt):
    dataset = Dataset.from_list(ROWS[3:5], features=record_features())
    for trace in (learnt.reason(ROWS[4]), learnt.reason(ROWS[3:5])[1], learnt.reason(dataset)[1]):
        order = re.findall(r'alt="(The picture|A crop)"|class="(rv-written|rv-box)"', trace._repr_html_())
        assert ["".join(kind) for kind in order] == ["The picture", *["rv-box"] * 3, *["rv-written", "A crop"] * 3]


def test_the_picture_is_no_part_of_a_traces_value(learnt):
    trace = learnt.reason(ROWS[0])
    copy = pickle.loads(pickle.dumps(trace))
    assert copy == trace and asdict(copy) == asdict(trace)
    assert "<img" not in copy._repr_html_() and "Answer(s): A." in copy._repr_html_()


def test_traces_that_are_kept_keep_only_the_last_few_decoded_pictures(learnt):
    held = noise(9, 9)
    traces = [learnt.reason(picture, "Which?", ["x", "y"], max_new_tokens=1) for picture in (held, noise(9, 9))]
    traces += learnt.reason([noise(9, 9) for _ in range(10)], "Which?", ["x", "y"], max_new_tokens=1)
    gc.collect()
    assert ["<img" in trace._repr_html_() for trace in traces] == [True, False, False, False, *[True] * 8]


def test_markup_stays_text_and_a_lost_picture_is_survived(learnt, tmp_path):
    (path := tmp_path / "picture.png").write_bytes(RECORDS[0].image)
    trace = learnt.reason(path, "<script>alert(1)</script>", ["<b>", "x"], max_new_tokens=5)
    path.unlink()
    assert "&lt;script&gt;" in trace._repr_html_() and not re.search("<(script|b>|img)", trace._repr_html_())


def test_watching_gives_a_growing_trace_and_then_the_result(learnt):
    *early, last = learnt.watch(ROWS[4])
    assert last == learnt.reason(ROWS[4]) and early
    for trace in early:
        assert last.text.startswith(trace.text) and trace.crops == last.crops[: len(trace.crops)]
        assert trace.stop_reason == "writing"


def test_a_watcher_that_leaves_stops_the_model_and_errors_reach_it(learnt):
    before, watching = threading.active_count(), learnt.watch(ROWS[4])
    next(watching)
    watching.close()
    assert threading.active_count() <= before
    with pytest.raises(InputError, match="max_crops"):
        next(learnt.watch(ROWS[4], max_crops=-1))
