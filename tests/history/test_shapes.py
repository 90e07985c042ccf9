"""Each job's shape is stored with its history, once for all the jobs that share it."""

import pytest

from dashboard.history.shapes import load_shapes
from dashboard.history.upkeep import roll_up_all
from dashboard.models import PastJob
from integrations.cluster.pods import request_amounts
from integrations.kueue.simulation.shapes import pod_sets_of_totals
from tests.clusters import GPU

DAY = 86400


def stored_shapes():
    return load_shapes(PastJob.objects.first().cluster_id)


def test_equal_jobs_share_a_shape_that_keeps_what_bears_on_admission(stage):
    stage.at(10).submit("vision", "one", 2)
    stage.submit("speech", "two", 2).workload["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["name"] = "x"
    picky = stage.submit("vision", "picky", 2, pods=3).workload["spec"]["podSets"][0]
    picky["template"]["spec"] |= {"nodeSelector": {"model": "a100"}, "tolerations": [{"key": "spot"}]}
    picky["topologyRequest"] = {"required": "rack"}
    stage.at(20).poll()

    jobs = {row.name: row.record for row in PastJob.objects.all()}
    shapes = stored_shapes()
    [pod_set] = shapes[jobs["picky"].shape]
    spec = pod_set.template.spec
    assert shapes.keys() == {jobs["one"].shape, jobs["picky"].shape}
    assert jobs["two"].shape == jobs["one"].shape
    assert jobs["picky"].local_queue == "main"
    assert (pod_set.count, request_amounts(spec), pod_set.topology_request.required) == (3, {GPU: 2}, "rack")
    assert (spec.node_selector, spec.tolerations[0].key) == ({"model": "a100"}, "spot")


def test_a_shape_is_pruned_with_the_last_job_that_had_it(stage, settings):
    settings.HISTORY_DAYS = 2
    stage.at(0).run("vision", "endless", 1)
    brief = stage.run("vision", "brief", 2)
    stage.at(10).delete(brief)
    stage.at(20).poll()
    assert len(stored_shapes()) == 2

    stage.at(4 * DAY).poll()
    roll_up_all()

    assert list(stored_shapes()) == [PastJob.objects.get().shape]


@pytest.mark.parametrize(
    ("totals", "held_pods", "pods"),
    [({GPU: 32, "cpu": 128_000}, 0, 32), ({GPU: 32, "cpu": 128_000}, 4, 4), ({"cpu": 8000}, 0, 1), ({}, 0, 1)],
)
def test_a_job_without_a_shape_is_cut_into_pods_that_add_up_to_its_totals(totals, held_pods, pods):
    [pod_set] = pod_sets_of_totals(totals, held_pods)

    assert pod_set.count == pods
    assert {name: amount * pods for name, amount in request_amounts(pod_set.template.spec).items()} == totals
