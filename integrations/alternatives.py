"""The nearest jobs that would start, for one that would wait. Each is its manifest, edited and forecast again."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from time import thread_time
from typing import Any

import msgspec

from integrations import changes
from integrations.causes import stage_of
from integrations.cluster.edits import Fields, Path
from integrations.cluster.manifests import Manifest
from integrations.cluster.pods import Container
from integrations.cluster.quantity import to_amount, to_quantity
from integrations.cluster.selectors import Taint, untolerated
from integrations.kinds.jobs import Role
from integrations.progress import checkpoint
from integrations.room import Steering
from integrations.searching import largest
from integrations.units import by_importance, is_device, unit_of
from integrations.whatif import Alternative, Forecast

SEARCH_SECONDS = 2  # of processor time, for all the jobs of one file


def would_wait(forecast: Forecast) -> bool:
    """Whether the job or its pods would wait for room, and the viewer may be told how much there is."""
    if any(blocker.variant == "withheld" for blocker in forecast.job.blockers):
        return False
    if forecast.outcome == "waits":
        return stage_of(forecast.job.cause) not in ("not-managed", "not-queued")
    return forecast.outcome == "admitted" and forecast.nodes == "busy"


@dataclass
class Nearest:
    """Looks for one job's alternatives. Once the thread's time is `stop_at`, it finds no more."""

    manifest: Manifest
    roles: list[Role]  # with their paths into the manifest
    steerings: Mapping[str, Steering]  # by flavor
    forecast: Callable[[Manifest], Forecast | None]  # None if it would be refused
    stop_at: float
    _needs_nodes: bool = True

    def alternatives(self) -> tuple[Alternative, ...]:
        """Those that nodes have room for; or failing any, those that would get quota and wait for an autoscaler."""
        found = self._all()
        if not found:
            self._needs_nodes = False
            found = self._all()
        return found

    def _all(self) -> tuple[Alternative, ...]:
        return (*self._fewer_pods(), *self._smaller_pods(), *self._other_flavors())

    def _started(self, fields: Fields) -> Forecast | None:
        """The forecast with these fields set, if the job would then start whole, and preempt nothing."""
        checkpoint()
        if thread_time() >= self.stop_at:
            return None
        data = self.manifest.data
        for path, value in fields:
            data = _with_value(data, path, value)
        forecast = self.forecast(Manifest(self.manifest.where, data))
        if forecast is None:
            return None
        without_nodes = ("busy", "lacking") if self._needs_nodes else ("busy",)
        for each in filter(None, (forecast, forecast.also)):
            is_partial = any(placed.count < placed.asked for placed in each.pod_sets)
            if each.outcome != "admitted" or each.quota_refusals or each.nodes in without_nodes or is_partial:
                return None
        return forecast

    def _offer(self, change: changes.Resizing, fields: Fields) -> Iterator[Alternative]:
        """The change, if it starts the job. After a search, this also shows that time did not run out during it."""
        if forecast := self._started(fields):
            flavors = dict.fromkeys(flavor for placed in forecast.pod_sets for flavor in placed.flavors.values())
            yield Alternative(change, tuple(flavors), forecast.nodes, "checks-follow" in forecast.job.caveats)

    def _fewer_pods(self) -> Iterator[Alternative]:
        """Cuts the role that has most pods."""
        role = max((role for role in self.roles if role.count_path), key=lambda role: role.pods, default=None)
        if role is None:
            return
        path = role.count_path
        if pods := largest(1, role.pods - 1, lambda pods: self._started([(path, pods)]) is not None):
            yield from self._offer(changes.FewerPods(role.name, role.pods, pods), [(path, pods)])

    def _smaller_pods(self) -> Iterator[Alternative]:
        """Cuts the most important resource with less of which the job starts."""
        stated = {name for _, container in self._containers() for name in _stated(container)}
        for resource in sorted(stated, key=by_importance):
            if alternatives := list(self._with_less(resource)):
                yield from alternatives
                return

    def _with_less(self, resource: str) -> Iterator[Alternative]:
        """Caps what each container asks for of a resource, in whole devices, cores or GiB."""
        _, unit = unit_of(resource)
        before = max(_amount(container, resource) for _, container in self._containers())

        def capped(units: int) -> Fields:
            return [
                ((*path, side, resource), to_quantity(resource, units * unit))
                for path, container in self._containers()
                for side in ("requests", "limits")
                if _amount(container, resource) > units * unit and resource in getattr(container.resources, side)
            ]

        if units := largest(1, (before - 1) // unit, lambda units: self._started(capped(units)) is not None):
            change = changes.SmallerPods(
                resource, self._per_pod(resource, before), self._per_pod(resource, units * unit)
            )
            yield from self._offer(change, capped(units))

    def _containers(self) -> Iterator[tuple[Path, Container]]:
        """Each container, with where its resources are written."""
        for role in self.roles:
            for index, container in enumerate(role.template.spec.containers):
                yield (*role.template_path, "spec", "containers", index, "resources"), container

    def _per_pod(self, resource: str, cap: int) -> int:
        """What the largest pod's containers ask for together, with each capped."""
        specs = [role.template.spec for role in self.roles]
        return max(sum(min(cap, _amount(each, resource)) for each in spec.containers) for spec in specs)

    def _other_flavors(self) -> Iterator[Alternative]:
        """Steers the pods that ask for devices, or with none of those all the pods, to each flavor in turn."""
        roles = [role for role in self.roles if _asks_for_devices(role)] or self.roles
        for flavor, steering in self.steerings.items():
            fields: Fields = []
            needs: list[changes.Tolerate | changes.SelectNodes] = []
            for role in roles:
                spec = role.template.spec
                labels = {
                    key: value for key, value in steering.node_selector.items() if spec.node_selector.get(key) != value
                }
                missing = [
                    toleration
                    for toleration in steering.tolerations
                    if untolerated([Taint(toleration.key, toleration.value, toleration.effect)], spec.tolerations)
                ]
                needs += [changes.SelectNodes(key, value) for key, value in labels.items()]
                needs += [changes.Tolerate(toleration.key) for toleration in missing]
                path = (*role.template_path, "spec")
                fields.append(((*path, "nodeSelector"), spec.node_selector | labels))
                fields.append(((*path, "tolerations"), msgspec.to_builtins([*spec.tolerations, *missing])))
            if needs:
                offers = self._offer(changes.MatchFlavor(flavor, tuple(dict.fromkeys(needs))), fields)
                yield from (offer for offer in offers if flavor in offer.flavors)


def _stated(container: Container) -> set[str]:
    return {*container.resources.requests, *container.resources.limits}


def _amount(container: Container, resource: str) -> int:
    """A missing request is its limit."""
    resources = container.resources
    return to_amount(resource, (resources.limits | resources.requests).get(resource, 0))


def _asks_for_devices(role: Role) -> bool:
    return any(is_device(name) for container in role.template.spec.containers for name in _stated(container))


def _with_value(data: Any, path: Path, value: object) -> Any:
    """A copy with one value set. Nothing is changed in place, since a YAML alias may stand in several places."""
    if not path:
        return value
    step, *rest = path
    if isinstance(step, int):
        return [*data[:step], _with_value(data[step], tuple(rest), value), *data[step + 1 :]]
    return {**(data or {}), step: _with_value((data or {}).get(step), tuple(rest), value)}
