"""Words for a job that is in its queue, and waits for room or for its turn."""

from dashboard.wording.cause_words.quota_in_use import quota_in_use
from dashboard.wording.cause_words.records import FIGURES_WITHHELD, CauseWords, Text

WORDS = (
    CauseWords(
        code="awaiting-preemption",
        title="Awaiting preemption",
        text=Text(
            "Kueue has preempted {others} for it. It starts once those pods have stopped.",
            "Nothing to do, unless those pods never stop.",
        ),
        variants={
            # Under YuniKorn.
            "victims": Text(
                "YuniKorn has preempted other pods for it, and it starts once they have stopped.",
                "Nothing to do, unless those pods never stop.",
            ),
        },
    ),
    CauseWords(
        code="quota-exhausted",
        title="Quota in use",
        text=Text(
            quota_in_use,
            "It starts when enough quota comes free.",
        ),
        variants={
            "false-fit": Text(
                "Kueue picks a {term.flavor} on which it only seems to fit, so it neither starts nor preempts, "
                "until usage changes.",
                "It starts when enough quota comes free.",
            ),
            "taken": Text(
                "It fits what is free now, but Kueue's next pass should give that to {others} first, "
                "leaving too little.",
                "It starts when enough quota comes free.",
            ),
            # Under YuniKorn.
            "maximum": Text(
                "A pod needs {amount}; {free} in {at}, whose maximum is {bound}.{above}",
                "It starts when enough comes free.",
            ),
            "withheld": FIGURES_WITHHELD,
        },
    ),
    CauseWords(
        code="topology-no-fit",
        title="No room in the topology",
        text=Text(
            "Quota alone is not enough: on {flavor}, {where} has {room} now.{ruled_out}",
            "It starts when enough nodes come free together.",
        ),
        variants={
            "never": Text(
                "On the ready nodes of {flavor}, {where} is too small for it even when empty. "
                "It has {room} now.{ruled_out}",
                "Resubmit with fewer or smaller pods, or with a preferred or wider topology level.",
            ),
            "occupied": Text(
                "On {flavor}, {where} has {room} now, and pods that Kueue did not place take too much of the nodes."
                "{ruled_out}",
                "It starts only if those pods end, which system pods may never do. Kueue cannot preempt them.",
            ),
            "occupied-by-jobs": Text(
                "On {flavor}, {where} has {room} now, and pods that Kueue did not place take too much of the nodes. "
                "Some belong to {others}, admitted on a {term.flavor} with no topology. Kueue cannot preempt such a "
                "job to free a node, whatever its priority.{ruled_out}",
                "It starts only if those pods end. An admin can prevent this by giving every {term.flavor} of those "
                "nodes a topology.",
            ),
            "tainted": Text(
                "Kueue finds no place for it on {flavor}.{ruled_out}{the_rest}",
                "Remove the taint once the nodes are fit for use. If they are meant for this job, have it tolerated.",
            ),
            "unselected": Text(
                "Kueue finds no place for it on {flavor}.{ruled_out}{the_rest}",
                "Resubmit with a node selector and affinity that enough of those nodes meet.",
            ),
            "taken": Text(
                "It fits the nodes that are free now, but Kueue's next pass should give them to {others} first.",
                "It starts when enough nodes come free together.",
            ),
            "two-flavors": Text(
                "Its pods need both {flavor} and {name}, "
                "and Kueue can place them on only one {term.flavor} that has a topology.",
                "Put those resources in one resource group.",
            ),
            "no-nodes": Text(
                "No ready node of {flavor} carries the labels of every level of its topology.{ruled_out}",
                "Repair the nodes or label them for each level, or correct the Topology.",
            ),
        },
    ),
    CauseWords(
        code="behind-head",
        title="Behind the queue's head",
        text=Text(
            "{queue} admits strictly in order, and {others} is ahead and does not fit yet.",
            "It is tried once the jobs ahead have started.",
        ),
        variants={
            "stuck": Text(
                "{queue} admits strictly in order, and {others} is ahead and can never fit, "
                "so nothing behind it starts.",
                "Correct or deactivate the job at the head, or make the queue BestEffortFIFO.",
            ),
            "behind-stuck": Text(
                "{queue} admits strictly in order, and {others} is ahead and needs quota that a stuck job holds.",
                "Repair or delete the stuck job. The page of the job at the head names it.",
            ),
            "behind-serving": Text(
                "{queue} admits strictly in order, and {others} is ahead and needs quota that is held by "
                "something that serves without end.",
                "It is tried only if what serves there is scaled down, the quota is raised, or the job ahead leaves.",
            ),
            "never-parked": Text(
                "It fits, but {others} is ahead in {queue}. Kueue keeps trying that job's pod sets on other flavors, "
                "and so never gets to the jobs behind it.",
                "Tie each pod set of the job ahead to one flavor, lower its priority, or deactivate it.",
            ),
            "preemptor": Text(
                "{queue} tries nothing else while it waits for preemptions on behalf of {others}.",
                "It is tried once that job has started.",
            ),
        },
    ),
    CauseWords(
        code="reserved-for-other",
        title="Kept for another queue",
        text=Text(
            "The quota that it needs looks free, but is kept for {others}, "
            "which heads the queue that has first claim on it.",
            "It starts after that job does, if enough is left.",
        ),
        variants={
            "nodes": Text(
                "The nodes that it needs look free, but are kept for {others}, which heads another queue and is tried "
                "first.",
                "It starts after that job does, if enough is left, or once other nodes come free.",
            ),
        },
    ),
    CauseWords(
        code="waiting-for-pods-ready",
        title="Waiting for others' pods",
        text=Text(
            "It fits, but Kueue admits nothing until the pods of {others} are ready.",
            "It starts when those pods are ready or time out.",
        ),
    ),
    CauseWords(
        code="not-yet-evaluated",
        title="Not yet evaluated",
        text=Text(
            "It fits, and should be admitted at Kueue's next pass.",
            "Nothing to do.",
        ),
        variants={
            "new": Text(
                "It has just been created, and Kueue has yet to make its Workload.",
                "Nothing to do.",
            ),
            "contended": Text(
                "It fits what is free now, but many jobs wait, and which of them Kueue admits was not worked out.",
                "Look again after Kueue's next pass.",
            ),
            "controller-down": Text(
                "It fits, but Kueue's controller is not running to admit it.",
                "Bring Kueue's controller back.",
            ),
            # Under YuniKorn.
            "fits": Text(
                "It fits, and should start at YuniKorn's next pass.",
                "Nothing to do.",
            ),
            "unasked": Text(
                "It is new, and YuniKorn has yet to take it up.",
                "Nothing to do.",
            ),
            "binding": Text(
                "YuniKorn has found it a node, and is binding it there.",
                "Nothing to do.",
            ),
        },
    ),
)
