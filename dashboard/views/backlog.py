"""The totals that the overview and the fleet page share, from one pass over an index."""

from typing import Any

from django.db.models import Count, Max, Min, Sum

from dashboard import models
from dashboard.access.middleware import Request


class Backlog:
    def __init__(self, request: Request) -> None:
        jobs = models.Job.objects.countable_by(request.scope, request.cluster).filter(state__in=("waiting", "running"))
        sums = {"jobs": Count("*"), "asked": Sum("devices"), "oldest": Min("since"), "example": Max("pk")}
        self._groups: list[Any] = list(jobs.values("state", "cause", "action", "repeats").annotate(**sums).order_by())

    def totals(self) -> dict[str, Any]:
        waiting, running = (
            [each for each in self._groups if each["state"] == state and not each["repeats"]]
            for state in ("waiting", "running")
        )
        return {
            "waiting": sum(each["jobs"] for each in waiting),
            "needy": sum(each["jobs"] for each in waiting if each["action"] != "wait"),
            "running": sum(each["jobs"] for each in running),
            "waiting_devices": sum(each["asked"] for each in waiting),
            "running_devices": sum(each["asked"] for each in running),
            "oldest": min((each["oldest"] for each in waiting), default=None),
        }

    def by_cause(self) -> list[dict[str, Any]]:
        """The largest first. A job under two schedulers counts under the cause that each gives."""
        causes: dict[str, dict[str, Any]] = {}
        for each in self._groups:
            if each["state"] == "waiting":
                row = causes.setdefault(each["cause"], {**each, "jobs": 0, "asked": 0})
                row |= {name: row[name] + each[name] for name in ("jobs", "asked")}
        return sorted(causes.values(), key=lambda row: (-row["jobs"], -row["asked"], row["cause"]))

    @property
    def needy_causes(self) -> set[str]:
        return {each["cause"] for each in self._groups if each["action"] != "wait"}
