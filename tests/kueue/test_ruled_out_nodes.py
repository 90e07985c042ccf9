"""Where a topology has no room, the facts say which nodes were ruled out, and by what."""

from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import api
from tests.clusters import cluster, job_named, report_of

TAINT = {"key": "drain", "effect": "NoSchedule"}
COUNTED = ("nodes", "tainted", "taint", "unselected", "selector", "unready", "unlabelled")


def ruled_out(**spec):
    c = cluster()
    c.add(api.TOPOLOGIES, "racks", spec={"levels": [{"nodeLabel": "rack"}, {"nodeLabel": HOSTNAME}]})
    c.flavor("racked", nodeLabels={"model": "racked"}, topologyName="racks")
    marks = {"model": "racked", "rack": "a", "disk": "hdd"}
    c.node("tainted", {"cpu": 4}, marks, [TAINT])
    c.node("plain", {"cpu": 4}, marks)
    c.node("cordoned", {"cpu": 4}, marks)["spec"]["unschedulable"] = True
    c.node("rackless", {"cpu": 4}, {"model": "racked"})
    c.team("vision", {"racked": {"cpu": 100}})
    c.job("vision", "train", {"cpu": 4}, 3, rack="rack", **spec)
    facts = job_named(report_of(c), "train").blockers[0].facts
    return tuple(facts[name] for name in COUNTED)


def test_each_node_is_counted_under_the_first_reason_that_rules_it_out():
    selector = {"disk": "ssd", "rack": "a"}
    assert ruled_out(nodeSelector=selector) == (2, 1, "drain:NoSchedule", 1, "disk=ssd", 1, 1)


def test_a_node_that_is_tolerated_and_selected_is_not_ruled_out():
    assert ruled_out(nodeSelector={"disk": "hdd"}, tolerations=[TAINT]) == (2, 0, "", 0, "", 1, 1)
