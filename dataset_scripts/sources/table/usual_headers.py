"""What other tools and the Hub's datasets call our columns."""

from collections.abc import Collection, Iterable

from .columns import folded

CONVERSATIONS = ("messages", "conversations", "conversation", "texts", "dialogue", "dialog", "chat", "message list")
# For each of our columns, groups of headers: a later group counts only where the table has none of an earlier one.
_USUAL: dict[str, list[tuple[str, ...]]] = {
    "messages": [CONVERSATIONS],
    "image": [
        ("images", "img", "picture", "photo"),
        ("image path", "img path", "image file", "image name", "image file name", "file name", "filename", "image url"),
    ],
    "question": [("query", "problem", "prompt"), ("instruction", "text")],
    "answer": [
        ("answers",),
        ("gt answer", "ground truth", "correct answer", "response", "completion", "solution", "output"),
        ("reward model",),
    ],
    "verdict": [("label", "kto tag")],
    "id": [("question id", "questionid", "qid", "pid"), ("index",)],
    "context": [("hint",)],
    "kind": [("category",)],
    "explanation": [("rationale", "reasoning")],
}
_BOXES: list[tuple[str, ...]] = [("objects", "boxes", "bboxes", "bboxs", "bbox", "box", "bbox 2d")]


def usual_headers(
    headers: Iterable[str], read: Collection[str], *, foreign: bool, boxes: bool, coco: bool
) -> dict[str, str]:
    """For each column that is not among `read`, the one of `headers` that usually means it. Of two, none is guessed.

    A table that is not `foreign` has our own headers, so its other columns are left alone, but for its `boxes`.
    """
    usual = dict(_USUAL) if foreign else {}
    if "question" in read and "answer" in read:
        usual.pop("messages", None)
    if foreign and coco:
        usual["image"] = [*usual["image"], ("image id",)]
    free, found = list(headers), dict[str, str]()
    if boxes or {"query", "objects"} <= set(map(folded, free)):  # ms-swift's objects state their convention
        usual["entities"] = _BOXES
    for name, groups in usual.items():
        fitting = next(filter(None, ([h for h in free if folded(h) in group] for group in groups)), [])
        if name not in read and len(fitting) == 1:
            found[name] = fitting[0]
        if "messages" in found or "messages" in read:  # which has columns of its own for these
            free = [header for header in free if folded(header) not in ("images", "objects")]
    inputs = [header for header in free if folded(header) == "input"]
    if inputs and folded(found.get("question")) == "instruction":  # Alpaca's layout, in which the input goes on from it
        found["input"] = inputs[0]
    if folded(found.get("answer")) == "reward model":
        found["answer"] += ".ground_truth"
    is_reply = folded(found.get("answer", "response")) in ("response", "completion", "answers")
    if folded(found.get("verdict")) == "label" and not is_reply:  # either could be the answer
        del found["verdict"], found["answer"]
    if "verdict" in found and not {"answer", "messages"} & {*found, *read}:
        found["answer"] = found.pop("verdict")
    return found
