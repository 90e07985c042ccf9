"""Turns a channel's notices into messages that its service will take. A message ends where a line does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import groupby

from django.conf import settings

from dashboard.links.addresses import absolute
from dashboard.models import Notice
from dashboard.notify import digest
from dashboard.notify.events import EVENTS
from integrations.cluster.errors import one_line
from integrations.units import counted

LINES_PER_EVENT = 10
LINES_AFTER_REFUSALS = (8, 4, 2, 1)  # the most in a message, once its notices were refused once, twice, and so on
LATE = timedelta(minutes=15)
_HEADINGS = {**EVENTS, "started": "A job that someone asked about", digest.EVENT: "The weekly digest"}
_TOLD_WHOLE = ("started", digest.EVENT)
# Chat services read these as mentions and links, and some of the text is the cluster's.
_PLAIN = str.maketrans({"<": "\u2039", ">": "\u203a", "[": "(", "]": ")", "@": "@\u200b"})

Fits = Callable[[str, str], bool]  # whether the service takes this title and body


@dataclass(frozen=True)
class Line:
    """One line of a message, which may stand for several notices."""

    event: str
    text: str
    link: str
    notices: list[Notice]  # all that have been told once it arrives

    def __str__(self) -> str:
        return f"- {self.text} {self.link}".rstrip()


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    notices: list[Notice]


def messages_for(notices: Sequence[Notice], fits: Fits, now: datetime) -> Iterator[Message]:
    """Messages that tell of all these notices, each of them in exactly one.

    What has failed before comes last and is kept apart, so that it cannot hold up the rest. A digest is kept apart too.
    """
    groups: dict[tuple[bool, int, bool], list[Notice]] = {}
    for notice in sorted(notices, key=_sending_order):
        has_failed = notice.failed_at is not None
        groups.setdefault((has_failed, notice.refusals, notice.event == digest.EVENT), []).append(notice)
    for (_, refusals, _), group in groups.items():
        lines = list(_lines(group, now))
        yield from _split(lines, fits, _most_lines_after(refusals) if refusals else len(lines))


def _most_lines_after(refusals: int) -> int:
    """How many lines a message may have, once the service has refused it so many times."""
    return LINES_AFTER_REFUSALS[min(refusals, len(LINES_AFTER_REFUSALS)) - 1]


def _sending_order(notice: Notice) -> tuple[float, str, int]:
    """Notices that were never tried go first, and then those that were tried longest ago."""
    last_tried = notice.failed_at.timestamp() if notice.failed_at else 0
    return last_tried, notice.event, notice.pk


def _lines(notices: Sequence[Notice], now: datetime) -> Iterator[Line]:
    """A line for each different text, up to a limit for each event, and then one for the rest. Some have no limit."""
    by_event: dict[str, dict[tuple[int, str], list[Notice]]] = {}
    for notice in notices:
        by_text = by_event.setdefault(notice.event, {})
        by_text.setdefault((notice.cluster_id, notice.text), []).append(notice)
    for event, by_text in by_event.items():
        distinct = list(by_text.values())
        shown = len(distinct) if event in _TOLD_WHOLE else LINES_PER_EVENT
        for same in distinct[:shown]:
            yield _line(same, now)
        if rest := distinct[shown:]:
            unnamed = [notice for same in rest for notice in same]
            yield Line(event, f"And {len(rest):,} more:", f"{settings.PUBLIC_URL}/", unnamed)


def _line(same: list[Notice], now: datetime) -> Line:
    """One line for notices that have the same text."""
    notice = same[-1]
    text = one_line(notice.text, 500).translate(_PLAIN)
    if list(settings.CLUSTERS) != [notice.cluster.name]:
        text = f"In {notice.cluster}: {text}"
    if now - notice.made_at > LATE and notice.event != digest.EVENT:
        text = f"{text} (As of {notice.made_at:%Y-%m-%d %H:%M} UTC.)"
    link = absolute(notice.path, notice.cluster.name) if notice.path else ""
    return Line(notice.event, text, link, same)


def _split(lines: Sequence[Line], fits: Fits, most_lines: int) -> Iterator[Message]:
    """Fills each message with as many of the lines as fit."""
    taken: list[Line] = []
    for line in lines:
        longer = _message([*taken, line])
        if taken and (len(taken) == most_lines or not fits(longer.title, longer.body)):
            yield _fitted(taken, fits)
            taken = []
        taken.append(line)
    yield _fitted(taken, fits)


def _fitted(lines: Sequence[Line], fits: Fits) -> Message:
    """Makes a message. A lone line that is too long, as for an SMS, loses its title, then its link, then its end."""
    whole = _message(lines)
    if fits(whole.title, whole.body):
        return whole
    [line] = lines
    if fits("", whole.body):
        return replace(whole, title="")
    length = len(line.text)
    while length > 1 and not fits("", one_line(line.text, length)):
        length -= 1
    return replace(whole, title="", body=one_line(line.text, length))


def _message(lines: Sequence[Line]) -> Message:
    """Joins lines into one message, with a heading for each event if there are several."""
    notices = [notice for line in lines for notice in line.notices]
    sections = {event: "\n".join(map(str, group)) for event, group in groupby(lines, lambda line: line.event)}
    if len(sections) > 1:
        subject = counted(len(notices), "event")
        body = "\n\n".join(f"{_HEADINGS[event]}:\n{text}" for event, text in sections.items())
    else:
        [(event, body)] = sections.items()
        subject = _HEADINGS[event]
    return Message(f"Queuesight: {subject[0].lower()}{subject[1:]}", body, notices)
