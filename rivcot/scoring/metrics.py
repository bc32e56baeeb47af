"""The names of the metrics and of their scores."""

METRICS = ("exam_score", "hungarian_iou", "reasoning_judge", "counterfactual_gap", "aokvqa", "vqa_accuracy", "anls")
FREE_TEXT = ("holds_answer", "vqa_accuracy", "anls")  # over the questions without options
STAGES = ("q_a", "qa_r", "q_ar")  # VCR's: the answer, the rationale, and both
# The scores whose differences can be tested.
COMPARABLE = ("exam_score", "f1", *FREE_TEXT, "box_accuracy", "reasoning", "gap", "both", *STAGES)
PAIR_SCORES = ("original", "counterfactual", "gap", "both")
