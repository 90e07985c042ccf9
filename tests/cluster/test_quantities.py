import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from integrations.cluster.pods import PodSpec, request_amounts
from integrations.cluster.quantity import to_amount, to_nanos, to_quantity, to_units


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        pytest.param("cpu", "500m", 500, id="millicores"),
        pytest.param("cpu", 1.5, 1500, id="a YAML number"),
        pytest.param("cpu", ".1", 100, id="no leading digit"),
        pytest.param("cpu", "1n", 1, id="a fraction of a millicore rounds up"),
        pytest.param("memory", "1.5Gi", 3 * 2**29, id="binary suffix"),
        pytest.param("memory", "2G", 2 * 10**9, id="decimal suffix"),
        pytest.param("memory", "12e6", 12_000_000, id="exponent"),
        pytest.param("memory", "1E", 10**18, id="a lone E is exa"),
        pytest.param("memory", "100m", 1, id="a fraction of a byte rounds up"),
        pytest.param("memory", "100Ei", 2**63 - 1, id="capped at int64"),
    ],
)
def test_quantities_are_read_as_kubernetes_reads_them(resource, quantity, amount):
    assert to_amount(resource, quantity) == amount


@pytest.mark.parametrize(
    "text", ["", "1K", "16GB", "1_000", "1,5", "NaN", "1 Gi", "Gi", "1e9999", "\u0661", "9" * 5000]
)
def test_what_kubernetes_refuses_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        to_nanos(text)


@given(st.sampled_from(["cpu", "memory", "nvidia.com/gpu"]), st.integers(0, 2**40), st.sampled_from([1, 1000, 2**20]))
def test_a_written_amount_reads_back_exactly(resource, amount, scale):
    assert to_amount(resource, to_quantity(resource, amount * scale)) == amount * scale


@given(st.integers(0, 10**12))
def test_an_amount_is_the_least_that_covers_its_quantity(nanos):
    assert 0 <= to_amount("cpu", f"{nanos}n") * 10**6 - nanos < 10**6


def test_outputs_give_cores_and_bytes():
    assert [to_units("cpu", 1500), to_units("cpu", 2000), to_units("memory", 1024)] == [1.5, 2, 1024]


def asks(cpu, **more):
    return {"resources": {"requests": {"cpu": cpu}}, **more}


def sidecar(cpu):
    return asks(cpu, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        pytest.param({"containers": [asks(1), asks(2)]}, 3000, id="containers add up"),
        pytest.param({"containers": [asks("500u"), asks("500u")]}, 1, id="rounded once, after adding"),
        pytest.param({"containers": [asks(1)], "initContainers": [asks(4), asks(3)]}, 4000, id="largest init counts"),
        pytest.param({"containers": [asks(1)], "initContainers": [sidecar(2)]}, 3000, id="a sidecar keeps running"),
        pytest.param({"initContainers": [sidecar(2), asks(4)]}, 6000, id="an init runs beside earlier sidecars"),
        pytest.param({"initContainers": [asks(4), sidecar(2)]}, 4000, id="but not beside later ones"),
        pytest.param({"containers": [asks(1)], **asks(5)}, 5000, id="a pod-level request replaces the sum"),
        pytest.param({"containers": [asks(1)], "overhead": {"cpu": "250m"}}, 1250, id="overhead is added"),
    ],
)
def test_a_pod_requests_its_peak(spec, millicores):
    assert request_amounts(msgspec.convert(spec, PodSpec)) == {"cpu": millicores}
