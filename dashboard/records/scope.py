"""What one viewer may see. Every query and every sentence goes through a Scope."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from integrations.report import Ref

ANOTHER_TEAMS_JOB = "another team's job"


@dataclass(frozen=True)
class Scope:
    """One viewer's rights in one cluster."""

    namespaces: frozenset[str] | None = frozenset()  # None is everything
    reviews: bool = False  # whether it sees every team's queues and totals, though not their jobs
    submitters: frozenset[str] = frozenset()  # a job with one of these as its submitter is the viewer's own
    contact: str = ""  # whom to ask for what only an admin can do
    names_teams: bool = False  # whether it is told which namespaces it competes with in a cohort; never which jobs
    # For a namespace that was deleted and made again, the time before which its history is another team's.
    history_from: Mapping[str, int] = field(default_factory=dict, hash=False)

    @property
    def is_admin(self) -> bool:
        return self.namespaces is None

    @property
    def sees_all_queues(self) -> bool:
        return self.is_admin or self.reviews

    @property
    def sees_jobs(self) -> bool:
        return self.namespaces is None or bool(self.namespaces)

    def sees(self, namespace: str) -> bool:
        return self.namespaces is None or namespace in self.namespaces

    def at(self, time: int) -> "Scope":
        """The scope for a past time. It leaves out the namespaces that were another team's then."""
        not_yet_theirs = {name for name, since in self.history_from.items() if time < since}
        if not self.namespaces or not not_yet_theirs:
            return self
        return replace(self, namespaces=self.namespaces - not_yet_theirs)

    def name(self, ref: Ref, beside: str = "") -> str:
        """What to call an object for this viewer. One in the namespace `beside` goes without its namespace."""
        if not self.sees(ref.namespace):
            return f"a job of the team {ref.namespace}" if self.names_teams else ANOTHER_TEAMS_JOB
        return ref.name if ref.namespace == beside else str(ref)


EVERYTHING = Scope(None)
