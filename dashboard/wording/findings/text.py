"""How a finding's data is put into its sentences."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dashboard.wording.names import Marker, flavor_name, job_name, named, queue_name, to_copy, with_names
from integrations.evidence import MOST_NAMES
from integrations.report import Finding
from integrations.units import counted, listing


@dataclass(frozen=True)
class WordedFinding:
    summary: str
    fix: str  # for admins only, as is the evidence
    evidence: tuple[str, ...]


# The facts and details that are names, by their keys.
_MARKERS: dict[str, Marker] = {
    "queue": queue_name,
    **dict.fromkeys(("flavor", "chosen", "other", "taken"), flavor_name),
    **dict.fromkeys(("namespace", "own", "name", "nearest", "object", "workload", "first", "cron_job"), named),
    **dict.fromkeys(("cohort", "wanted", "actual", "requested", "application", "priority_class", "check"), named),
    **dict.fromkeys(("key", "selector", "annotation", "pod_set", "later_pod_set", "input", "excluded"), named),
    **dict.fromkeys(("policy", "gate", "setting", "source", "config_map", "flow_schema", "priority_level"), named),
    **dict.fromkeys(("tag", "type", "value", "shim_queue", "queue_label", "application_label"), named),
}

Wording = Callable[[Finding], WordedFinding]  # a `Text`, or a function where templates will not do


@dataclass(frozen=True)
class Text:
    """A finding's sentences, as templates for `str.format`.

    The summary may use the finding's facts and `{namespace}`. The others may use its details too.
    `{names}` reads as "a, b, c and 2 more".
    """

    summary: str
    fix: str | Mapping[str, str]  # of several, the detail `remedy` picks one
    evidence: str = ""  # a single line
    case: str | Callable[[Any], str] = "{}"  # the line of evidence for each of its cases, if it has any
    noun: str = ""  # with it, `{count}` reads as "1 queue" or "2 queues"
    command: str = ""  # it follows the fix
    markers: Mapping[str, Marker] = field(default_factory=dict)  # for `names`, and for a key that is not as usual

    def __call__(self, finding: Finding, **phrases: str) -> WordedFinding:
        """Fills the templates. `phrases` are further values for them, which the caller has worded."""
        facts = self._marked({"namespace": finding.namespace, **finding.facts}) | phrases
        if "names" in finding.facts:
            facts["names"] = names_in(finding.facts, self.markers.get("names") or partial(_job_or_name, finding))
        if "job" in finding.facts:
            facts["job"] = job_name(finding.jobs[0]) if finding.jobs else named(finding.facts["job"])
        if self.noun:
            facts["count"] = counted(finding.facts["count"], self.noun)
        everything = facts | self._marked(finding.details)
        fix = self.fix if isinstance(self.fix, str) else self.fix[finding.details["remedy"]]
        evidence = (self.evidence.format_map(everything),) if self.evidence else self._case_lines(finding.details)
        command = to_copy(self.command.format_map(finding.facts | finding.details))
        return WordedFinding(self.summary.format_map(facts), fix.format_map(everything) + command, evidence)

    def _marked(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        return with_names(facts, {**_MARKERS, **self.markers})

    def _case_lines(self, details: Mapping[str, Any]) -> tuple[str, ...]:
        lines = [self._case_line(case) for case in details.get("cases", ())]
        left_out = details.get("case_count", 0) - len(lines)
        if left_out:
            lines.append(f"and {left_out} more")
        return tuple(lines)

    def _case_line(self, case: str | dict[str, Any]) -> str:
        if callable(self.case):
            return self.case(case)
        return self.case.format(case) if isinstance(case, str) else self.case.format_map(self._marked(case))


def marked(facts: Mapping[str, Any]) -> dict[str, Any]:
    """Facts or details, for a template that is not a `Text`."""
    return with_names(facts, _MARKERS)


def _job_or_name(finding: Finding, name: str) -> str:
    """Marks one of a finding's `names`. Those of its jobs are stored as "KIND NAME" or "KIND NAMESPACE/NAME"."""
    kind, _, text = name.partition(" ")
    for ref in finding.jobs[: MOST_NAMES + 1]:
        if ref.kind == kind and text == (ref.name if finding.namespace else str(ref)):
            return f"{kind} {job_name(ref, text)}"
    return named(name)


def names_in(facts: Mapping[str, Any], marker: Marker = named) -> str:
    """Words what `integrations.evidence.named` kept of a list: "a and b", or "a, b, c and 2 more"."""
    names = [marker(name) for name in facts["names"]]
    left_out = facts["count"] - len(names)
    if left_out:
        names.append(f"{left_out} more")
    return listing(names, most=len(names))
