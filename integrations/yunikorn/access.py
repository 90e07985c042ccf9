"""Who passes a rule's filter, and who may submit to a queue."""

import re
from functools import lru_cache
from typing import NamedTuple

from integrations.yunikorn.config import Filter
from integrations.yunikorn.patterns import finds
from integrations.yunikorn.releases import Release, Trait

GROUP_NAME = re.compile(r"[_a-zA-Z][a-zA-Z0-9:_.-]*")
_USER_NAMES = re.compile(r"[_a-zA-Z][a-zA-Z0-9:_.@-]*\$?"), re.compile(r"[_a-zA-Z][a-zA-Z0-9:#/_.@-]*\$?")
_QUEUE_NAMES = re.compile(r"[a-zA-Z0-9_-]{1,64}"), re.compile(r"[a-zA-Z0-9_:#/@-]{1,64}")
# An ACL is stricter than everything else.
ACL_USER, ACL_GROUP = re.compile(r"[_a-zA-Z][a-zA-Z0-9_.@-]*\$?"), re.compile(r"[_a-zA-Z][a-zA-Z0-9_-]*")
_SPECIAL = frozenset("^$*+?()[{}|")


class Person(NamedTuple):
    user: str
    groups: tuple[str, ...]


def is_user_name(name: str, release: Release) -> bool:
    return bool(_USER_NAMES[release.has(Trait.WIDER_NAMES)].fullmatch(name))


def is_queue_name(part: str, release: Release) -> bool:
    return bool(_QUEUE_NAMES[release.has(Trait.WIDER_NAMES)].fullmatch(part))


def is_pattern(entries: tuple[str, ...]) -> bool:
    return len(entries) == 1 and not _SPECIAL.isdisjoint(entries[0])


@lru_cache(maxsize=8192)
def passes(rule: Filter, person: Person, release: Release) -> bool:
    allows = rule.type != "deny"  # any other spelling validates, and allows
    if not (rule.users or rule.groups):
        return allows
    if is_pattern(rule.users):
        hit = finds(rule.users[0], person.user)
    else:
        hit = person.user in rule.users and is_user_name(person.user, release)
    if is_pattern(rule.groups):
        hit = hit or any(finds(rule.groups[0], group) for group in person.groups)
    else:
        hit = hit or any(group in rule.groups and GROUP_NAME.fullmatch(group) for group in person.groups)
    return hit == allows


class Acl(NamedTuple):
    everyone: bool = False
    users: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    dropped: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Acl":
        first, _, second = text.partition(" ")
        if "*" in (text.strip(), first, second):
            return cls(everyone=True)
        users, groups = (list(filter(None, part.split(","))) for part in (first, second))
        kept_users, kept_groups = filter(ACL_USER.fullmatch, users), filter(ACL_GROUP.fullmatch, groups)
        dropped = [name for name in users if not ACL_USER.fullmatch(name)]
        dropped += [name for name in groups if not ACL_GROUP.fullmatch(name)]
        return cls(False, frozenset(kept_users), frozenset(kept_groups), tuple(dropped))

    def admits(self, person: Person) -> bool:
        return self.everyone or person.user in self.users or not self.groups.isdisjoint(person.groups)
