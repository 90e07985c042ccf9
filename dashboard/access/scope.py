"""What one viewer may see. Every query and every sentence goes through a Scope."""

from dataclasses import dataclass

from integrations.report import Ref

ANOTHER_TEAMS_JOB = "another team's job"


@dataclass(frozen=True)
class Scope:
    namespaces: frozenset[str] | None = frozenset()  # None is everything

    @property
    def is_admin(self) -> bool:
        return self.namespaces is None

    def sees(self, namespace: str) -> bool:
        return self.namespaces is None or namespace in self.namespaces

    def name(self, ref: Ref, beside: str = "") -> str:
        """How to speak of an object, to this viewer, while speaking of the namespace `beside`."""
        if not self.sees(ref.namespace):
            return ANOTHER_TEAMS_JOB
        return ref.name if ref.namespace == beside else str(ref)

    def quote(self, message: str) -> str:
        """The scheduler's own words. A preemption message names the other party, so a tenant gets its gist."""
        if self.is_admin or "Preempted to accommodate" not in message:
            return message
        return "Preempted to make room for another job."


EVERYTHING = Scope(None)
