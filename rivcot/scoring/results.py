"""What `score` and `compare` return. `to_dict` gives what their `--json` prints."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evaluate_metrics.counterfactual_gap.gap_math import GapResult

Interval = list[float] | None  # the two ends of a 95% interval; None with fewer than two pictures


@dataclass(frozen=True)
class GroupScore:
    """The exam score of some of the questions."""

    group: str
    n: int
    exam_score: float | None
    interval: Interval


@dataclass(frozen=True)
class GroupReasoning:
    """The share that pass, of the `n` judged replies to some of the questions."""

    group: str
    n: int
    reasoning: float | None
    interval: Interval


@dataclass(frozen=True)
class BoxScores:
    """The box scores of some of the questions. The interval is that of the accuracy."""

    n: int
    accuracy: float | None
    precision: float | None
    mean_iou: float | None
    interval: Interval


@dataclass(frozen=True)
class JudgeCounts:
    judged: int
    unjudged: int
    cached: int
    prompt_tokens: int
    completion_tokens: int
    without_explanation: int


@dataclass(frozen=True, kw_only=True)
class Scores:
    """The scores of one prediction file, as fractions. What does not apply to its split is None."""

    n: int
    pictures: int
    exam_score: float
    f1: float
    vqa_accuracy: float | None = None
    anls: float | None = None
    holds_answer: float | None = None
    direct_answer: float | None = None
    q_a: float | None = None
    qa_r: float | None = None
    q_ar: float | None = None
    box_accuracy: float | None = None
    box_precision: float | None = None
    box_mean_iou: float | None = None
    reasoning: float | None = None
    pass_chance: float | None = None
    chance: float
    unparsed: int
    read_by_judge: int | None = None  # replies that would be unparsed without it
    missing: int
    repeated: int
    unknown: int
    unlabelled: int
    stop_reasons: dict[str, int]
    intervals: dict[str, Interval]  # by the score's name
    breakdowns: dict[str, list[GroupScore]]  # by kind, entities and box_size
    invalid_boxes: int | None = None
    detection: dict[str, BoxScores] | None = None  # of all, right and wrong answers
    counterfactual: "GapResult | None" = None
    judge: JudgeCounts | None = None
    reasoning_by_kind: list[GroupReasoning] | None = None  # of open answers, which only a judge can score

    def to_dict(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class SeedScore:
    """One score of a system, over its seeds."""

    mean: float | None
    deviation: float | None
    interval: Interval
    by_seed: list[float]


@dataclass(frozen=True)
class SystemScores:
    name: str
    seeds: int
    scores: dict[str, SeedScore]  # by the score's name
    unparsed: int
    missing: int
    unjudged: int


@dataclass(frozen=True)
class SystemDifference:
    """The score of `system` less that of `against`."""

    system: str
    against: str
    difference: float
    interval: Interval
    p: float
    p_corrected: float


@dataclass(frozen=True)
class Comparison:
    n: int
    pictures: int
    metric: str  # the score whose differences are tested
    systems: list[SystemScores]
    comparisons: list[SystemDifference]

    def to_dict(self) -> dict[str, object]:
        return asdict(self)


@dataclass(frozen=True)
class Cost:
    """What a question costs a system, as a mean over its seeds. What was not measured is None."""

    picture_tokens: float | None
    seconds: float | None


@dataclass(frozen=True)
class CostComparison(Comparison):
    """The result of an experiment."""

    costs: dict[str, Cost]  # by the system's name
    timed_questions: int  # 0 if no run was timed
    timed_on: list[str]  # the devices; with more than one, the seconds do not compare
    source: str = ""  # of the published figures
    published: dict[str, dict[str, SeedScore]] = field(default_factory=dict)  # by the system's and the score's name
    notes: list[str] = field(default_factory=list)
