"""The sentence and the next step for each of Kueue's causes."""

from dashboard.wording import applications, workers

# By "cause" or "cause/variant": the sentence, then the next step. Fields come from `causes._fields`.
TEXTS = {
    "stranded": (
        "Kueue holds it, but no controller will ever look at it, so it will never start.",
        "Bring its kind and namespace under Kueue, or resubmit it unsuspended and without a queue.",
    ),
    "stranded/not-selected": (
        "Kueue's webhook held it, but Kueue's controller skips the namespace {namespace}, so it will never start.",
        "Make the namespace match managedJobsNamespaceSelector, or resubmit without the queue label.",
    ),
    "stranded/implicit-pod": (
        "Kueue gated this pod, but the pod integration is on only for Deployments and the like, so it will "
        "never start.",
        "Add pod to integrations.frameworks and restart Kueue.",
    ),
    "stranded/off": (
        "It is held, but Kueue's integration for this kind is off, so nothing will ever start it.",
        "Add the kind to integrations.frameworks and restart Kueue, or unsuspend it.",
    ),
    "priority-class-missing": (
        "Its {kind} {name} does not exist, so Kueue makes no Workload for it.",
        "Resubmit with a priority class that exists, or have this one created.",
    ),
    "pod-group-incomplete": (
        "The pod group {name} has {made} of its {pods} pods. Kueue queues it only once all exist.",
        "Create the other pods, or correct pod-group-total-count.",
    ),
    "workload-not-created": (
        "It was held {age} ago, but Kueue has made no Workload for it, and nothing that can be read says why.",
        "Look at its events, and at the log of Kueue's controller.",
    ),
    "workload-not-created/controller-down": (
        "It is held, and Kueue's controller is not running to make its Workload.",
        "Bring Kueue's controller back.",
    ),
    "workload-not-created/pod-sets": (
        "It has {count} kinds of pod, and a Workload may have only {most}, so Kueue cannot make one.",
        "Merge roles that have the same pod template, or split the job.",
    ),
    "workload-not-created/prebuilt": (
        "It names the prebuilt Workload {name}, which does not exist.",
        "Create that Workload, or resubmit without the prebuilt-workload-name label.",
    ),
    "local-queue-missing": (
        "There is no queue named {local_queue} in {namespace}. {present}",
        "Label it with a queue that exists, or have this LocalQueue created.",
    ),
    "local-queue-missing/unnamed": (
        "Kueue holds it although it names no queue, and {namespace} has no default one. {present}",
        "Label it with a queue, or have a LocalQueue named default created.",
    ),
    "local-queue-stopped": (
        "Its LocalQueue, {local_queue}, is stopped ({policy}).",
        "Set the LocalQueue's stopPolicy to None.",
    ),
    "cluster-queue-missing": (
        "Its LocalQueue, {local_queue}, points at the ClusterQueue {queue}, which does not exist.",
        "Create the ClusterQueue, or recreate the LocalQueue to point at another.",
    ),
    "cluster-queue-stopped": (
        "The ClusterQueue {queue} is stopped ({policy}).",
        "Set the ClusterQueue's stopPolicy to None.",
    ),
    "cluster-queue-inactive/flavor": (
        "{queue} admits nothing, because its flavor {name} does not exist.",
        "Create the ResourceFlavor, or take it out of the queue.",
    ),
    "cluster-queue-inactive/topology": (
        "{queue} admits nothing, because one of its flavors names the Topology {name}, which does not exist.",
        "Create the Topology.",
    ),
    "cluster-queue-inactive/check-missing": (
        "{queue} admits nothing, because its admission check {name} does not exist.",
        "Create the AdmissionCheck, or take it out of the queue.",
    ),
    "cluster-queue-inactive/check-inactive": (
        "{queue} admits nothing, because its admission check {name} is not active.",
        "Start the check's controller or correct its parameters, or take it out of the queue.",
    ),
    "cluster-queue-inactive/cycle": (
        "{queue} admits nothing, because its cohorts form a cycle.",
        "Remove the parent of one cohort in the cycle.",
    ),
    "cluster-queue-inactive/terminating": (
        "{queue} is being deleted, and admits nothing more.",
        "Move the job to another queue.",
    ),
    "cluster-queue-inactive": (
        "{queue} admits nothing: Kueue marks it inactive ({name}).",
        "Read the ClusterQueue's Active condition.",
    ),
    "deactivated": (
        "It was deactivated, and stays out of the queue until it is reactivated.",
        "Set spec.active to true on its Workload.",
    ),
    "deactivated/time-limit": (
        "It ran past its maximum execution time, so Kueue deactivated it.",
        "Resubmit with a longer max-exec-time-seconds, or reactivate its Workload.",
    ),
    "deactivated/retries": (
        "Its pods failed to become ready too many times, so Kueue deactivated it.",
        "Find out why its pods do not start, then reactivate its Workload.",
    ),
    "deactivated/check": (
        "An admission check rejected it, so Kueue deactivated it.",
        "Settle what the check wants, then reactivate its Workload.",
    ),
    "on-hold": ("It is on hold, and stays out of the queue until its owner resumes it.", "Resume the job."),
    "on-hold/scaled-to-zero": (
        "It is scaled to zero, so its Workload is on hold and takes no quota.",
        "Scale it up when it is wanted.",
    ),
    "replacement-pods-missing": (
        "Its pods were stopped, and Kueue will not queue it again until they are recreated.",
        "Delete the stopped pods and create them again.",
    ),
    "backoff": ("It was evicted, and is kept out of the queue {until}.", "Kueue queues it again by itself."),
    "backoff/pods": (
        "Its pods did not become ready in time, so it was evicted and is kept out of the queue {until}.",
        "Kueue queues it again by itself. Check its images and volumes, or it will fail the same way.",
    ),
    "backoff/check": (
        "An admission check asked for a retry, so it is kept out of the queue {until}.",
        "Kueue queues it again by itself.",
    ),
    "admission-gated": (
        "It is kept out of the queue until {name} lifts its gate.",
        "Whoever runs that controller removes the admission-gated-by annotation.",
    ),
    "namespace-not-allowed": (
        "{queue} does not accept jobs from {namespace}{unmet}.",
        "Label the namespace or widen the queue's namespaceSelector, or use another queue.",
    ),
    "namespace-not-allowed/no-selector": (
        "{queue} has no namespaceSelector, which in Kueue means that it accepts no namespace.",
        "Give the queue a namespaceSelector; an empty one accepts all.",
    ),
    "invalid-request/max": (
        "Its {part} asks for {amount}, above this namespace's maximum of {bound}.",
        "Resubmit within the LimitRange.",
    ),
    "invalid-request/min": (
        "Its {part} asks for {amount}, below this namespace's minimum of {bound}.",
        "Resubmit within the LimitRange.",
    ),
    "invalid-request/limit": (
        "Its {part} requests {amount}, above its own limit of {bound}.",
        "Resubmit with a limit at least as high as the request.",
    ),
    "resource-not-covered": (
        "It asks for {resources}, for which {queue} has no quota at all.",
        "Resubmit without it or to another queue, or have quota for it added.",
    ),
    "no-matching-flavor": (
        "",
        "Resubmit with a selector and tolerations that suit one of them.",
    ),
    "exceeds-capacity": ("", "Resubmit it smaller or to a larger queue, or have the quota raised."),
    "awaiting-preemption": (
        "Kueue has preempted {others} for it. It starts once those pods have stopped.",
        "Nothing to do, unless those pods never stop.",
    ),
    "quota-exhausted": ("", "It starts when enough quota comes free."),
    "topology-no-fit": (
        "Quota alone is not enough: on {flavor}, {where} has {room} now.",
        "It starts when enough nodes come free together.",
    ),
    "topology-no-fit/never": (
        "On the ready nodes of {flavor}, {where} is too small for it even when empty. It has {room} now.",
        "Resubmit with fewer or smaller pods, or with a preferred or wider topology level.",
    ),
    "topology-no-fit/occupied": (
        "On {flavor}, {where} has {room} now, and pods that Kueue did not place take too much of the nodes.",
        "It starts only if those pods end, which system pods may never do. Kueue cannot preempt them.",
    ),
    "topology-no-fit/two-flavors": (
        "Its pods need both {flavor} and {name}, and Kueue can place them on only one flavor that has a topology.",
        "Put those resources in one resource group.",
    ),
    "topology-no-fit/no-nodes": (
        "No ready node of {flavor} carries the labels of every level of its topology.",
        "Label the nodes for each level, or correct the Topology.",
    ),
    "behind-head": (
        "{queue} admits strictly in order, and {others} is ahead and does not fit yet.",
        "It is tried once the jobs ahead have started.",
    ),
    "behind-head/stuck": (
        "{queue} admits strictly in order, and {others} is ahead and can never fit, so nothing behind it starts.",
        "Correct or deactivate the job at the head, or make the queue BestEffortFIFO.",
    ),
    "behind-head/preemptor": (
        "{queue} tries nothing else while it waits for preemptions on behalf of {others}.",
        "It is tried once that job has started.",
    ),
    "reserved-for-other": (
        "The quota that it needs looks free, but is kept for {others}, which heads the queue that has first "
        "claim on it.",
        "It starts after that job does, if enough is left.",
    ),
    "waiting-for-pods-ready": (
        "It fits, but Kueue admits nothing until the pods of {others} are ready.",
        "It starts when those pods are ready or time out.",
    ),
    "not-yet-evaluated": ("It fits, and should be admitted at Kueue's next pass.", "Nothing to do."),
    "not-yet-evaluated/new": ("It has just been created, and Kueue has yet to make its Workload.", "Nothing to do."),
    "not-yet-evaluated/controller-down": (
        "It fits, but Kueue's controller is not running to admit it.",
        "Bring Kueue's controller back.",
    ),
    "admission-check-pending": (
        "It holds its quota, and waits for the admission check {names}.",
        "The check's controller has to answer.",
    ),
    "admission-check-pending/passed": (
        "It holds its quota and no check is pending, but Kueue has yet to mark it admitted.",
        "Nothing to do, as long as Kueue's controller is running.",
    ),
    "admission-check-pending/topology": (
        "It holds its quota, and waits for Kueue to place it on nodes.",
        "It starts once the nodes exist.",
    ),
    "pods-not-created": (
        "It is admitted and holds quota, but only {made} of its {pods} pods exist.",
        "Look at its events, and check that the operator for its kind is running.",
    ),
    "pods-not-created/resource-quota": (
        "It is admitted and holds quota, but a ResourceQuota in {namespace} refuses its pods ({made} of {pods} exist).",
        "Raise the ResourceQuota, or resubmit it smaller.",
    ),
    "pods-not-created/refused": (
        "It is admitted and holds quota, but Kubernetes refuses to create its pods ({made} of {pods} exist).",
        "Correct what its FailedCreate event names, and resubmit.",
    ),
    "pods-gated": (
        "It is admitted and holds quota, but the scheduling gate {names}, which is not Kueue's, still holds "
        "{some_pods}.",
        "Whoever set that gate has to remove it.",
    ),
    "pods-gated/own-gate": (
        "It is admitted and holds quota, but Kueue has not lifted its own gate from {some_pods}.",
        "Look in Kueue's log for a refused pod update, and check that Kueue manages this namespace.",
    ),
    "pods-unschedulable": (
        "It is admitted and holds quota, but the scheduler finds no node for {some_pods}.",
        "Read the scheduler's message on its pods.",
    ),
    "pods-unschedulable/no-node": (
        "It is admitted and holds quota, but no node matches its pods ({names}).",
        "Add such nodes, or correct the flavor's nodeLabels. An autoscaler may be adding them.",
    ),
    "pods-unschedulable/closed": (
        "It is admitted and holds quota, but every matching node is tainted, cordoned or not ready.",
        "Repair the nodes, or add their taints and tolerations to the flavor.",
    ),
    "pods-unschedulable/too-big": (
        "It is admitted and holds quota, but each pod needs {amount}, and the largest matching node has {bound}.",
        "Resubmit with smaller pods, or add larger nodes.",
    ),
    "pods-unschedulable/fragmented": (
        "It is admitted, but each pod needs {amount} on one node. {total} are free in all, at most {bound} on any one.",
        "It starts when one node has room. Topology-aware scheduling prevents this.",
    ),
    "pods-unschedulable/full": (
        "It is admitted, but the nodes are full: each pod needs {amount}, and {total} are free in all.",
        "It starts when nodes come free. The quota may be higher than what the nodes have.",
    ),
    "pods-unschedulable/untried": (
        "It is admitted and holds quota, but no scheduler has looked at {some_pods}.",
        "Check that its scheduler is running.",
    ),
    "pods-not-starting": (
        "It is placed, but {some_pods} cannot start ({name}).",
        "Read the messages on its pods.",
    ),
    "pods-not-starting/image": (
        "It is placed, but its image cannot be pulled ({name}).",
        "Check the image's name, tag and pull secret.",
    ),
    "pods-not-starting/volume": (
        "It is placed, but a volume cannot be mounted ({name}).",
        "Check its volumes, in its events.",
    ),
    "unknown": ("Why it waits is unknown.{says}", "Go by Kueue's message."),
    "unknown/unread": (
        "Why it waits is unknown, because {kind} objects could not be read.{says}",
        "The Health page says what is missing.",
    ),
    "unknown/malformed": (
        "Why it waits is unknown, because its Workload could not be decoded: {error}.",
        "Correct that field.",
    ),
    "unknown/unmodelled": (
        "It uses a feature that Queuesight does not model, so why it waits is unknown.{says}",
        "Go by Kueue's message.",
    ),
    "unknown/disagrees": (
        "By Queuesight's model it fits, yet Kueue has not admitted it, so the cause is unknown.{says}",
        "Go by Kueue's message.",
    ),
    "unknown/preemption-gated": (
        "It needs to preempt, and a preemption gate is closed.{says}",
        "The gate's controller has to open it.",
    ),
    "unknown/too-deep": ("Its cohorts are nested too deeply to be analysed.{says}", "Go by Kueue's message."),
    "unknown/pods-unknown": (
        "Kueue would queue it, but the pods of this kind cannot be worked out from the manifest.",
        "Forecast its Workload instead.",
    ),
    **applications.TEXTS,
    **workers.TEXTS,
}
