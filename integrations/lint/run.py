"""Puts together what reading, each scheduler, and the forecasts say of a tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from integrations.cluster.errors import QueuesightError
from integrations.cluster.manifests import Manifest
from integrations.cluster.meta import GROUPS_ANNOTATION, Meta
from integrations.cluster.objects import NAMESPACES
from integrations.lint.effects import remarks_on_effect
from integrations.lint.tree import Tree
from integrations.members import unreadable_group_list
from integrations.problems import MAY_BE_REFUSED, NOT_CHECKED, Problem
from integrations.progress import TimeIsUp, begin_step
from integrations.remarks import Remark, not_checked, without_errors
from integrations.report import Finding
from integrations.scheduler import Change, Review
from integrations.schedulers import Schedulers
from integrations.validation.fields import Field
from integrations.validation.objects import is_checked, makes_pods
from integrations.whatif import Forecast

MAX_FORECASTS = 200
_SERVICE_KINDS = ("Deployment", "StatefulSet")


@dataclass
class Verdicts:
    """All that is found in a tree."""

    remarks: list[Remark]
    checked: list[Manifest]
    reviews: list[Review]
    forecasts: list[tuple[Manifest, Forecast]] = field(default_factory=list)


def lint(schedulers: Schedulers, tree: Tree, base: Tree, namespace: str) -> Verdicts:
    """Checks a tree that would take the place of `base`. Schedulers of an empty snapshot stand for no cluster."""
    change = Change(tree.manifests, namespace, base.manifests, tree.unread_names)
    if schedulers.installed:
        schedulers = schedulers.with_claims_in(tree.manifests, namespace)
    reviews, proposed = schedulers.review(change)
    checked = [manifest for review in reviews for manifest in review.checked]
    remarks = [*tree.remarks, *(remark for review in reviews for remark in review.remarks), *_bad_group_lists(checked)]
    for review in reviews:
        if review.effect:
            remarks += list(remarks_on_effect(review.effect, review.changed, remarks))
    verdicts = Verdicts(remarks, checked, reviews)
    if schedulers.installed:
        verdicts.remarks += _absent_schedulers(schedulers, reviews)
        _add_forecasts(verdicts, proposed, change)
    return verdicts


def _bad_group_lists(manifests: Sequence[Manifest]) -> Iterator[Remark]:
    for manifest in manifests:
        if manifest.kind == NAMESPACES.kind:
            annotations = Field(manifest.data)["metadata"]["annotations"]
            for finding in unreadable_group_list(Meta(manifest.name, annotations=annotations.texts())):
                yield Remark(manifest, annotations[GROUPS_ANNOTATION].path, finding)


def _absent_schedulers(schedulers: Schedulers, reviews: Sequence[Review]) -> Iterator[Remark]:
    """Warns once of each scheduler that the files have manifests for, and that the cluster lacks."""
    for review in reviews:
        name = review.proposed.name
        own = [manifest for manifest in review.checked if not is_checked(manifest.data)]
        if own and not schedulers.named(name):
            yield Remark(own[0], (), Problem(NOT_CHECKED, "no-scheduler", (), {"scheduler": name}, "warning"))


def _about_live_job(manifest: Manifest, base: Sequence[Manifest]) -> Iterator[Remark]:
    """Says why a job that the cluster has gets no forecast. A service or a CronJob is meant to be there already."""
    template = Field(manifest.data)["spec"]["template"]
    identity = (manifest.kind, manifest.namespace, manifest.name)
    earlier = (
        Field(each.data).at(template.path) for each in base if (each.kind, each.namespace, each.name) == identity
    )
    if manifest.kind == "Job" and any(each.value != template.value for each in earlier):
        yield Remark(manifest, template.path, Problem(MAY_BE_REFUSED, "job-template-changed", (), severity="warning"))
    elif manifest.kind not in (*_SERVICE_KINDS, "CronJob"):
        yield Remark(manifest, (), Problem(NOT_CHECKED, "job-exists", (), severity="note"))


def _missing_namespace(manifest: Manifest, name: str) -> Remark:
    facts = {"kind": manifest.kind, "object": manifest.name, "name": name, "absence": "not-in-cluster"}
    return Remark(manifest, ("metadata", "namespace"), Finding("namespace-missing", "critical", facts=facts))


def _add_forecasts(verdicts: Verdicts, proposed: Schedulers, change: Change) -> None:
    """Forecasts each job that would be accepted and that the cluster does not have already."""
    begin_step("forecasts")
    snapshot = proposed.kinds.snapshot
    live = {(top.kind, top.meta.namespace, top.meta.name) for top in proposed.kinds.ownership.tops}
    for manifest in without_errors(change.manifests, verdicts.remarks):
        namespace = manifest.namespace or change.namespace
        if (manifest.kind, namespace, manifest.name) in live:
            verdicts.remarks += _about_live_job(manifest, change.base)
            continue
        may_exist = snapshot.get(NAMESPACES, namespace) or snapshot.may_hide(NAMESPACES, namespace)
        if makes_pods(manifest.data) and not (may_exist or namespace in change.unread_names):
            verdicts.remarks.append(_missing_namespace(manifest, namespace))
            continue
        try:
            forecast = proposed.forecast(manifest, change.namespace, change.manifests)
        except TimeIsUp:
            verdicts.remarks.append(Remark(manifest, (), Problem(NOT_CHECKED, "out-of-time", (), severity="warning")))
            return
        except QueuesightError as error:
            verdicts.remarks.append(not_checked(manifest, error))
            continue
        if forecast is None or (forecast.outcome == "ignored" and manifest.kind in _SERVICE_KINDS):
            continue
        if len(verdicts.forecasts) == MAX_FORECASTS:
            problem = Problem(NOT_CHECKED, "too-many-jobs", (), {"most": MAX_FORECASTS}, "warning")
            verdicts.remarks.append(Remark(manifest, (), problem))
            return
        verdicts.forecasts.append((manifest, forecast))
