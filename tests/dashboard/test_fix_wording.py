"""The sentences that are made from a fix's typed change."""

import pytest

from dashboard.wording.fixes.changes import change_words
from integrations import changes
from integrations.changes import Principal, RaisedLimit, RaisedQuota
from integrations.report import Ref

ALICE = Principal("user", "alice")


def test_every_kind_of_change_has_words():
    assert set(changes.FixChange.__subclasses__()) <= change_words.registry.keys()


def raised(*limits):
    return changes.RaiseLimits(limits)


@pytest.mark.parametrize(
    ("change", "summary"),
    [
        (changes.SmallerPods("cpu", 5000, 2000), "Resubmit with 2 CPUs a pod instead of 5."),
        (changes.FewerPods("main", 4, 1), "Resubmit with 1 pod instead of 4."),
        (changes.FewerPods("worker", 4, 2), "Resubmit with 2 worker pods instead of 4."),
        (
            changes.MatchFlavor("spot", (changes.Tolerate("spot"), changes.SelectNodes("pool", "b"))),
            "Resubmit for spot, with a toleration for spot and the node selector pool=b.",
        ),
        (
            changes.RaiseQuota(Ref("", "Cohort", "lab"), "borrowingLimit", (RaisedQuota("x86", "cpu", 8000, 14000),)),
            "Raise the borrowing limit of lab on x86 from 8 to 14 CPUs.",
        ),
        (changes.AskForLess("cpu", 3000, 1000), "Ask for 1 CPU in each pod, not 3."),
        (raised(RaisedLimit("root.a", None, 1, 2)), "Raise maxapplications in root.a from 1 to 2."),
        (
            raised(RaisedLimit("root.a", None, 1, 2, ALICE)),
            "Raise the user alice's limit in root.a from 1 to 2 applications.",
        ),
        (
            raised(RaisedLimit("root.a", "cpu", 4000, 6000, ALICE), RaisedLimit("root.a", "cpu", 5000, 6000)),
            "Raise the user alice's limit in root.a from 4 to 6 CPUs and the maximum of root.a from 5 to 6 CPUs.",
        ),
        (
            raised(RaisedLimit("root.a", "cpu", 4000, 6000, ALICE, is_for_others=True)),
            "Raise the limit for the user alice and others in root.a from 4 to 6 CPUs.",
        ),
        (
            changes.RaiseQuota(
                Ref("", "ClusterQueue", "lab"),
                "nominalQuota",
                (RaisedQuota("a100", "nvidia.com/gpu", 1, 2), RaisedQuota("a100", "cpu", 0, 2000)),
            ),
            "Raise the quota of lab on a100 from 1 to 2 GPUs and from 0 to 2 CPUs.",
        ),
        (changes.RepointLocalQueue("web", "main", "a", "b"), "Recreate the LocalQueue main in web, pointing at b."),
        (changes.GrantSubmit("root.a", ALICE), "Let alice submit to root.a."),
        (changes.GrantSubmit("root.a", Principal("group", "ops")), "Let the group ops submit to root.a."),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_change_is_worded_with_its_figures(change, summary):
    assert change_words(change).summary == summary
