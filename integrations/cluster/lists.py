"""A kind's list, page by page."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec

from integrations.cluster.decoding import UNDECODABLE, decode_object, decode_reply
from integrations.cluster.errors import ClusterError
from integrations.cluster.meta import Object
from integrations.cluster.snapshot import Malformed, Resource
from integrations.cluster.transport import Query, Transport
from integrations.cluster.unknown_fields import notes_unknown_fields

T = TypeVar("T", bound=Object)
ItemT = TypeVar("ItemT")

PAGE_SIZE = 500
MAX_OBJECTS = 500_000  # of one kind
MAX_PAGES = 10_000


class ListMeta(
    msgspec.Struct, rename={"token": "continue", "version": "resourceVersion", "left": "remainingItemCount"}
):
    """A page's metadata: the list's resourceVersion, the token for the next page, and how many objects are left."""

    version: str = ""
    token: str | None = None
    left: int | None = None

    @property
    def remaining(self) -> int | None:
        """How many objects come after this page, or None if there are more and the server does not say how many."""
        if self.token and self.left is None:
            return None
        return self.left or 0


class Page(msgspec.Struct, Generic[ItemT]):
    """One page of the API server's reply to a list."""

    items: list[ItemT] | None
    metadata: ListMeta = msgspec.field(default_factory=ListMeta)


def pages(
    transport: Transport, resource: Resource[T], path: str, selectors: Query, size: int = PAGE_SIZE
) -> Iterator[Page[T | Malformed]]:
    """Each page in turn. Raises ApiError with the status 410 if the list expires on the way."""
    token = ""
    count = 0
    for _ in range(MAX_PAGES):
        query = {**selectors, "limit": size}
        if token:
            query["continue"] = token
        page = decode_page(transport.get(path, query, metadata_only=resource.metadata_only), resource)
        count += len(page.items or ())
        check_count(count + (page.metadata.left or 0), resource)
        for item in page.items or ():
            if isinstance(item, Object):
                item.share_texts()
        yield page
        if not page.metadata.token:
            return
        if page.metadata.token == token:
            break
        token = page.metadata.token
    raise ClusterError(f"The list of {resource.name} does not advance. Check any proxy in between.")


def decode_page(body: bytes, resource: Resource[T]) -> Page[T | Malformed]:
    """Decode a page whole, which is quick, or failing that object by object, so that an odd one spoils no other."""
    record: Any = resource.record
    if not notes_unknown_fields(record):
        with suppress(*UNDECODABLE):
            return msgspec.json.decode(body, type=Page[record])
    page = decode_reply(body, Page[msgspec.Raw], resource.name)
    return Page([decode_object(raw, resource.record) for raw in page.items or []], page.metadata)


def check_count(count: int, resource: Resource[Any]) -> None:
    """Refuse a kind that has too many objects to hold in memory."""
    if count > MAX_OBJECTS:
        raise ClusterError(
            f"There are {count:,} {resource.name}, over the limit of {MAX_OBJECTS:,}. Delete those that have finished."
        )


def selector_of(resource: Resource[Any]) -> dict[str, str]:
    return {"labelSelector": resource.label_selector} if resource.label_selector else {}
