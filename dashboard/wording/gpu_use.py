"""Words for what a job's GPUs are doing. None of them names another job, so a tenant may see them all."""

from integrations.units import figure
from integrations.usage.present import PresentUse, Unknown

TURN_ON = "GPU use is not measured. An admin can turn it on with --prometheus-url."
SHARED = "Its GPUs are shared with other pods, so the figures may include their work."
UNKNOWN: dict[Unknown, str] = {
    "": "",
    "unread": "Prometheus has not been read lately.",
    "starting": "Its pods are too new to have samples.",
    "no-samples": "Its GPUs have no recent samples.",
    "unnamed": "The samples do not name its pods.",
    "partly": "Only some of its GPUs have samples.",
    "shared": "Its GPU is time-sliced, and the samples name another pod.",
    "partition": "Only the first partition of an AMD GPU is measured.",
    "claims": "The samples do not name pods that use DRA.",
    "ambiguous": "The samples of other GPUs have its pods' names too.",
}


def memory_words(use: PresentUse) -> str:
    """The GPU memory in use, such as 12 GiB of 80 GiB, or "" if it is not known."""
    amounts = (amount for amount in (use.memory_bytes, use.memory_total_bytes) if amount is not None)
    return " of ".join(figure("memory", _rounded(amount)) for amount in amounts)


def _rounded(amount: int) -> int:
    unit = 2**30 if amount >= 2**30 else 2**20
    return round(amount / unit) * unit
