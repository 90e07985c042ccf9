"""Which resources are GPUs, or parts of one."""

import re
from collections.abc import Mapping
from functools import lru_cache

_GPU = re.compile(
    r"""
    (.*[/-])?gpus?                               # nvidia.com/gpu, amd.com/gpu, and most names for DRA's devices
    | gpu\.(nvidia|amd)\.com                     # DRA's device classes
    | nvidia\.com/mig-.+
    | nvidia\.com/([a-z]+[-_])*(g?[abhltv]|g[dv]|rtx)-?[1-9]\d*[a-z]?([-_][a-z0-9]+)*  # a model, such as a100
    | amd\.com/[a-z]px[_-]nps\d                  # a partition
    | gpu\.intel\.com/(i915|xe)
    """,
    re.VERBOSE | re.IGNORECASE,
)
SHARED_SUFFIX = ".shared"  # NVIDIA's device plugin may add it to a resource that is time-sliced


@lru_cache(maxsize=1024)
def is_gpu(resource: str) -> bool:
    """Whether a resource counts GPUs. Network cards and amounts of GPU memory, which share their prefixes, do not."""
    return _GPU.fullmatch(resource.removesuffix(SHARED_SUFFIX)) is not None


def gpus_in(amounts: Mapping[str, int]) -> int:
    return sum(amount for resource, amount in amounts.items() if is_gpu(resource))
