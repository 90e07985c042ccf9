"""What the labels of NVIDIA's dcgm-exporter and AMD's device-metrics-exporter say of a device and its pod."""

from collections.abc import Container, Mapping

Labels = Mapping[str, str]
PodName = tuple[str, str]  # its namespace and name

KEPT_LABELS = (
    *("namespace", "pod", "exported_namespace", "exported_pod", "pod_namespace", "pod_name"),
    *("exported_pod_namespace", "exported_pod_name", "pod_uid", "pod_uuid", "Hostname", "hostname"),
    *("UUID", "uuid", "gpu", "GPU_I_ID", "vgpu"),  # NVIDIA's
    *("serial_number", "gpu_id", "gpu_partition_id", "gpu_compute_partition_type"),  # AMD's
)
_SPELLINGS = (("pod_namespace", "pod_name"), ("namespace", "pod"))


def pod_of(labels: Labels, known: Container[PodName]) -> PodName | None:
    """The pod that a series is about, if it is one of these.

    Where a scraper adds the exporter's own pod or namespace, Prometheus moves the sample's to exported_*.
    The scraper may also have added the other spelling, so both are tried.
    """
    for namespace_label, pod_label in _SPELLINGS:
        if pod := labels.get("exported_" + pod_label) or labels.get(pod_label):
            namespace = labels.get("exported_" + namespace_label) or labels.get(namespace_label, "")
            if (namespace, pod) in known:
                return namespace, pod
    return None


def pod_uid_of(labels: Labels) -> str:
    return labels.get("pod_uid") or labels.get("pod_uuid", "")


def host_of(labels: Labels) -> str:
    """The node's name, or in some set-ups that of the exporter's pod."""
    return labels.get("Hostname") or labels.get("hostname", "")


def device_of(labels: Labels) -> str:
    """What tells a device from the others on its node, whoever scraped it and however often the exporter restarted."""
    if uuid := labels.get("UUID") or labels.get("uuid") or labels.get("gpu"):
        return f"{uuid}/{labels.get('GPU_I_ID', '')}"
    return f"{labels.get('serial_number', '')}/{labels.get('gpu_id', '')}/{labels.get('gpu_partition_id', '')}"


def is_later_partition(labels: Labels) -> bool:
    """Whether it is a partition of AMD's other than the first. Those have no activity of their own, and may give 0."""
    return labels.get("gpu_partition_id", "") not in ("", "0", "NA")


def is_of_shared_gpu(labels: Labels) -> bool:
    """Whether it is of one replica of a time-sliced GPU, or of a GPU of AMD's that is split into partitions."""
    return "vgpu" in labels or labels.get("gpu_compute_partition_type", "").lower() in ("dpx", "tpx", "qpx", "cpx")
