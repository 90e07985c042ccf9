"""The template filters for what is new and what is acknowledged."""

from datetime import datetime

from django import template
from django.urls import reverse
from django.utils.http import urlencode

from dashboard.answers.memory import Memory, Standing
from dashboard.models import Concern
from dashboard.wording.concerns import concern_words, return_words
from integrations.report import Finding, Job
from integrations.units import counted, timestamp

register = template.Library()

register.filter("concern_words", concern_words)
register.filter("return_words", return_words)


@register.filter
def standing_of(memory: Memory | str | None, item: Finding | Job | Concern) -> Standing | None:
    """A page that has no `memory`, such as a preview, remembers nothing."""
    return memory.standing_of(item) if isinstance(memory, Memory) else None


@register.filter
def is_new(memory: Memory | str | None, time: datetime) -> bool:
    """Whether a time, by the cluster's clock, is after the viewer last looked."""
    return isinstance(memory, Memory) and memory.since is not None and time > memory.since


@register.filter
def news_counts(memory: Memory) -> list[tuple[str, str]]:
    """How many there are of each kind of news, each with the address of its list if it has one."""
    since = timestamp(memory.since) if memory.since else ""
    kinds = [
        (memory.new_findings, "finding", ""),
        (memory.new_holds, "hold", ""),
        (memory.new_jobs, "waiting job", f"{reverse('waiting')}?{urlencode({'new_since': since})}"),
        (memory.new_changes, "change", reverse("changes")),
    ]
    return [(counted(count, noun), address) for count, noun, address in kinds if count]
