"""What makes two findings the same one, and one of them worse."""

from datetime import UTC, datetime

import pytest

from dashboard.records.concerns import concerns_in
from dashboard.records.worsening import worsening
from integrations.evidence import cases, named
from integrations.kueue.findings.capacity import preempted_repeatedly
from integrations.kueue.findings.grouping import naming_jobs
from integrations.report import Finding, Job, Ref, Report, Summary

NOW = datetime(2026, 3, 2, tzinfo=UTC)
TRAIN = Job("key", Ref("vision", "Job", "train"), "waiting", NOW, NOW)


def about_jobs(*names, severity="warning"):
    return naming_jobs(Finding("objects-leaking", severity, namespace="a"), [Ref("a", "Job", name) for name in names])


def runs(numbers):
    return about_jobs(*(f"run-{number}" for number in numbers))


def about_teams(numbers):
    names = [f"team-{number:02}" for number in numbers]
    return Finding("no-default-queue", "warning", facts=named(names), details=cases(names))


def about_pods(*names):
    pods = [f"Pod a/{name}: it is odd" for name in names]
    return Finding("object-malformed", "warning", facts={"count": len(pods)}, details=cases(pods))


def about_nodes(*names):
    facts = {"states": {"not-ready": len(names)}, "shortages": [{"flavor": "a100", "missing": 8}] * len(names[1:])}
    return Finding("nodes-unavailable", "warning", facts=facts, details=cases([{"node": name} for name in names]))


@pytest.mark.parametrize(
    ("before", "after", "way"),
    [
        pytest.param(about_jobs("a", severity="note"), about_jobs("a"), "severity", id="more severe"),
        pytest.param(about_jobs("a"), about_jobs("a", severity="note"), None, id="less severe"),
        pytest.param(about_jobs("a", "b"), about_jobs("a"), None, id="one is mended"),
        pytest.param(about_jobs(*"abcdef"), about_jobs(*"abcdez"), "subjects", id="another job, past those named"),
        pytest.param(runs(range(30)), runs(range(100, 159)), None, id="a sweep turns over"),
        pytest.param(runs(range(30)), runs(range(60)), "jobs", id="a sweep doubles"),
        pytest.param(runs([1]), runs(range(10)), None, id="a few more are not markedly more"),
        pytest.param(about_teams([1]), about_teams([2]), "subjects", id="numbered namespaces are not alike"),
        pytest.param(about_teams(range(30)), about_teams(range(1, 30)), None, id="a cut list shifts"),
        pytest.param(about_teams(range(30)), about_teams(range(31)), "subject-count", id="a cut list grows"),
        pytest.param(about_nodes("gpu-1", "gpu-2"), about_nodes("gpu-1"), None, id="a node is back"),
        pytest.param(about_nodes("gpu-1"), about_nodes("gpu-2"), "subjects", id="another node is lost"),
        pytest.param(about_pods("web-x7k2p"), about_pods("web-b9qzt"), None, id="a pod is made again"),
        pytest.param(preempted_repeatedly(TRAIN, 5), preempted_repeatedly(TRAIN, 6), None, id="a figure moves"),
    ],
)
def test_a_finding_keeps_its_key_and_is_worse_only_in_ways_that_matter(before, after, way):
    [(old_key, old)] = concerns_in(Report(NOW, Summary(), findings=[before])).items()
    [(new_key, new)] = concerns_in(Report(NOW, Summary(), findings=[after])).items()

    assert new_key == old_key
    assert getattr(worsening(old.extent, new.extent), "way", None) == way
