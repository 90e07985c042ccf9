"""What a trace's reader needs to know of the set-up that it will be played under."""

from collections.abc import Set
from typing import NamedTuple

from integrations.cluster.selectors import untolerated
from integrations.kueue import api
from integrations.kueue.state import State


class Site(NamedTuple):
    resources: Set[str]  # those that some queue has a quota of, or that Kueue turns into others
    # The namespace and name of each LocalQueue that would be of no use to a job without tolerations.
    tainted_queues: Set[tuple[str, str]] = frozenset()

    @classmethod
    def of(cls, state: State) -> "Site":
        resources: set[str] = set()
        tainted = set()
        for queue in state.snapshot.items(api.CLUSTER_QUEUES):
            for group in queue.spec.resource_groups:
                resources.update(group.covered_resources)
                if all(_is_tainted(state.snapshot.get(api.FLAVORS, flavor.name)) for flavor in group.flavors):
                    tainted.add(queue.metadata.name)
        for rule in state.settings.config.resources.transformations:
            resources.update((rule.input, rule.multiply_by))
        tainted_queues = {route for route, queue in state.local_queue_targets.items() if queue in tainted}
        return cls(resources - {"", "pods"}, tainted_queues)


def _is_tainted(flavor: api.ResourceFlavor | None) -> bool:
    return flavor is not None and bool(untolerated(flavor.spec.node_taints, flavor.spec.tolerations))
