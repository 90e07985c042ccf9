"""The RBAC rules that reading needs, derived from the table of what is read."""

from collections.abc import Iterable
from typing import Any

from integrations.cluster.snapshot import Resource

Rule = dict[str, list[str]]


def rules_for(resources: Iterable[Resource[Any]]) -> list[Rule]:
    """One rule for each API group and set of verbs."""
    verbs: dict[tuple[str, str], set[str]] = {}
    for resource in resources:
        verbs.setdefault((resource.group, resource.plural), set()).update(resource.needed_verbs)
    plurals: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (group, plural), needed in sorted(verbs.items()):
        plurals.setdefault((group, tuple(sorted(needed))), []).append(plural)
    return [
        {"apiGroups": [group], "resources": names, "verbs": list(needed)} for (group, needed), names in plurals.items()
    ]
