"""What an admin should know about the samples: why some jobs are not measured, and how to have them measured."""

from collections import defaultdict
from collections.abc import Iterable

from integrations.report import Check
from integrations.units import counted, listing
from integrations.usage.present import PresentUse, Unknown
from integrations.usage.queries import AMD_USE, NVIDIA_ENGINE, NVIDIA_USE, Prometheus
from integrations.usage.reading import Reading

_NAME = "GPU samples"
_NAME_PODS = (
    "Run dcgm-exporter with DCGM_EXPORTER_KUBERNETES=true, give either exporter the kubelet's pod-resources socket, "
    "and let no relabelling drop or overwrite its pod and namespace labels."
)
_ADVICE: dict[Unknown, str] = {
    "no-samples": "No samples of late for {jobs}. Check that the exporter runs on every GPU node, and is scraped.",
    "unnamed": "Samples come from the nodes of {jobs}, but name no pod of theirs. " + _NAME_PODS,
    "partly": "Only some devices have samples in {jobs}. Check the exporter on each of their nodes.",
    "shared": "A time-sliced GPU names only one of its pods, which leaves out {jobs}. "
    "Run dcgm-exporter with KUBERNETES_VIRTUAL_GPUS=true.",
    "partition": "AMD's exporter measures only a GPU's first partition, which leaves out {jobs}.",
    "claims": "No samples name the pods of {jobs}, whose devices come through DRA. "
    "Run dcgm-exporter with KUBERNETES_ENABLE_DRA=true.",
    "ambiguous": "More devices name the pods of {jobs} than they hold. "
    "If several clusters share this Prometheus, set --prometheus-selector.",
}


def remarks_on(prometheus: Prometheus, reading: Reading, uses: Iterable[PresentUse]) -> list[Check]:
    """A check for each reason why the use of some jobs is unknown."""
    if not reading.has_samples:
        selector = f" that match {{{','.join(prometheus.matchers)}}}" if prometheus.matchers else ""
        text = (
            f"{prometheus.name} has no samples of late of {NVIDIA_USE}, {NVIDIA_ENGINE} or {AMD_USE}{selector}, "
            "so use is unknown. Check that it scrapes NVIDIA's dcgm-exporter or AMD's device-metrics-exporter."
        )
        return [Check(_NAME, "problem" if reading.pods else "note", text)]
    names: defaultdict[Unknown, list[str]] = defaultdict(list)
    for use in uses:
        names[use.unknown].append(str(use.ref))
    if names["unnamed"] and not reading.names_pods:
        text = f"The samples name no pod that holds GPUs in this cluster, so use is unknown. {_NAME_PODS}"
        return [Check(_NAME, "problem", text)]
    return [Check(_NAME, "note", text.format(jobs=_jobs(names[code]))) for code, text in _ADVICE.items() if names[code]]


def _jobs(names: list[str]) -> str:
    distinct = sorted(set(names))
    return distinct[0] if len(distinct) == 1 else f"{counted(len(distinct), 'job')} ({listing(distinct)})"
