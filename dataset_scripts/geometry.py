"""Measuring boxes against each other."""

from modeling_rivcot.boxes import Box


def area(box: Box) -> float:
    return max(box[2] - box[0], 0.0) * max(box[3] - box[1], 0.0)


def shared_area(a: Box, b: Box) -> float:
    return area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))


def iou(a: Box, b: Box) -> float:
    """
    >>> iou((0.0, 0.0, 0.5, 1.0), (0.25, 0.0, 1.0, 1.0))
    0.25
    """
    shared = shared_area(a, b)
    return shared and shared / (area(a) + area(b) - shared)


def holds_centre(box: Box, other: Box) -> bool:
    return all(box[axis] <= (other[axis] + other[axis + 2]) / 2 <= box[axis + 2] for axis in (0, 1))
