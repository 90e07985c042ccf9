"""Takes back the abandonment of a job that has turned up again, even from totals that are already rolled up."""

from collections import Counter, defaultdict
from collections.abc import Collection

import msgspec
from django.db.models import F

from dashboard.history.counting import tally, tally_by_submitter
from dashboard.history.evidence import Evidence
from dashboard.history.figures import spans_in
from dashboard.models import Interval, Total
from dashboard.models.bulk import batches, storable
from dashboard.records.periods import GRAINS, HOUR, Period, floor
from dashboard.records.spans import EVIDENCE, Span
from dashboard.records.tally import By, Key


def withdraw(cluster_id: int, keys: Collection[str]) -> None:
    """Deletes the abandonments with these keys, and subtracts them from the stored totals.

    Call it in a transaction that has written the cluster's History row, so that no roll-up commits meanwhile.
    """
    by_hour: defaultdict[int, list[Span]] = defaultdict(list)
    for batch in batches(map(storable, keys)):
        rows = Interval.objects.filter(cluster_id=cluster_id, key__in=batch)
        for data in rows.values_list("data", flat=True):
            span = msgspec.json.decode(data, type=Span)
            by_hour[floor("hour", span.start)].append(span)
        rows.delete()

    for start, spans in by_hour.items():
        for (by, key), count in _counted(cluster_id, Period(start, start + HOUR), spans).items():
            key_columns = {name: storable(value) for name, value in key._asdict().items()}
            totals = Total.objects.filter(cluster_id=cluster_id, grouping=by, **key_columns)
            for grain in GRAINS:  # a total that is not there yet will be made without them
                totals.filter(grain=grain, start=floor(grain, start)).update(abandoned=F("abandoned") - count)


def _counted(cluster_id: int, hour: Period, spans: list[Span]) -> Counter[tuple[By, Key]]:
    """What these abandonments added to each of the hour's totals."""
    evidence = Evidence(spans_in(cluster_id, hour, EVIDENCE))
    totals = tally(spans, hour.start, hour.end, evidence)
    totals["submitter"] = tally_by_submitter(spans, hour.start, hour.end, evidence)
    return Counter({(by, key): total.abandoned for by, tallies in totals.items() for key, total in tallies.items()})
