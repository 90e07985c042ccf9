"""Every suite, by name."""

from benchmarks.agreement.suites import (
    admission,
    checks,
    devices,
    elastic,
    fixes,
    freed,
    kinds,
    pod_makers,
    replays,
    resource_quotas,
    room,
    topology,
    triage,
    usage_order,
)

SUITES = {
    suite.name: suite
    for suite in (
        admission.ADMISSION,
        admission.FAIR_SHARING,
        topology.TOPOLOGY,
        room.ROOM,
        freed.FREED,
        fixes.FIXES,
        triage.TRIAGE,
        replays.REPLAYS,
        devices.CLAIMS,
        devices.EXTENDED_RESOURCES,
        elastic.ELASTIC,
        usage_order.USAGE_ORDER,
        checks.CHECKS,
        kinds.TRAIN_JOB,
        kinds.APP_WRAPPERS,
        kinds.SPARK_APPLICATION,
        pod_makers.POD_MAKERS,
        resource_quotas.RESOURCE_QUOTAS,
    )
}
