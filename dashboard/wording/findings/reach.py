"""The words of findings about what Kueue manages."""

from dashboard.wording.findings.text import Text, WordedFinding, Wording
from dashboard.wording.names import named, to_copy
from integrations.cluster.yamltext import dump
from integrations.kueue import labels
from integrations.report import Finding

_SELECT_NAMESPACE = "Make the namespace match managedJobsNamespaceSelector, or remove the queue label."
_WIDEN_WEBHOOK = "Widen the webhook's namespaceSelector to this namespace, or remove the queue label."


def _pod_options_ignored(finding: Finding) -> WordedFinding:
    release = finding.facts["release"]
    replacement = finding.details["replacement"]
    fix = "Remove it."
    if replacement:
        fix = "Replace it with:\n" + to_copy(dump({"managedJobsNamespaceSelector": replacement}).rstrip())
    return WordedFinding(
        summary=f"integrations.podOptions is set, but Kueue {release} ignores it, so it spares nothing.",
        fix=fix,
        evidence=tuple(f"{field}: {selector}" for field, selector in finding.details["ignored"].items()),
    )


WORDINGS: dict[str, Wording] = {
    # About the objects of one namespace.
    "objects-stranded": Text(
        summary="{names} in {namespace}: held by Kueue's webhook, but its controller skips this namespace, so never "
        "started.",
        fix=_SELECT_NAMESPACE,
    ),
    "implicit-pod-strands": Text(
        summary="{names} in {namespace}: gated for ever: the pod integration is on only implicitly, so it gates plain "
        "pods and then skips them.",
        fix="List pod in integrations.frameworks.",
    ),
    "objects-leaking": Text(
        summary="{names} in {namespace}: given a Workload that takes quota, while the pods run without waiting for it.",
        fix=_WIDEN_WEBHOOK,
    ),
    "integration-disabled": Text(
        summary="{names} in {namespace}: labelled with a queue, but that integration is off, so the label does "
        "nothing.",
        fix="Add the kind to integrations.frameworks and restart Kueue.",
    ),
    "labelled-object-escapes": Text(
        summary="{names} in {namespace}: labelled with a queue, but running outside quota, because Kueue leaves this "
        "namespace alone.",
        fix="Bring the namespace under managedJobsNamespaceSelector and the webhooks, or remove the queue label.",
    ),
    "queue-annotation-ignored": Text(
        summary="{names} in {namespace}: given a queue by annotation, which this release no longer reads.",
        fix=f"Use the label {labels.QUEUE}.",
    ),
    "disabled-kind-captured": Text(
        summary="{names} in {namespace}: of a kind that is off, yet what it creates is held, piece by piece.",
        fix="Add the kind to integrations.frameworks. With a default LocalQueue, Kueue also refuses updates to such "
        "a Deployment.",
    ),
    "no-longer-reconciled": Text(
        summary="{names} in {namespace}: given a Workload earlier, but no longer looked after by Kueue, so its quota "
        "may never be released.",
        fix="Bring the namespace or the kind back under Kueue, or delete the Workload.",
    ),
    "pods-stay-gated": Text(
        summary="{names} in {namespace}: will take quota once admitted, but the pods stay gated, because the pod "
        "controller skips this namespace.",
        fix=_SELECT_NAMESPACE,
    ),
    "pods-never-gated": Text(
        summary="{names} in {namespace}: queued, but the pod webhook does not reach this namespace, so the pods are "
        "not held until admission.",
        fix=_WIDEN_WEBHOOK,
    ),
    "cronjob-label-ignored": Text(
        summary="The CronJob {namespace}/{cron_job} has a queue label that its job template lacks, so its Jobs do not "
        "join that queue.",
        fix="Put the label under spec.jobTemplate.metadata.",
    ),
    "cronjob-label-ignored/overruled": Text(
        summary="The CronJob {namespace}/{cron_job} is labelled with one queue, but its job template names {queue}, "
        "and Kueue reads only that.",
        fix="Put the queue that is meant under spec.jobTemplate.metadata.",
        markers={"queue": named},  # a LocalQueue
    ),
    # About the cluster's set-up.
    "system-namespace-captured": Text(
        summary="Kueue holds unlabelled objects in {names}, so platform services there may not come back after a "
        "restart.",
        fix="Exclude these namespaces in managedJobsNamespaceSelector, and keep LocalQueues named default out of them.",
    ),
    "no-default-queue": Text(
        summary="In {names}, a job with no queue label is held but has no queue to join.",
        fix="Create a LocalQueue named default in each, or exclude them.",
    ),
    "webhook-selector-differs/wider": Text(
        summary="The webhooks reach further than managedJobsNamespaceSelector: a labelled job in {names} would never "
        "start.",
        fix="Give the webhooks the same namespaceSelector.",
    ),
    "webhook-selector-differs/narrower": Text(
        summary="The webhooks miss {names}: a job there starts before Kueue suspends it.",
        fix="Give the webhooks Kueue's managedJobsNamespaceSelector.",
    ),
    "older-objects-escape": Text(
        summary="{names}: running outside quota now, but would be held when next updated or restarted.",
        fix="Give each a queue with enough quota before then.",
    ),
    "policy-not-enforced": Text(
        summary="The admission policy {policy} asks for a queue label, but no binding makes it deny anything.",
        fix="Bind it with validationActions: [Deny].",
    ),
    "policy-exemption-broken": Text(
        summary="The admission policy {policy} compares apiVersion with a bare group, so its exemption for JobSet's "
        "Jobs never matches.",
        fix="Use apiVersion.startsWith('jobset.x-k8s.io/').",
    ),
    "quota-can-be-bypassed": Text(
        summary="In {names}, a job with no queue label runs outside quota, unless another admission tool stops it.",
        fix="Create a LocalQueue named default, turn on manageJobsWithoutQueueName, or require the label by policy.",
    ),
    "pod-options-ignored": _pod_options_ignored,
}
