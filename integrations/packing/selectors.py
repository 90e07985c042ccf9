"""Label selectors as people type them after `kubectl -l`."""

import re

from integrations.cluster.errors import QueuesightError, one_line
from integrations.cluster.selectors import LabelSelector, Requirement
from integrations.validation.names import LABEL_VALUE, is_qualified_name

_WORD = r"[^\s!=<>(),]"
_TERM = re.compile(
    rf"""
    !\s*(?P<absent>{_WORD}+)
    | (?P<key>{_WORD}+)
      (?: \s*(?P<sign>==|!=|[=<>])\s*(?P<value>{_WORD}*)
        | \s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\)
      )?
    """,
    re.VERBOSE | re.ASCII,
)
_OUTER_COMMA = re.compile(r",(?![^()]*\))")
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}
_EXAMPLES = "Write it as for kubectl -l, such as pool=h100, 'rack in (r1,r2)' or kubernetes.io/hostname=NODE."
MAX_LENGTH = 20_000


def parse_selector(text: str) -> LabelSelector:
    """Raises QueuesightError for one that kubectl would refuse, and for an empty one, which would match everything."""
    if not text.strip():
        raise QueuesightError(f"The selector is empty. {_EXAMPLES}")
    if len(text) > MAX_LENGTH:
        raise QueuesightError(f"The selector is longer than {MAX_LENGTH:,} characters. Select by a shared label.")
    try:
        requirements = [_requirement(term.strip()) for term in _OUTER_COMMA.split(text)]
    except ValueError as error:
        raise QueuesightError(f"The selector is malformed: {error}. {_EXAMPLES}") from None
    return LabelSelector(match_expressions=tuple(requirements))


def _requirement(term: str) -> Requirement:
    if not term:
        raise ValueError("a comma has nothing on one side")
    match = _TERM.fullmatch(term)
    if match is None:
        raise ValueError(f"{_quoted(term)} is none of KEY, !KEY, KEY=VALUE, KEY!=VALUE or KEY in (VALUES)")
    key = match["absent"] or match["key"]
    if not is_qualified_name(key):
        raise ValueError(f"{_quoted(key)} cannot be a label's key")
    if match["absent"]:
        return Requirement(key, "DoesNotExist")
    if match["sign"]:
        return _with_values(key, _OPERATORS[match["sign"]], [match["value"]])
    if match["word"]:
        return _with_values(key, _OPERATORS[match["word"]], [value.strip() for value in match["values"].split(",")])
    return Requirement(key, "Exists")


def _with_values(key: str, operator: str, values: list[str]) -> Requirement:
    for value in values:
        if value and not LABEL_VALUE.accepts(value):
            raise ValueError(f"{_quoted(value)} cannot be a label's value")
        if operator in ("Gt", "Lt") and not (value.isdecimal() and int(value) < 2**63):
            raise ValueError(f"> and < need a whole number, and {_quoted(value)} is not one")
    return Requirement(key, operator, tuple(values))


def _quoted(text: str) -> str:
    return repr(one_line(text, 60))
