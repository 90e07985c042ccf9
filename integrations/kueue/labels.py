"""The labels, annotations and gates that Kueue reads or writes."""

GROUP = "kueue.x-k8s.io"
VISIBILITY_GROUP = f"visibility.{GROUP}"

# On jobs, pods and Workloads.
QUEUE = f"{GROUP}/queue-name"
MANAGED = f"{GROUP}/managed"
JOB_UID = f"{GROUP}/job-uid"
PREBUILT_WORKLOAD = f"{GROUP}/prebuilt-workload-name"
PRIORITY_CLASS = f"{GROUP}/priority-class"
PRIORITY_BOOST = f"{GROUP}/priority-boost"
MIN_PARALLELISM = f"{GROUP}/job-min-parallelism"
COMPLETIONS_FOLLOW = f"{GROUP}/job-completions-equal-parallelism"
MAX_EXECUTION_TIME = f"{GROUP}/max-exec-time-seconds"
ELASTIC_JOB = f"{GROUP}/elastic-job"
REPLACED_SLICE = f"{GROUP}/workload-slice-replacement-for"
ADMISSION_GATED_BY = f"{GROUP}/admission-gated-by"
SUSPENDING_PARENT = f"{GROUP}/pod-suspending-parent"
POD_GROUP = f"{GROUP}/pod-group-name"
POD_GROUP_SIZE = f"{GROUP}/pod-group-total-count"
POD_GROUP_FAST = f"{GROUP}/pod-group-fast-admission"
ADMISSION_GATE = f"{GROUP}/admission"
ROLE_HASH = f"{GROUP}/role-hash"
TOPOLOGY_GATE = f"{GROUP}/topology"

# For topology-aware scheduling, on pods and pod templates.
TOPOLOGY_POD = f"{GROUP}/tas"
REQUIRED_TOPOLOGY = f"{GROUP}/podset-required-topology"
PREFERRED_TOPOLOGY = f"{GROUP}/podset-preferred-topology"
UNCONSTRAINED_TOPOLOGY = f"{GROUP}/podset-unconstrained-topology"
SLICE_TOPOLOGY = f"{GROUP}/podset-slice-required-topology"
SLICE_SIZE = f"{GROUP}/podset-slice-size"
SLICE_LAYERS = f"{GROUP}/podset-slice-required-topology-constraints"
POD_SET_GROUP = f"{GROUP}/podset-group-name"
POD_SET = f"{GROUP}/podset"

PROVISIONING = f"{GROUP}/provisioning-request"  # the controller of the admission checks that provision nodes

DEFAULT_QUEUE = "default"  # the LocalQueue that Kueue gives to a job that names none
DEFAULT_PRIORITY_CLASS = "default"  # the WorkloadPriorityClass that Kueue may give to a job that names none
