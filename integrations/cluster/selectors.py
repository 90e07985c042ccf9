"""Label selectors, node affinity, and taints."""

import re
from collections.abc import Iterable, Mapping

from integrations.cluster.meta import Record

NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"
HOSTNAME = "kubernetes.io/hostname"
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def _compares(operator: str, left: str, right: str) -> bool:
    """Apply Gt or Lt. Anything that is not an integer fails both."""
    if not (_INTEGER.fullmatch(left) and _INTEGER.fullmatch(right)):
        return False
    return int(left) > int(right) if operator == "Gt" else int(left) < int(right)


class Requirement(Record, frozen=True):
    """One expression of a label selector or a node selector, such as `zone In (a, b)`."""

    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt":
                return value is not None and len(self.values) == 1 and _compares(self.operator, value, self.values[0])
        return False

    def __str__(self) -> str:
        match self.operator:
            case "Exists":
                return self.key
            case "DoesNotExist":
                return f"!{self.key}"
            case "In" if len(self.values) == 1:
                return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({', '.join(self.values)})"


class LabelSelector(Record, frozen=True):
    """Kubernetes' label selector. An empty one matches everything."""

    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    @property
    def requirements(self) -> list[Requirement]:
        """Its matchLabels and its matchExpressions, all written as expressions."""
        return [
            *(Requirement(key, "In", (value,)) for key, value in self.match_labels.items()),
            *self.match_expressions,
        ]

    def matches(self, labels: Mapping[str, str]) -> bool:
        if not all(labels.get(key) == value for key, value in self.match_labels.items()):
            return False
        return all(requirement.matches(labels) for requirement in self.match_expressions)

    def unmet(self, labels: Mapping[str, str]) -> list[Requirement]:
        return [requirement for requirement in self.requirements if not requirement.matches(labels)]

    def fault(self) -> str | None:
        """Why Kubernetes would reject this selector."""
        for requirement in self.match_expressions:
            if requirement.operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
                return f"{requirement.operator!r} is not a selector operator"
            needs_values = requirement.operator in ("In", "NotIn")
            if needs_values and not requirement.values:
                return f"{requirement.operator} needs values"
            if requirement.values and not needs_values:
                return f"{requirement.operator} takes no values"
        return None

    def __str__(self) -> str:
        return ", ".join(map(str, self.requirements)) or "everything"


def excluding_namespaces(*names: str) -> LabelSelector:
    return LabelSelector(match_expressions=(Requirement(NAMESPACE_NAME_LABEL, "NotIn", names),))


class NodeSelectorTerm(Record, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        """Whether a node meets every requirement of the term. An empty term matches no node."""
        return (
            bool(self.match_expressions or self.match_fields)
            and all(requirement.matches(labels) for requirement in self.match_expressions)
            and all(requirement.matches({"metadata.name": name}) for requirement in self.match_fields)
        )


class Taint(Record, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Record, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return _compares(self.operator, taint.value, self.value)
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    """The taints that keep a pod with these tolerations away."""
    return [
        taint
        for taint in taints
        if taint.effect in ("NoSchedule", "NoExecute")
        and not any(toleration.tolerates(taint) for toleration in tolerations)
    ]
