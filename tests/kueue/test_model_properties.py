"""What must hold in any cohort tree."""

from hypothesis import given
from hypothesis import strategies as st

from integrations.kueue import api
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.scheduler import decide
from tests.clusters import cluster, forecast, state_of, workload_manifest

KEY = "a", "cpu"
QUEUES = ("q0", "q1", "q2")
ASKS = st.integers(1, 6)
_LIMITS = st.none() | st.integers(0, 4)
_POLICIES = st.sampled_from(
    [
        {"withinClusterQueue": "LowerPriority"},
        {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "LowerPriority"},
        {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"},
        {"reclaimWithinCohort": "Any", "borrowWithinCohort": {"policy": "LowerPriority"}},
    ]
)


@st.composite
def clusters(draw):
    """Three queues in a tree up to three cohorts deep, often over quota."""

    def quotas():
        nominal, lending = draw(st.integers(2, 6)), draw(_LIMITS)
        return {"a": {"cpu": (nominal, draw(_LIMITS), lending and min(lending, nominal))}}

    kueue = cluster(
        "a", **({"fairSharing": {"preemptionStrategies": ["LessThanInitialShare"]}} if draw(st.booleans()) else {})
    )
    cohorts = ["root"]
    for name in ("c0", "c1"):
        kueue.cohort(name, draw(st.sampled_from(cohorts)), quotas() if draw(st.booleans()) else None)
        cohorts.append(name)
    for name in QUEUES:
        kueue.team(name, quotas(), cohort=draw(st.sampled_from(cohorts)), preemption=draw(_POLICIES))
    jobs = st.tuples(st.sampled_from(("q0", *QUEUES)), st.integers(1, 4), st.integers(0, 3))
    for index, (queue, cpus, priority) in enumerate(draw(st.lists(jobs, min_size=5, max_size=10))):
        kueue.job(queue, f"job-{index}", {"cpu": cpus}, on="a", priority=priority)
    return kueue


def nodes_of(ledger):
    return [*ledger.forest.queues.values(), *ledger.forest.cohorts.values()]


def usage_of(ledger):
    return [node.usage.get(KEY, 0) for node in nodes_of(ledger)]


def with_applicant(kueue, cpus):
    uid = kueue.job("q0", "applicant", {"cpu": cpus}, priority=10).workload["metadata"]["uid"]
    state = state_of(kueue)
    ledger = Ledger(state)
    return ledger, ledger.applicant(state.workloads_by_uid[uid], state.cluster_queue("q0"))


@given(clusters())
def test_availability_never_exceeds_potential_and_reaches_it_when_idle(kueue):
    ledger = Ledger(state_of(kueue))
    assert all(0 <= node.available(KEY) <= node.potential(KEY) for node in nodes_of(ledger))
    with ledger.without(holder for holders in ledger.holders.values() for holder in holders):
        assert all(node.available(KEY) == node.potential(KEY) for node in nodes_of(ledger))


@given(clusters(), st.lists(st.tuples(st.sampled_from(QUEUES), st.integers(1, 9000)), min_size=1), st.data())
def test_usage_returns_in_whatever_order_it_is_given_back(kueue, uses, data):
    ledger = Ledger(state_of(kueue))
    before = usage_of(ledger)
    for name, amount in uses:
        ledger.forest.queues[name].use(KEY, amount)
    assert usage_of(ledger) != before
    for name, amount in data.draw(st.permutations(uses)):
        ledger.forest.queues[name].use(KEY, -amount)
    assert usage_of(ledger) == before


@given(clusters(), ASKS)
def test_a_decision_leaves_the_ledger_as_it_was(kueue, cpus):
    ledger, applicant = with_applicant(kueue, cpus)
    before = usage_of(ledger)
    decide(ledger, applicant)
    assert usage_of(ledger) == before


@given(clusters(), ASKS)
def test_the_victims_suffice_and_none_can_be_spared(kueue, cpus):
    ledger, applicant = with_applicant(kueue, cpus)
    decision, node, amount = decide(ledger, applicant), applicant.node, cpus * 1000
    with ledger.without(decision.victims):
        assert (amount <= node.available(KEY)) == decision.succeeds
        within_nominal = not node.over_quota(KEY, amount)
    for spared in decision.victims:
        with ledger.without(each for each in decision.victims if each is not spared):
            # A reclaimer also evicts its own jobs, so as to end within its nominal quota.
            assert amount > node.available(KEY) or (within_nominal and node.over_quota(KEY, amount))


@given(clusters(), ASKS, st.randoms(use_true_random=False))
def test_the_order_of_objects_does_not_matter(kueue, cpus, random):
    manifest = workload_manifest("q0", {"cpu": cpus}, priority=10)
    before = forecast(kueue, manifest)
    for resource in (api.WORKLOADS, api.CLUSTER_QUEUES, api.LOCAL_QUEUES, api.COHORTS):
        random.shuffle(kueue.items[resource.name])
    assert forecast(kueue, manifest) == before
