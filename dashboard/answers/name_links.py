"""Which of the names on a page have a page of their own that the viewer may open."""

from collections.abc import Collection

from django.urls import reverse

from dashboard import models
from dashboard.answers.queues import visible_flavors, visible_queues
from dashboard.links.jobs import ref_url
from dashboard.records.scope import Scope
from dashboard.wording.names import Name
from integrations.report import Ref


def name_links(names: Collection[Name], scope: Scope, cluster: models.Cluster) -> dict[Name, str]:
    """The path for each name that has one. What is out of the viewer's scope is like what does not exist."""
    names = [name for name in names if "\0" not in name.text]  # Postgres refuses it in a query
    queues = visible_queues(scope, cluster).filter(is_group=False, name__in=_texts(names, "queue"))
    flavors = visible_flavors(scope, cluster).filter(key__in=_texts(names, "flavor"))
    links = {Name("queue", name): reverse("queue", args=[name]) for name in queues.values_list("name", flat=True)}
    links |= {Name("flavor", name): reverse("flavor", args=[name]) for name in flavors.values_list("key", flat=True)}
    jobs = _jobs_with_a_page({name.ref for name in names if name.ref}, scope, cluster)
    return links | {name: ref_url(name.ref) for name in names if name.ref and name.ref in jobs}


def _texts(names: Collection[Name], kind: str) -> list[str]:
    return [name.text for name in names if name.kind == kind]


def _jobs_with_a_page(refs: set[Ref], scope: Scope, cluster: models.Cluster) -> set[Ref]:
    """Those of the jobs that are in the cluster or in its history. Django sends no query for an empty list."""
    live = models.Job.objects.visible_to(scope, cluster)
    past = models.PastJob.objects.visible_to(scope, cluster).exclude(state="replaced")
    missing = set(refs)
    for rows in (live, past):
        namesakes = rows.filter(
            namespace__in={ref.namespace for ref in missing}, name__in={ref.name for ref in missing}
        )
        missing -= {Ref(*columns) for columns in namesakes.values_list("namespace", "kind", "name")}
    return refs - missing
