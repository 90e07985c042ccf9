"""The stored shapes of jobs. Each is kept once, under a digest that the jobs' histories name."""

from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b

from dashboard.models import JobShape
from dashboard.models.bulk import write_rows
from integrations.kueue.api import PodSet
from integrations.kueue.simulation.shapes import decode_shape

_COLUMNS = ("cluster_id", "key", "data", "named_at")


@lru_cache(maxsize=1024)
def shape_key(shape: bytes) -> str:
    return blake2b(shape, digest_size=12).hexdigest()


def write_shapes(cluster_id: int, shapes: Mapping[str, bytes], now: int) -> None:
    """Stores shapes by their keys. One that is stored already is dated anew, so that no pruning under way takes it."""
    rows = ((cluster_id, key, shape, now) for key, shape in shapes.items())
    write_rows(JobShape, _COLUMNS, rows, unique=("cluster_id", "key"))


def load_shapes(cluster_id: int) -> dict[str, tuple[PodSet, ...]]:
    """The pod sets of each of a cluster's stored shapes, by its key."""
    rows = JobShape.objects.filter(cluster_id=cluster_id).values_list("key", "data")
    return {key: decode_shape(bytes(data)) for key, data in rows.iterator()}
