"""Template filters and tags. They are built in, so no template loads them."""

import re
from collections.abc import Iterable
from datetime import datetime

from django import template
from django.contrib.messages import get_messages
from django.template.base import NodeList, Parser, TextNode, Token

from dashboard.links import jobs as links
from dashboard.records import periods
from dashboard.records.scope import Scope
from dashboard.views.navigation import navigation
from dashboard.wording import (
    capacity,
    causes,
    caveats,
    coverage,
    fixes,
    flavors,
    money,
    names,
    nodes,
    placement,
    queues,
    quota,
    terms,
    whatif,
)
from dashboard.wording.findings import worded_finding
from dashboard.wording.messages.quoting import Quoter
from dashboard.wording.vocabulary import vocabulary_of
from integrations import units
from integrations.report import Job, PodSummary, Queue
from integrations.whatif import FlavorChoice

_LINE_BREAK_AND_INDENT = re.compile(r"\n\s*")
_DIFF_LINE_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}

register = template.Library()

register.filter("amounts", units.amounts_words)
register.filter("moment", periods.moment)
register.filter("ref_url", links.ref_url)
register.filter("job_url", links.job_url)
register.filter("noun", units.noun)
register.filter("counted", units.counted)
register.filter("listing", units.listing)
register.filter("named", names.named)
register.filter("queue_name", names.queue_name)
register.filter("flavor_name", names.flavor_name)
register.filter("job_name", names.job_name)
register.filter("rule_words", coverage.rule_words)
register.filter("deciding_rule", coverage.deciding_rule)
register.filter("surprise", coverage.surprise)
register.filter("is_flavor", flavors.is_flavor)
register.filter("flavor_label", flavors.flavor_label)
register.filter("on_flavor", flavors.on_flavor)
register.filter("flavor_names", flavors.flavor_names)
register.filter("states_words", nodes.states_words)
register.filter("terms", terms.terms_of)
register.filter("via_words", placement.via_words)
register.filter("trace_words", placement.trace_words)
register.filter("problem_words", queues.problem_words)
register.filter("limit_words", quota.limit_words)
register.filter("spared_words", whatif.spared_words)
register.filter("cause_title", causes.cause_title)
register.filter("next_step", causes.next_step)
register.filter("position_words", causes.position_words)
register.filter("worded_finding", worded_finding)
register.filter("worded_fix", fixes.worded_fix)
register.filter("cost_words", money.cost_words)
register.filter("number", capacity.number)
register.filter("percent", units.percent)
register.simple_tag(navigation)
register.simple_tag(get_messages, name="messages_of")
register.simple_tag(fixes.fix_effect, name="fix_effect")
register.simple_tag(quota.mismatch_words, name="mismatch_words")


@register.filter
def term(scope: Scope, name: str) -> str:
    """What the viewer calls one of Kueue's concepts, by its field in `Vocabulary`: {{ scope|term:"flavor" }}."""
    return str(getattr(vocabulary_of(scope), name))


@register.filter
def action_words(action: str) -> str:
    return causes.ACTIONS.get(action, action)


@register.filter
def verdict_words(verdict: str) -> str:
    return coverage.VERDICTS.get(verdict, verdict)


@register.filter
def caveat_words(code: str, scope: Scope) -> str:
    """A caveat's sentence. A stored code that this version does not know is shown as it is."""
    return caveats.caveat_words(code, scope) if code in caveats.CAVEATS else code


@register.filter
def choice_words(choice: FlavorChoice, scope: Scope) -> str:
    return whatif.choice_words(choice, vocabulary_of(scope))


@register.filter
def figure(amount: int, resource: str) -> str:
    return units.figure(resource, amount)


@register.filter
def before(then: datetime | None, now: datetime) -> str:
    """How long before `now` something happened."""
    return units.duration((now - then).total_seconds()) if then else ""


@register.filter
def seconds_before(then: datetime | None, now: datetime) -> int:
    return int((now - then).total_seconds()) if then else 0


@register.filter
def duration(seconds: float | None) -> str:
    return "" if seconds is None else units.duration(seconds)


@register.simple_tag
def quoter_for(job: Job, queue: Queue | None, scope: Scope) -> Quoter:
    return Quoter(job, queue, scope)


@register.filter
def quoted_pods(pods: Iterable[PodSummary], quoter: Quoter) -> list[PodSummary]:
    return [quoter.pod(pod) for pod in pods]


@register.filter
def diff_lines(diff: str) -> list[tuple[str, str]]:
    """Each line of a unified diff, after its CSS class."""
    return [(_diff_line_class(line), line) for line in diff.splitlines()]


def _diff_line_class(line: str) -> str:
    if line.startswith(("+++ ", "--- ")):  # the names of the two files
        return "hunk"
    return _DIFF_LINE_CLASSES.get(line[:1], "")


@register.tag
def joinlines(parser: Parser, token: Token) -> template.Node:
    """Drops the line breaks and indentation up to {% endjoinlines %}, when the template is compiled.

    Markup that must have no space in it can then be written on several lines. A space that is wanted, even one
    between attributes, has to stand within a line. Values and included templates are left as they are.
    """
    nodes = parser.parse(("endjoinlines",))
    parser.delete_first_token()
    for node in nodes.get_nodes_by_type(TextNode):
        if isinstance(node, TextNode):
            node.s = _LINE_BREAK_AND_INDENT.sub("", node.s)
    return _JoinedLines(nodes)


class _JoinedLines(template.Node):
    def __init__(self, nodelist: NodeList) -> None:
        self.nodelist = nodelist

    def render(self, context: template.Context) -> str:
        return self.nodelist.render(context)
