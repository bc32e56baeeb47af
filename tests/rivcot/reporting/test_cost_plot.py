from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import pytest

from rivcot.reporting.cost_plot import cost_plot
from rivcot.scoring.results import Cost, CostComparison, SeedScore, SystemScores


def comparison(rows, margin=0.05):
    """`rows` gives each system's seconds and score."""
    systems = []
    for name, (_, score) in rows.items():
        interval = [score - margin, score + margin] if margin else None
        systems.append(SystemScores(name, 1, {"exam_score": SeedScore(score, None, interval, [score])}, 0, 0, 0))
    costs = {name: Cost(None, seconds) for name, (seconds, _) in rows.items()}
    return CostComparison(100, 100, "exam_score", systems, [], costs, 16, ["2 CPU threads"])


def drawn(result):
    """Each system's dot and label by its name, and the whole plot."""
    root = ElementTree.fromstring(cost_plot(result))
    return {g.find("{*}text").text: (g.find("{*}circle"), g.find("{*}text")) for g in root.findall("{*}g")}, root


def test_a_point_lies_at_its_seconds_and_score_and_its_name_stays_text():
    systems, root = drawn(comparison({"<b>&": (1.0, 0.4), "slow": (2.0, 0.8), "untimed": (None, 0.5)}))
    assert list(systems) == ["<b>&", "slow"]
    ticks = {(text.get("text-anchor"), text.text): text for text in root.findall("{*}text")}
    dot = systems["slow"][0]
    assert dot.get("cx") == ticks["middle", "2"].get("x")
    assert float(dot.get("cy")) == pytest.approx(float(ticks["end", "0.8"].get("y")), abs=5)


@pytest.mark.parametrize(("count", "score", "margin"), [(1, 0.0, 0), (2, 1.0, 0), (6, 0.5, 0.05), (30, -0.1, 0.05)])
def test_the_labels_of_equal_systems_are_apart_and_within_the_plot(count, score, margin):
    systems, root = drawn(comparison({f"a-long-name-of-a-system-{i}": (1.0, score) for i in range(count)}, margin))
    places = [(label.get("text-anchor"), float(label.get("y"))) for _, label in systems.values()]
    assert len(places) == count and all(14 <= y <= float(root.get("height")) for _, y in places)
    assert all(side != other or abs(y - other_y) >= 14 for (side, y), (other, other_y) in combinations(places, 2))


def test_seconds_from_different_devices_are_called_that():
    result = replace(comparison({"a": (1.0, 0.5)}), timed_on=["1 CPU thread", "2 CPU threads"])
    assert "do not compare: runs were timed on 1 CPU thread and on 2 CPU threads" in cost_plot(result)
