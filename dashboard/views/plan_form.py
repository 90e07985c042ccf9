"""The form that puts a plan together, one queue at a time. A field that is left as it is changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django import forms
from django.forms import BoundField
from django.http import QueryDict

from dashboard.views.filter_bar import menu
from dashboard.wording.plan_steps import POLICIES
from integrations.kueue import api
from integrations.kueue.planning.nodes import Pool
from integrations.kueue.planning.policies import policy_of
from integrations.kueue.planning.quotas import Entry, amounts_on, entries_of, flavor_totals, main_resource
from integrations.kueue.planning.steps import (
    AddNodes,
    AddQuota,
    LimitField,
    MoveQuota,
    SetCohort,
    SetFairSharing,
    SetLimit,
    SetPolicy,
    SetWeight,
    Step,
)
from integrations.kueue.state import State
from integrations.units import counted, figure, is_device, noun, unit_of

NO_LIMIT = "no limit"
_NO_COHORT = "(none)"  # which no cohort can be called
_LIMITS: dict[LimitField, str] = {"borrowingLimit": "May borrow", "lendingLimit": "May lend"}
_NEED_A_COHORT = ("reclaimWithinCohort", "borrowWithinCohort", "whenCanBorrow")
_LARGEST = 10**9


class AmountField(forms.DecimalField):
    """So many cores, GiB or devices. Its value is an amount as Kueue counts it."""

    def __init__(self, resource: str, **options: Any) -> None:
        options.setdefault("min_value", -_LARGEST)
        super().__init__(required=False, max_value=_LARGEST, **options)
        _, self._unit_size = unit_of(resource)

    def clean(self, value: Any) -> int | None:
        number: Decimal | None = super().clean(value)
        if number is None:
            return None
        if self._unit_size == 1 and number != int(number):
            raise forms.ValidationError("Enter a whole number.")
        return int(number * self._unit_size)


class LimitAmountField(forms.CharField):
    """An amount, or NO_LIMIT."""

    def __init__(self, resource: str, **options: Any) -> None:
        super().__init__(required=False, max_length=20, **options)
        invalid = f"Enter a number, or “{NO_LIMIT}”."
        self._amount = AmountField(resource, min_value=0, error_messages={"invalid": invalid})

    def clean(self, value: Any) -> int | str | None:
        text = super().clean(value).lower()
        return NO_LIMIT if text == NO_LIMIT else self._amount.clean(text)


@dataclass(frozen=True)
class QuotaRow:
    flavor: str
    units: str
    today: str
    amount: BoundField
    source: BoundField | None
    limits: list[BoundField]

    @property
    def fields(self) -> list[BoundField]:
        return [self.amount, *([self.source] if self.source is not None else []), *self.limits]


class QueueForm(forms.Form):
    """Changes to one queue, and to what no one queue owns."""

    alone = forms.BooleanField(label="Leave CPU and memory as they are when GPUs change", required=False)

    def __init__(self, data: QueryDict | None, state: State, queue: api.ClusterQueue) -> None:
        super().__init__(data)
        self._state = state
        self._queue = queue.metadata.name
        self._spec = queue.spec
        self._entries = list(entries_of(queue.spec.resource_groups).values())
        self._pools = dict(self._pools_with_topology())
        self.has_cohort = bool(queue.spec.parent_cohort)
        self._main = [entry for entry in self._entries if self._is_main(entry)]
        self._unused = list(self._flavors_it_could_have())
        self._add_quota_fields()
        self._add_policy_fields()
        self._add_cluster_fields()

    def _pools_with_topology(self) -> Iterator[tuple[str, Pool]]:
        for name, flavor in sorted(self._state.snapshot.source(api.FLAVORS).items.items()):
            if flavor.spec.topology_name and (pool := Pool(self._state.snapshot, name)).nodes:
                yield name, pool

    def _is_main(self, entry: Entry) -> bool:
        return is_device(entry.resource) or entry.resource == main_resource(amounts_on(self._entries, entry.flavor))

    def _flavors_it_could_have(self) -> Iterator[Entry]:
        covered = {entry.resource for entry in self._main}
        for flavor, totals in sorted(flavor_totals(self._state).items()):
            exists = self._state.snapshot.get(api.FLAVORS, flavor) is not None
            if exists and flavor not in self._spec.flavor_names and main_resource(totals) in covered:
                yield Entry(flavor, main_resource(totals), 0)

    def _add_quota_fields(self) -> None:
        others = {
            name: entries_of(queue.spec.resource_groups)
            for name, queue in sorted(self._state.snapshot.source(api.CLUSTER_QUEUES).items.items())
            if name != self._queue
        }
        for entry in (*self._entries, *self._unused):
            of_what = f"{_units(entry.resource)} of {entry.flavor}"
            amount = AmountField(entry.resource)
            amount.widget.attrs |= {"aria-label": f"Add {of_what}", "placeholder": "0"}
            self.fields[_name("add", entry)] = amount
            if entry in self._main or entry in self._unused:
                owned = {
                    name: entries[entry.place].nominal for name, entries in others.items() if entry.place in entries
                }
                sources = [(name, f"{name} (has {figure(entry.resource, has)})") for name, has in owned.items() if has]
                source = menu("Taken from", "Nobody: it is new", sources)
                source.widget.attrs["aria-label"] = f"Where the {of_what} come from"
                self.fields[_name("from", entry)] = source
            for field, label in _LIMITS.items() if self.has_cohort and entry in self._entries else ():
                limit = LimitAmountField(entry.resource, label=label)
                today = _in_units(entry.resource, entry.limit(field))
                limit.widget.attrs |= {"aria-label": f"{label} {of_what}", "placeholder": today, "list": "no-limit"}
                self.fields[_name(field, entry)] = limit

    def _add_policy_fields(self) -> None:
        for field, words in POLICIES.items():
            if self.has_cohort or field not in _NEED_A_COHORT:
                self.fields[field] = _menu(words.label, words.choices, policy_of(self._spec, field))
        snapshot = self._state.snapshot
        cohorts = {queue.spec.parent_cohort for queue in snapshot.items(api.CLUSTER_QUEUES)} - {""}
        cohorts |= snapshot.source(api.COHORTS).items.keys()
        choices = {_NO_COHORT: "no cohort", **{name: name for name in sorted(cohorts or {"shared"})}}
        self.fields["cohort"] = _menu("It borrows and lends in", choices, self._spec.parent_cohort or _NO_COHORT)
        if self.has_cohort:
            weight = forms.DecimalField(label="Its weight in fair sharing", required=False, min_value=0, max_digits=9)
            weight.widget.attrs["placeholder"] = f"{self._spec.fair_sharing.weight} (today)"
            self.fields["weight"] = weight

    def _add_cluster_fields(self) -> None:
        if self._state.install.config_document:
            today = "on" if self._state.settings.fair_strategies else "off"
            self.fields["fair_sharing"] = _menu("Fair sharing between queues", {"on": "on", "off": "off"}, today)
        for flavor, pool in self._pools.items():
            label = f"Add nodes to {flavor} ({counted(len(pool.nodes), 'node')} today)"
            nodes = forms.IntegerField(label=label, required=False, min_value=-_LARGEST, max_value=_LARGEST)
            nodes.widget.attrs["placeholder"] = "0"
            self.fields[f"nodes:{flavor}"] = nodes

    def clean(self) -> None:
        for entry in (*self._main, *self._unused):
            amount = _name("add", entry)
            is_move = self.cleaned_data.get(_name("from", entry)) and amount not in self.errors
            if is_move and (self.cleaned_data[amount] or 0) <= 0:
                self.add_error(amount, "Say how many to move.")

    @property
    def main_rows(self) -> list[QuotaRow]:
        return [self._row(entry) for entry in self._main]

    @property
    def other_rows(self) -> list[QuotaRow]:
        """The flavors that the queue lacks, and the resources that otherwise follow the main ones."""
        minor = [entry for entry in self._entries if entry not in self._main]
        return [self._row(entry) for entry in (*self._unused, *minor)]

    @property
    def uses_other_rows(self) -> bool:
        return any(field.value() for row in self.other_rows for field in row.fields) or bool(self["alone"].value())

    @property
    def policy_fields(self) -> list[BoundField]:
        return [self[name] for name in (*POLICIES, "cohort", "weight") if name in self.fields]

    @property
    def cluster_fields(self) -> list[BoundField]:
        return [self[name] for name in self.fields if name.startswith(("fair_sharing", "nodes:"))]

    def _row(self, entry: Entry) -> QuotaRow:
        source = _name("from", entry)
        return QuotaRow(
            flavor=entry.flavor,
            units=_units(entry.resource),
            today=_in_units(entry.resource, entry.nominal),
            amount=self[_name("add", entry)],
            source=self[source] if source in self.fields else None,
            limits=[self[_name(field, entry)] for field in _LIMITS if _name(field, entry) in self.fields],
        )

    def steps(self) -> list[Step]:
        """What a valid form asks for."""
        values = self.cleaned_data
        steps = [step for entry in (*self._entries, *self._unused) for step in self._quota_steps(entry)]
        steps += [SetPolicy(self._queue, field, values[field]) for field in POLICIES if values.get(field)]
        if values.get("weight") is not None:
            steps.append(SetWeight(self._queue, f"{values['weight']:f}"))
        if values["cohort"]:
            steps.append(SetCohort(self._queue, values["cohort"].replace(_NO_COHORT, "")))
        if values.get("fair_sharing"):
            steps.append(SetFairSharing(values["fair_sharing"] == "on"))
        steps += [AddNodes(flavor, values[f"nodes:{flavor}"]) for flavor in self._pools if values[f"nodes:{flavor}"]]
        return steps

    def _quota_steps(self, entry: Entry) -> Iterator[Step]:
        values = self.cleaned_data
        alone = values["alone"]
        amount = values[_name("add", entry)]
        if source := values.get(_name("from", entry)):
            yield MoveQuota(self._queue, entry.flavor, entry.resource, amount, source, alone)
        elif amount:
            yield AddQuota(self._queue, entry.flavor, entry.resource, amount, alone)
        for field in _LIMITS:
            limit = values.get(_name(field, entry))
            if limit is not None:
                wanted = None if limit == NO_LIMIT else limit
                yield SetLimit(self._queue, entry.flavor, entry.resource, field, wanted, alone)


def _name(what: str, entry: Entry) -> str:
    return f"{what}:{entry.flavor}:{entry.resource}"


def _units(resource: str) -> str:
    unit, _ = unit_of(resource)
    return f"GiB of {resource}" if unit == "GiB" else noun(resource)


def _in_units(resource: str, amount: int | None) -> str:
    if amount is None:
        return NO_LIMIT
    _, unit_size = unit_of(resource)
    return f"{amount / unit_size:,.3f}".rstrip("0").rstrip(".")


def _menu(label: str, choices: dict[str, str], today: str) -> forms.Field:
    """A menu that starts at today's value, which changes nothing."""
    others = [(value, text) for value, text in choices.items() if value != today]
    return menu(label, f"{choices.get(today, today)} (today)", others)
