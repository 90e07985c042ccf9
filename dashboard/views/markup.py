"""The last step of making a page: its names are set apart and linked, and text that is too long is cut.

It comes after all wording, so a cut cannot change what a tenant is shown of a message. It reads only what our own
templates have rendered, where every < that is not a tag's has been escaped.
"""

import re
from collections.abc import Mapping
from html import escape, unescape

from dashboard.wording.names import Collected, Name

LONGEST_TEXT = 2500
LONGEST_NAME = 320  # a namespace and a name, at the most that Kubernetes allows
_LONGEST_WORD = 80  # beyond which it would widen a table

_TAG = re.compile(r"""(<[^>"']*(?:(?:"[^"]*"|'[^']*')[^>"']*)*>)""")
_TOOLTIP = re.compile(r'(?<=\stitle=")[^"]+')
_SHOWN_WHOLE = {"pre", "textarea"}  # what is copied, and what is sent back
_TEXT_ONLY = {"title", "option", *_SHOWN_WHOLE}
_CLICKABLE = {"a", "button", "summary", "label"}
_NOTABLE_TAG = re.compile(rf"<(?P<end>/?)(?P<element>{'|'.join(_TEXT_ONLY | _CLICKABLE)})[\s>]")


def finished(html: str, collected: Collected, links: Mapping[Name, str]) -> str:
    """A rendered page, with HTML in place of its placeholders."""
    pieces = _TAG.split(html)  # text and tags by turns
    inside: set[str] = set()
    for index, piece in enumerate(pieces):
        is_tag = index % 2
        if is_tag and (tag := _NOTABLE_TAG.match(piece)):
            inside = inside - {tag["element"]} if tag["end"] else inside | {tag["element"]}
        if "⟦" not in piece and len(piece) <= _LONGEST_WORD:
            continue
        parts = collected.split(piece)
        if is_tag:
            pieces[index] = _TOOLTIP.sub(lambda tooltip: _cut_plainly(tooltip[0]), _as_text(parts))
        elif inside & _SHOWN_WHOLE:
            pieces[index] = _as_text(parts)
        elif inside & _TEXT_ONLY:
            pieces[index] = _cut_plainly(_as_text(parts))
        else:
            pieces[index] = _as_html(parts, {} if inside & _CLICKABLE else links)
    return "".join(pieces)


def _as_text(parts: list[str | Name]) -> str:
    return "".join(escape(part.text) if isinstance(part, Name) else part for part in parts)


def _as_html(parts: list[str | Name], links: Mapping[Name, str]) -> str:
    return "".join(_name_html(part, links.get(part)) if isinstance(part, Name) else _words_html(part) for part in parts)


def _name_html(name: Name, link: str | None) -> str:
    text = escape(name.text if name.kind == "command" else _cut(name.text, LONGEST_NAME))
    return f'<a class="named" href="{escape(link)}">{text}</a>' if link else f'<code class="named">{text}</code>'


def _words_html(escaped: str) -> str:
    is_long = len(escaped) > LONGEST_TEXT or any(len(word) > _LONGEST_WORD for word in escaped.split())
    return f'<span class="long">{_cut_plainly(escaped)}</span>' if is_long else escaped


def _cut_plainly(escaped: str) -> str:
    return escape(_cut(unescape(escaped), LONGEST_TEXT)) if len(escaped) > LONGEST_TEXT else escaped


def _cut(text: str, longest: int) -> str:
    """Leaves out the middle of a text that is too long. Its end may be our own words, after a quotation."""
    if len(text) <= longest:
        return text
    start = text[: longest // 4]
    end = text[-(longest // 8) :]
    return f"{start} [… {len(text) - len(start) - len(end):,} characters left out …] {end}"
