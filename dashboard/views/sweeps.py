"""The rows of the waiting page, of which some are sweeps that open."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from dashboard import models
from dashboard.access.middleware import Request
from dashboard.answers.listing import ListedJob, list_jobs
from dashboard.answers.sweeps import Folded, Sweep
from integrations.units import counted, words

MOST_OPEN = 10


@dataclass
class Entry:
    """A job, or with `sweep` a job that stands in for one."""

    row: ListedJob
    sweep: Sweep | None = None
    name: str = ""
    size: str = ""
    is_open: bool = False
    inside: list[ListedJob] = field(default_factory=list)
    toggle_address: str = ""  # of this page, with the sweep opened or closed
    list_address: str = ""  # of the list of its jobs


def entries_for(request: Request, folded: Folded, shown: Sequence[models.Job], since: datetime | None) -> list[Entry]:
    """A page of rows. `since` is when the viewer last looked."""
    sweeps = folded.sweeps_among(shown, since)
    opened = [fold for fold in dict.fromkeys(request.GET.getlist("open")) if fold in sweeps][-MOST_OPEN:]
    entries = []
    for stored, row in zip(shown, list_jobs(request.scope, request.cluster, shown), strict=True):
        sweep = sweeps.get(stored.fold)
        if sweep is None:
            entries.append(Entry(row))
            continue
        is_open = sweep.fold in opened
        entry = Entry(
            row=row,
            sweep=sweep,
            name=stored.sweep,
            size=_size_words(sweep),
            is_open=is_open,
            inside=list_jobs(request.scope, request.cluster, folded.first_inside(sweep.fold)) if is_open else [],
            toggle_address=_toggle_address(request, opened, sweep.fold),
            list_address=_list_address(request, stored),
        )
        entries.append(entry)
    return entries


def _size_words(sweep: Sweep) -> str:
    if sweep.devices:
        return counted(int(sweep.devices), "accelerator")
    return words("cpu", int(sweep.millicores)) if sweep.millicores else ""


def _toggle_address(request: Request, opened: list[str], fold: str) -> str:
    query = request.GET.copy()
    query.setlist("open", [each for each in opened if each != fold] if fold in opened else [*opened, fold])
    return f"{request.path}?{query.urlencode()}".removesuffix("?")


def _list_address(request: Request, job: models.Job) -> str:
    query = request.GET.copy()
    for name in ("page", "open"):
        query.pop(name, None)
    for name in ("sweep", "namespace", "queue", "cause", "action"):
        query[name] = getattr(job, name)
    return f"?{query.urlencode()}"
