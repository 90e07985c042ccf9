"""The shapes of /api/v1/room."""

from ninja import Field, Schema

from dashboard.api.filters import Text
from dashboard.api.schemas import Dated, Number, Shape


class RoomFilter(Schema):
    cluster: Text = Field("", description="Needed if the caller sees several.")
    namespace: Text = Field("", description="By default the caller's only namespace, or else `default` if they see it.")


class JobSize(Shape):
    pods: int
    per_pod: Number
    beside: dict[str, Number] = Field(description="The whole cores and GiB that each pod could also ask for.")
    lands_on: str | None = Field(description="Another flavor, if Kueue would give the job that one.")
    summary: str


class PreemptingSize(JobSize):
    priority: int
    priority_class: str | None = Field(description="A WorkloadPriorityClass. Null for a job that names none.")
    stops: int = Field(description="How many jobs it would preempt.")


class Room(Shape):
    namespace: str
    queue: str = Field(description="The LocalQueue.")
    flavor: str
    resource: str
    total: Number | None = Field(description="The most that one job could take without preempting, by quota.")
    per_pod: Number | None = Field(description="What the freest node that could take it has. Null if not known.")
    cluster_queue: str
    sized: bool = Field(description="Whether sizes were sought. They are for a flavor's devices, or else its CPUs.")
    largest: JobSize | None = Field(description="The job with the most in all that would start at once.")
    largest_pods: JobSize | None = Field(description="The one with the most in each pod.")
    preempting: list[PreemptingSize] = Field(description="Larger jobs that would start, by rising priority.")
    binds: str = Field(description="What keeps a larger job from starting.")
    binds_summary: str
    node_selector: dict[str, str] = Field(description="With the next two, what the pods are taken to have.")
    tolerations: list[dict[str, str]]
    preferred_topology: str | None
    needs_summary: str = Field(description="Those three in words. Empty if the pods need none.")
    in_doubt: bool = Field(description="Whether something that is not modelled could change the figures.")
    notes: list[str]


class Rooms(Dated):
    room: list[Room]
    notes: list[str] = Field(description="What has no row, and why.")
