"""Replays the placement rules for one application, as the scheduler runs them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from integrations.cluster.meta import Meta
from integrations.cluster.quantity import Amounts
from integrations.report import Step
from integrations.yunikorn.access import Person, is_queue_name, is_user_name, passes
from integrations.yunikorn.config import ROOT, Rule
from integrations.yunikorn.releases import Release, Trait
from integrations.yunikorn.settings import PARENT_QUEUE
from integrations.yunikorn.tree import DEFAULT_QUEUE, RECOVERY_QUEUE, QueueNode, Tree

# Those that hold JSON or a number would make poor names, but they are tags all the same.
KNOWN_TAGS = (
    "namespace",
    "namespace.parentqueue",
    "namespace.resourcequota",
    "namespace.resourceguaranteed",
    "namespace.resourcemaxapps",
)
_ERRORS = ("bad-name", "leaf-parent")  # they reject at once


class Request(NamedTuple):
    """An application, as its first pod describes it to the scheduler."""

    queue: str
    person: Person
    namespace: Meta
    forced: bool = False  # the pod is already on a node
    gang: Amounts = {}

    @property
    def tags(self) -> Mapping[str, str]:
        parent = self.namespace.annotations.get(PARENT_QUEUE, "")
        return {"namespace": self.namespace.name, "namespace.parentqueue": parent}


class Outcome(NamedTuple):
    via: Literal["rule", "fall-back", "recovery", "rejected"]
    queue: str  # "" for a rejection
    rule: int | None
    trace: tuple[Step, ...]  # for a rejection, its last step says why


class _Miss(NamedTuple):
    outcome: str
    queue: str = ""
    by_parent: bool = False


class Placer:
    def __init__(
        self,
        rules: Sequence[Rule],
        tree: Tree,
        release: Release,
        find: Callable[[str], QueueNode | None] | None = None,
        *,
        drains: bool = True,
    ) -> None:
        """`find` and `drains` give the tree as it was earlier: without some queue, or before any was removed."""
        self._rules, self._tree, self._release = rules, tree, release
        self._find, self._drains = find or tree.get, drains

    def place(self, request: Request) -> Outcome:
        release, trace = self._release, list[Step]()
        # A user whose groups are resolved by the scheduler, which leaves just their own name, is not checked.
        given = request.person.groups != (request.person.user,)
        if given and release.has(Trait.CHECKS_USER_NAMES) and not is_user_name(request.person.user, release):
            return Outcome("rejected", "", None, (Step(0, "", "bad-user"),))
        for number, rule in enumerate(self._rules, 1):
            found = self._apply(rule, request)
            miss = found if isinstance(found, _Miss) else self._refusal(found, request)
            if miss is None:
                name = str(found)
                trace.append(Step(number, rule.title, "placed" if self._find(name) else "created", name.lower()))
                return self._settle("rule", name, number, trace, request)
            trace.append(Step(number, rule.title, miss.outcome, miss.queue.lower(), miss.by_parent))
            if miss.outcome in _ERRORS:
                return Outcome("rejected", "", None, tuple(trace))
        if request.forced and release.has(Trait.FORCES_BOUND_PODS):
            return Outcome("recovery", RECOVERY_QUEUE, None, (*trace, Step(0, "", "recovered", RECOVERY_QUEUE)))
        if release.has(Trait.FALLS_BACK) and self._find(DEFAULT_QUEUE):
            miss = self._refusal(DEFAULT_QUEUE, request, acl=release.has(Trait.CHECKS_FALL_BACK_ACL))
            trace.append(Step(0, "fall-back", miss.outcome if miss else "placed", DEFAULT_QUEUE))
            if miss is None:
                return self._settle("fall-back", DEFAULT_QUEUE, None, trace, request)
        return Outcome("rejected", "", None, (*trace, Step(0, "", "no-rule")))

    def _apply(self, rule: Rule, request: Request) -> str | _Miss:
        kind = rule.kind
        values = {"provided": request.queue, "user": request.person.user, "fixed": rule.value.lower()}
        value = values[kind] if kind in values else request.tags.get(rule.value.lower(), "")
        if not value:
            return _Miss("no-request" if kind == "provided" else "no-tag")
        if not passes(rule.filter, request.person, self._release):
            return _Miss("filtered")
        qualified = value.startswith(ROOT if kind == "fixed" else f"{ROOT}.") and kind != "user"
        name = value if qualified or kind == "fixed" else value.replace(".", "_dot_")
        if self._release.has(Trait.RULES_CHECK_NAMES) and not self._is_valid(name.split(".")):
            return _Miss("bad-name")
        if not qualified:
            parent = self._apply(rule.parent, request) if rule.parent else ROOT
            if isinstance(parent, _Miss):
                return parent._replace(by_parent=parent.outcome != "leaf-parent")
            if rule.parent:
                parent = parent if parent.startswith(f"{ROOT}.") else f"{ROOT}.{parent}"
                if (above := self._find(parent)) and above.leaf:
                    return _Miss("leaf-parent", parent)
            name = f"{parent}.{name}"
        return name if rule.create or self._find(name) else _Miss("absent", name)

    def _is_valid(self, parts: Sequence[str]) -> bool:
        return all(is_queue_name(part, self._release) for part in parts)

    def _refusal(self, name: str, request: Request, *, acl: bool = True) -> _Miss | None:
        queue = self._find(name)
        if queue and not queue.leaf:
            return _Miss("not-a-leaf", name)
        nearest = queue or self._tree.nearest(name, self._find)
        if nearest is None:  # a fixed value like `rootless`, which is taken for a full name
            return _Miss("bad-name")
        # A queue that is being removed has lost its ACL with its configuration, but not in the scheduler.
        if acl and not nearest.admits(request.person) and not (nearest.draining and not self._drains):
            return _Miss("denied", name)
        if queue and queue.draining and self._drains and self._release.has(Trait.SKIPS_DRAINING):
            return _Miss("draining", name)
        return None

    def _settle(
        self, via: Literal["rule", "fall-back"], name: str, number: int | None, trace: list[Step], request: Request
    ) -> Outcome:
        """What can still fail once a rule has won. No later rule is tried."""
        fault, nearest = "", self._tree.nearest(name, self._find)
        if nearest and not self._find(name):
            if nearest.leaf or (nearest.draining and self._drains):
                fault = "under-leaf" if nearest.leaf else "under-draining"
            elif not self._is_valid(name[len(nearest.name) + 1 :].split(".")) or "@recovery@" in name.split("."):
                fault = "cannot-create"
        if request.gang and not fault:
            queue = self._tree.as_created(name, request.namespace, self._release)
            fault = self._gang_fault(queue, request.gang)
        if fault:
            trace[-1] = Step(trace[-1].rule, trace[-1].name, "chosen", name.lower())
            return Outcome("rejected", "", None, (*trace, Step(0, "", fault, name.lower())))
        return Outcome(via, name.lower(), number, tuple(trace))

    def _gang_fault(self, queue: QueueNode, gang: Amounts) -> str:
        maxima = [each.maximum for each in queue.chain[:-1] if each.maximum]
        if queue.sort_policy == "fair":
            return "gang-order"
        if any(amount > most.get(kind, amount) for most in maxima for kind, amount in gang.items()):
            return "gang-size"
        uneven = any(amount and len({kind in most for most in maxima}) > 1 for kind, amount in gang.items())
        return "uneven-maxima" if uneven and self._release.has(Trait.STRICT_GANG_MAXIMA) else ""
