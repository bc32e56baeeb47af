"""The names of the metrics and of their scores."""

METRICS = ("exam_score", "hungarian_iou", "reasoning_judge", "counterfactual_gap", "aokvqa")
# The scores whose differences can be tested.
COMPARABLE = ("exam_score", "f1", "box_accuracy", "reasoning", "gap", "both")
