"""Works out each running job's present use from its stored series, and stores it."""

from collections.abc import Mapping, Sequence

import msgspec
from django.db.models import Q

from dashboard.history.use.days import series_in
from dashboard.models import JobUse
from dashboard.models.bulk import batches, storable, write_rows
from dashboard.records.periods import DAY, Period, floor
from integrations.usage.judging import may_be_idle_before, present_uses
from integrations.usage.pods import GpuPod
from integrations.usage.present import PresentUse
from integrations.usage.reading import Reading
from integrations.usage.series import Series

_COLUMNS = ("cluster_id", "key", "digest", "data", "namespace")


def judge_present(
    cluster_id: int, pods: Sequence[GpuPod], recent: Mapping[str, Series], reading: Reading | None, now: int
) -> list[PresentUse]:
    """`recent` has the series of yesterday and today. Earlier days are loaded only for jobs that were idle then."""
    uses = {use.key: use for use in present_uses(pods, recent, reading, now)}
    yesterday = floor("day", now - DAY)
    long_idle = {key for key, use in uses.items() if may_be_idle_before(use, yesterday)}
    whole: dict[str, Series] = {}
    for batch in batches(long_idle):
        since = min(uses[key].started for key in batch)
        whole |= series_in(cluster_id, Period(since, now + 1), Q(job__in=batch))
    their_pods = [pod for pod in pods if pod.holders[0].key in whole]
    uses |= {use.key: use for use in present_uses(their_pods, whole, reading, now)}
    return list(uses.values())


def write_present(cluster_id: int, uses: Sequence[PresentUse]) -> None:
    """Makes these the cluster's only rows. Call it in a transaction."""
    stored = JobUse.objects.filter(cluster_id=cluster_id)
    for batch in batches(set(stored.values_list("key", flat=True)) - {storable(use.key) for use in uses}):
        stored.filter(key__in=batch).delete()
    rows = ((cluster_id, storable(use.key), "", msgspec.json.encode(use), storable(use.ref.namespace)) for use in uses)
    write_rows(JobUse, _COLUMNS, rows, unique=_COLUMNS[:2])
