"""Words for a job that is in no queue: it has no Workload, or something keeps its Workload out."""

from dashboard.wording.cause_words.placeholders import other_jobs
from dashboard.wording.cause_words.records import CauseWords, Text, Wait
from dashboard.wording.names import queue_name


def _terminating(wait: Wait) -> str:
    text = f"{queue_name(wait.job.queue)} is being deleted, and admits nothing more."
    if not wait.blocker.others:
        return text
    return f"{text} It cannot go while its quota is held by {other_jobs(wait)}."


WORDS = (
    CauseWords(
        code="stranded",
        title="Stranded",
        text=Text(
            "Kueue holds it, but no controller will ever look at it, so it will never start.",
            "Bring its kind and namespace under Kueue, or resubmit it unsuspended and without a queue.",
        ),
        variants={
            "not-selected": Text(
                "Kueue's webhook held it, but Kueue's controller skips the namespace {namespace}, "
                "so it will never start.",
                "Make the namespace match managedJobsNamespaceSelector, or resubmit without the queue label.",
            ),
            "implicit-pod": Text(
                "Kueue gated this pod, but the pod integration is on only for Deployments and the like, "
                "so it will never start.",
                "Add pod to integrations.frameworks and restart Kueue.",
            ),
            "out-of-sync": Text(
                "It differs from the Workload that was made for it beforehand, so Kueue has finished that Workload as "
                "OutOfSync. The job itself has not finished, and will never start.",
                "Compare their pod templates: a webhook may have changed the job's. Then submit both again.",
            ),
            "failed-to-start": Text(
                "Kueue admitted it but could not start it, and has finished its Workload as FailedToStart. The job "
                "itself has not finished, and will never start.",
                "Correct what its Workload's Finished condition names, and resubmit.",
            ),
            "off": Text(
                "It is held, but Kueue's integration for this kind is off, so nothing will ever start it.",
                "Add the kind to integrations.frameworks and restart Kueue, or unsuspend it.",
            ),
        },
    ),
    CauseWords(
        code="priority-class-missing",
        title="Priority class missing",
        text=Text(
            "Its {kind} {name} does not exist, so Kueue makes no Workload for it.",
            "Resubmit with a priority class that exists, or have this one created.",
        ),
    ),
    CauseWords(
        code="pod-group-incomplete",
        title="Pod group incomplete",
        text=Text(
            "The pod group {name} has {made} of its {pods} pods. Kueue queues it only once all exist.",
            "Create the other pods, or correct pod-group-total-count.",
        ),
    ),
    CauseWords(
        code="workload-not-created",
        title="No Workload",
        text=Text(
            "It was held {age} ago, but Kueue has made no Workload for it, and nothing that can be read says why.",
            "Look at its events, and at the log of Kueue's controller.",
        ),
        variants={
            "controller-down": Text(
                "It is held, and Kueue's controller is not running to make its Workload.",
                "Bring Kueue's controller back.",
            ),
            "pod-sets": Text(
                "It has {count} kinds of pod, and a Workload may have only {most}, so Kueue cannot make one.",
                "Merge roles that have the same pod template, or split the job.",
            ),
            "prebuilt": Text(
                "It names the prebuilt Workload {name}, which does not exist.",
                "Create that Workload, or resubmit without the prebuilt-workload-name label.",
            ),
        },
    ),
    CauseWords(
        code="local-queue-missing",
        title="No such queue",
        text=Text(
            "There is no queue named {local_queue} in {namespace}. {present}",
            "Label it with a queue that exists, or have this {term.local_queue} created.",
        ),
        variants={
            "unnamed": Text(
                "Kueue holds it although it names no queue, and {namespace} has no default one. {present}",
                "Label it with a queue, or have a {term.local_queue} named default created.",
            ),
        },
    ),
    CauseWords(
        code="local-queue-stopped",
        title="{term.local_queue} stopped",
        text=Text(
            "Its {term.local_queue}, {local_queue}, is stopped ({policy}).",
            "Set the {term.local_queue}'s stopPolicy to None.",
        ),
    ),
    CauseWords(
        code="cluster-queue-missing",
        title="{term.cluster_queue} missing",
        text=Text(
            "Its {term.local_queue}, {local_queue}, points at the {term.cluster_queue} {queue}, which does not exist.",
            "Create the {term.cluster_queue}, or recreate the {term.local_queue} to point at another.",
        ),
    ),
    CauseWords(
        code="cluster-queue-stopped",
        title="{term.cluster_queue} stopped",
        text=Text(
            "The {term.cluster_queue} {queue} is stopped ({policy}).",
            "Set the {term.cluster_queue}'s stopPolicy to None.",
        ),
    ),
    CauseWords(
        code="cluster-queue-inactive",
        title="{term.cluster_queue} inactive",
        text=Text(
            "{queue} admits nothing: Kueue marks it inactive ({name}).",
            "Read the {term.cluster_queue}'s Active condition.",
        ),
        variants={
            "flavor": Text(
                "{queue} admits nothing, because its {term.flavor} {name} does not exist.",
                "Create the ResourceFlavor, or take it out of the queue.",
            ),
            "topology": Text(
                "{queue} admits nothing, because one of its {term.flavors} names the Topology {name}, "
                "which does not exist.",
                "Create the Topology.",
            ),
            "check-missing": Text(
                "{queue} admits nothing, because its admission check {name} does not exist.",
                "Create the AdmissionCheck, or take it out of the queue.",
            ),
            "check-inactive": Text(
                "{queue} admits nothing, because its admission check {name} is not active.",
                "Start the check's controller or correct its parameters, or take it out of the queue.",
            ),
            "multikueue-twice": Text(
                "{queue} admits nothing, because {name} is its second MultiKueue admission check.",
                "Keep one MultiKueue check, and list all the workers in its MultiKueueConfig.",
            ),
            "multikueue-per-flavor": Text(
                "{queue} admits nothing, because its MultiKueue admission check {name} is limited by onFlavors.",
                "Remove onFlavors from that check.",
            ),
            "multikueue-provisioning": Text(
                "{queue} admits nothing, because it has both a MultiKueue check and {name}, which provisions nodes.",
                "Move the check that provisions nodes to the workers' queues.",
            ),
            "topology-cohort": Text(
                "{queue} admits nothing, because this release allows no topology in a {term.cohort}.",
                "Upgrade Kueue, or take the queue out of its {term.cohort}.",
            ),
            "topology-preemption": Text(
                "{queue} admits nothing, because this release allows no topology in a queue that preempts.",
                "Upgrade Kueue, or set withinClusterQueue to Never.",
            ),
            "topology-check": Text(
                "{queue} admits nothing, because this release allows no topology beside its admission check {name}.",
                "Upgrade Kueue, or take the check out of the queue.",
            ),
            "cycle": Text(
                "{queue} admits nothing, because its {term.cohorts} form a cycle.",
                "Remove the parent of one {term.cohort} in the cycle.",
            ),
            "terminating": Text(
                _terminating,
                "Move the job to another queue. Or end what holds the quota, and then create the queue again.",
            ),
        },
    ),
    CauseWords(
        code="deactivated",
        title="Deactivated",
        text=Text(
            "It was deactivated, and stays out of the queue until it is reactivated.",
            "Set spec.active to true on its Workload.",
        ),
        variants={
            "time-limit": Text(
                "It ran past its maximum execution time, so Kueue deactivated it.",
                "Resubmit with a longer max-exec-time-seconds, or reactivate its Workload.",
            ),
            "retries": Text(
                "Its pods failed to become ready too many times, so Kueue deactivated it.",
                "Kueue never reactivates it. Find out why its pods did not start, then reactivate its Workload.",
            ),
            "retries-new-nodes": Text(
                "Its pods failed to become ready too many times, so Kueue deactivated it. "
                "Nodes for its queue have become ready since, but Kueue does not try again by itself.",
                "If its pods only lacked nodes, reactivate its Workload now.",
            ),
            "provisioning": Text(
                "The admission check {name} could not get it nodes from the autoscaler and will retry no more, "
                "so Kueue deactivated it.",
                "Reactivating alone asks for the same nodes, and fails again. "
                "First settle what the autoscaler reported, or ask for less.",
            ),
            "check": Text(
                "An admission check rejected it, so Kueue deactivated it.",
                "Reactivating alone runs the same check again. Settle what it wants, then reactivate its Workload.",
            ),
        },
    ),
    CauseWords(
        code="on-hold",
        title="On hold",
        text=Text(
            "It is on hold, and stays out of the queue until its owner resumes it.",
            "Resume the job.",
        ),
        variants={
            "scaled-to-zero": Text(
                "It is scaled to zero, so its Workload is on hold and takes no quota.",
                "Scale it up when it is wanted.",
            ),
            "invalid": Text(
                "KubeRay has found it invalid and will never start it, so Kueue has put it on hold. It takes no quota.",
                "Correct what its status.message names, then delete it and submit it again.",
            ),
        },
    ),
    CauseWords(
        code="replacement-pods-missing",
        title="Replacement pods missing",
        text=Text(
            "Its pods were stopped, and Kueue will not queue it again until they are recreated.",
            "Delete the stopped pods and create them again.",
        ),
    ),
    CauseWords(
        code="backoff",
        title="Backing off",
        text=Text(
            "It was evicted, and is kept out of the queue {until}.",
            "Kueue queues it again by itself.",
        ),
        variants={
            "pods": Text(
                "Its pods did not become ready in time, so it was evicted and is kept out of the queue {until}.",
                "Kueue queues it again by itself. Check its images and volumes, or it will fail the same way.",
            ),
            "check": Text(
                "An admission check asked for a retry, so it is kept out of the queue {until}.",
                "Kueue queues it again by itself.",
            ),
            # Under YuniKorn.
            "asks": Text(
                "Too many of its pods failed to fit, so YuniKorn is passing over its application for a while.",
                "YuniKorn tries it again by itself.",
            ),
        },
    ),
    CauseWords(
        code="admission-gated",
        title="Admission gated",
        text=Text(
            "It is kept out of the queue until {name} lifts its gate.",
            "Whoever runs that controller removes the admission-gated-by annotation.",
        ),
    ),
)
