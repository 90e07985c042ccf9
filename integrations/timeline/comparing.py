"""Compares an inventory with how its objects stood at the last poll that read them."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from integrations.activity import epoch
from integrations.cluster.meta import Write
from integrations.report import Row
from integrations.timeline.inventory import Description, Inventory, Setting
from integrations.timeline.managers import author_of, creator_of, marks_of, new_writes
from integrations.timeline.records import EXISTS, LONGEST_PRECISE_SECONDS, SetupChange

# Such a setting is left out where it is not set. Any other that is missing was not read by the release that stored it.
_OPEN_TOPICS = ("quota", "labels", "configuration")


class Standing(Row, frozen=True):
    """How one object stood."""

    settings: dict[str, Setting] | None = None  # by field; None if it has never decoded
    uid: str = ""
    generation: int = 0
    marks: tuple[str, ...] = ()
    queue: str = ""
    text_digest: str = ""
    is_fleeting: bool = False


def _standing_of(description: Description) -> Standing:
    return Standing(
        settings={setting.field: setting for setting in description.settings},
        uid=description.meta.uid,
        generation=description.meta.generation,
        marks=marks_of(description.meta),
        queue=description.queue,
        text_digest=description.text_digest,
        is_fleeting=description.is_fleeting,
    )


def changed_names(items: Mapping[str, Any], last_items: Mapping[str, Any]) -> list[str]:
    """The names of the items that are not as they were. A watch keeps the very objects that it did not touch."""
    if items is last_items:
        return []
    return [name for name, item in items.items() if last_items.get(name) is not item and last_items.get(name) != item]


class Comparison:
    """One inventory's changes since `since`, and the `standings` that it leaves. Those passed in are not changed.

    `last_items` are the objects that the standings were made from, as far as they are at hand.
    """

    def __init__(
        self, inventory: Inventory[Any], standings: Mapping[str, Standing], last_items: Mapping[str, Any], since: int
    ) -> None:
        self._inventory = inventory
        self._now = epoch(inventory.read_at)
        self._since = min(since, self._now)
        self.standings = dict(standings)
        self.changes: list[SetupChange] = []
        self.has_changed = False  # whether the standings have

        self._follow_journal()
        for name in changed_names(inventory.items, last_items):
            self._update(name, inventory.describe(inventory.items[name]), is_dated=False)
        for name in inventory.unreadable:
            if name not in self.standings:
                self._set(name, Standing())
        for name in sorted(self.standings.keys() - inventory.items.keys()):
            if name not in inventory.unreadable:
                self._remove(name, by=self._now)

    def _follow_journal(self) -> None:
        """Takes each edit by itself, so that it has its own time and manager. Most versions only change the status."""
        for version in self._inventory.journal:
            meta = version.item.metadata
            standing = self.standings.get(meta.key)
            if version.deleted:
                self._remove(meta.key, by=self._now)
            elif standing is None or not meta.generation or standing.generation != meta.generation:
                self._update(meta.key, self._inventory.describe(version.item), is_dated=True)

    def _update(self, name: str, description: Description, *, is_dated: bool) -> None:
        """With `is_dated`, the description is of the very version that an edit made."""
        before = self.standings.get(name)
        after = _standing_of(description)
        if before == after:
            return
        if before is None:
            self._note_creation(name, description)
        elif before.settings is not None and before.uid != after.uid and not after.is_fleeting:
            self._remove(name, by=self._within_poll(description.meta.creation_timestamp))
            self._note_creation(name, description)
        elif not (after.text_digest and after.text_digest == before.text_digest):
            self.changes += self._edits(name, before, description, is_dated=is_dated)
        self._set(name, after)

    def _set(self, name: str, standing: Standing) -> None:
        self.standings[name] = standing
        self.has_changed = True

    def _note_creation(self, name: str, description: Description) -> None:
        if description.is_fleeting:
            return
        change = self._existence(name, description.queue, exists=True)
        made_at = epoch(description.meta.creation_timestamp)
        if self._since <= made_at <= self._now:
            change = replace(change, at=made_at, earliest=made_at)
        self.changes.append(replace(change, manager=creator_of(description.meta)))

    def _remove(self, name: str, by: int) -> None:
        standing = self.standings.pop(name, Standing())
        self.has_changed = True
        if not standing.is_fleeting and standing.settings is not None:
            self.changes.append(replace(self._existence(name, standing.queue, exists=False), at=by))

    def _existence(self, name: str, queue: str, *, exists: bool) -> SetupChange:
        return SetupChange(
            at=self._now,
            earliest=self._since,
            topic="existence",
            kind=self._inventory.kind,
            name=name,
            field=EXISTS,
            setting=EXISTS,
            before=not exists,
            after=exists,
            queue=queue,
        )

    def _edits(self, name: str, before: Standing, description: Description, *, is_dated: bool) -> Iterator[SetupChange]:
        writes = new_writes(description.meta, before.marks)
        was_written_once = self._was_written_once(before, description, writes, is_dated=is_dated)
        for old, new in _differences(before, description.settings):
            author = author_of(new, writes, was_written_once=was_written_once)
            written_at = author.time if author else None
            at = self._within_poll(written_at)  # otherwise only the latest that it can have been
            is_secret = old.is_secret or new.is_secret
            yield SetupChange(
                at=at,
                earliest=at if is_dated and written_at else self._since,
                topic=new.topic,
                kind=self._inventory.kind,
                name=name,
                field=new.field,
                setting=new.code,
                before=None if is_secret else old.value,
                after=None if is_secret else new.value,
                manager=author.manager if author else "",
                flavor=new.flavor,
                resource=new.resource,
                queue=description.queue,
                is_withheld=is_secret,
            )

    def _was_written_once(
        self, before: Standing, description: Description, writes: list[Write], *, is_dated: bool
    ) -> bool:
        """A generation counts the edits. Without one, a single new write between two close polls has to do."""
        if edits := description.meta.generation - before.generation:
            return edits == 1
        return len(writes) == 1 and (is_dated or self._now - self._since <= LONGEST_PRECISE_SECONDS)

    def _within_poll(self, time: datetime | None) -> int:
        """The time, if it lies between the two polls. Any other is of an earlier write, or by another clock."""
        if time and self._since <= epoch(time) <= self._now:
            return epoch(time)
        return self._now


def _differences(before: Standing, settings: Iterable[Setting]) -> Iterator[tuple[Setting, Setting]]:
    """Each setting whose value differs, as it was and as it is."""
    if before.settings is None:
        return
    present = {setting.field: setting for setting in settings}
    for field, either in (before.settings | present).items():
        if either.topic not in _OPEN_TOPICS and not (field in before.settings and field in present):
            continue
        unset = replace(either, value=None)
        old = before.settings.get(field, unset)
        new = present.get(field, unset)
        if old.value != new.value:
            yield old, new
