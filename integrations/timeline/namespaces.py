"""The labels of namespaces, by which queues and schedulers select them."""

from typing import Any

from integrations.cluster.field_sets import path_of
from integrations.cluster.objects import NAMESPACES, Namespace
from integrations.cluster.selectors import NAMESPACE_NAME_LABEL
from integrations.cluster.snapshot import Snapshot
from integrations.timeline.inventory import Description, Inventory, Setting, of_kind

LABEL_PREFIX = "metadata.labels."


def namespace_inventories(snapshot: Snapshot) -> list[Inventory[Any]]:
    return of_kind(snapshot, NAMESPACES, _describe)


def _describe(namespace: Namespace) -> Description:
    settings = [
        Setting("labels", f"{LABEL_PREFIX}{key}", "label", value, (path_of("metadata", "labels", key),))
        for key, value in namespace.metadata.labels.items()
        if key != NAMESPACE_NAME_LABEL
    ]
    return Description(settings, namespace.metadata, is_fleeting=True)
