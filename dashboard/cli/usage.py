"""`queuesight usage`: what each running job's GPUs are doing, from one read of the cluster and of its Prometheus."""

from argparse import Namespace
from collections.abc import Mapping, Sequence

from dashboard.answers.usage_rows import usage_row
from dashboard.cli import printing, sources
from dashboard.config import environment, options, prometheus
from dashboard.records.periods import moment
from dashboard.records.scope import EVERYTHING
from dashboard.wording.gpu_use import SHARED, UNKNOWN, memory_words
from dashboard.wording.successors import successors_words
from integrations.activity import epoch
from integrations.cluster.errors import QueuesightError
from integrations.cluster.meta import keep_annotation
from integrations.cluster.objects import PODS
from integrations.members import Conventions
from integrations.people import with_people
from integrations.report import Ref
from integrations.schedulers import Schedulers
from integrations.units import counted, duration
from integrations.usage.once import Usage, measure
from integrations.usage.pods import GpuPod, gpu_pods
from integrations.usage.present import PresentUse
from integrations.whatif import Successors

SUCCESSORS_SECONDS = 5
_HEADERS = ("Job", "GPUs", "Busy", "GPU memory", "Idle since, UTC", "Idle GPU-hours", "Owner", "Would start")


def usage(arguments: Namespace) -> None:
    values = options.from_environment()
    if not prometheus.measures_use(values):
        raise QueuesightError("Give --prometheus-url, the address of a Prometheus that scrapes the GPUs' exporter.")
    if values["prometheus_url"]:
        prometheus.endpoint_of(values)  # so that a slip shows before the cluster is read
    submitter_key = environment.submitter_key()
    keep_annotation(submitter_key)
    schedulers, _ = sources.observe()
    pods = _pods_with_gpus(schedulers, submitter_key)
    found = measure(prometheus.connect(values, pods), pods, epoch(schedulers.now))
    idle = [use.ref for use in found.jobs if use.idle_seconds]
    successors = schedulers.successors(idle, SUCCESSORS_SECONDS) if idle else {}
    if arguments.output == "json":
        rows = [usage_row(use, successors.get(use.ref), EVERYTHING) for use in found.jobs]
        notes = [remark.text for remark in found.remarks]
        printing.print_json({"jobs": rows, "notes": notes, **sources.freshness(schedulers)})
    else:
        _show(found, successors)


def _pods_with_gpus(schedulers: Schedulers, submitter_key: str) -> list[GpuPod]:
    source = schedulers.snapshot.source(PODS)
    if not source.current:
        raise QueuesightError(f"Pods cannot be read, so samples cannot be matched to jobs. {source.error}")
    report = with_people(schedulers.analyse(), schedulers.kinds, Conventions(submitter_key=submitter_key))
    running = (pod for pod in source.items.values() if not pod.ended)
    return gpu_pods(running, report.jobs, schedulers.kinds, submitter_key)


def _show(found: Usage, successors: Mapping[Ref, Successors]) -> None:
    jobs = found.jobs
    if not jobs:
        printing.say("No running pod holds a GPU.")
    else:
        printing.say(_summary(jobs), "bold")
        printing.table(_HEADERS, (_cells(use, successors.get(use.ref)) for use in jobs))
    if any(use.shared for use in jobs):
        printing.say(f"Shared: {SHARED}", "dim")
    for remark in found.remarks:
        printing.say(remark.text, "yellow")


def _summary(jobs: Sequence[PresentUse]) -> str:
    idle = sum(use.devices for use in jobs if use.idle_seconds)
    unknown = sum(use.devices for use in jobs if use.unknown)
    held = f"{counted(sum(use.devices for use in jobs), 'GPU')} in {counted(len(jobs), 'running job')}"
    return f"{held}: {idle:,} in idle jobs, and {unknown:,} in jobs whose use is unknown."


def _cells(use: PresentUse, successors: Successors | None) -> list[str]:
    return [
        str(use.ref),
        f"{use.devices:,}{' shared' if use.shared else ''}",
        "unknown" if use.busy is None else f"{use.busy:.0%}",
        memory_words(use),
        _idleness(use),
        f"{use.idle_device_seconds / 3600:,.1f}" if use.idle_seconds else "",
        use.submitter or use.ref.namespace,
        successors_words(successors, EVERYTHING, use.ref.namespace) if successors else "",
    ]


def _idleness(use: PresentUse) -> str:
    if use.idle_since is None:
        return UNKNOWN[use.unknown]
    return f"{moment(use.idle_since):%m-%d %H:%M} ({duration(use.at - use.idle_since)})"
