"""JSON to records, one object at a time, so that an odd object never spoils its list."""

from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from integrations.cluster.errors import ClusterError, one_line
from integrations.cluster.meta import Meta, Object
from integrations.cluster.snapshot import Malformed
from integrations.cluster.unknown_fields import notes_unknown_fields, with_spec_noted

T = TypeVar("T")
ObjectT = TypeVar("ObjectT", bound=Object)

UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def without_nulls(value: Any) -> Any:
    """Copy decoded JSON without its nulls, since Kubernetes reads a null field as an absent one."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value if item is not None]
    return value


def decode_reply(body: bytes, record: type[T], what: str) -> T:
    """Decode a whole reply, or raise a ClusterError that names `what` it was for."""
    try:
        return msgspec.json.decode(body, type=record)
    except UNDECODABLE as error:
        raise ClusterError(
            f"The reply for {what} is not the JSON that Kubernetes sends. "
            "Check that the server address is an API server, and any proxy in between."
        ) from error


def decode_object(raw: bytes | msgspec.Raw, record: type[ObjectT]) -> ObjectT | Malformed:
    """Decode one object: quickly, or failing that without its nulls, or failing that as `Malformed`."""
    if not notes_unknown_fields(record):
        with suppress(*UNDECODABLE):
            return msgspec.json.decode(raw, type=record)
    plain = None
    try:
        plain = without_nulls(msgspec.json.decode(raw))
        return msgspec.convert(with_spec_noted(plain, record), record)
    except msgspec.ValidationError as error:  # it names the field
        return Malformed(_salvaged_meta(plain), one_line(error))
    except UNDECODABLE:
        return Malformed(_salvaged_meta(plain), "It is not valid JSON, or is nested too deeply")


def _salvaged_meta(plain: Any) -> Meta:
    """Every metadata field that does decode: enough to say which object it is, and whose."""
    fields = plain.get("metadata") if isinstance(plain, dict) else None
    if not isinstance(fields, dict):
        return Meta()
    kept = {}
    for name, value in fields.items():
        try:
            msgspec.convert({name: value}, Meta)
        except msgspec.ValidationError:
            continue
        kept[name] = value
    return msgspec.convert(kept, Meta)
