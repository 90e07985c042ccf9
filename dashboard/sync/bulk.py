"""Writes many rows without making a model instance for each, which costs several times as much as the write."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

from django.db import connection, models

_INT64_MAX = 2**63 - 1
_INDEXED_CHARACTERS = 520  # more than any valid name has, and at four bytes each still within an index row
_BATCH = 100


def storable(value: Any, longest: int | None = _INDEXED_CHARACTERS) -> Any:
    """Postgres refuses a NUL in text and a long name in an index, and a sum of quantities may pass any integer."""
    if isinstance(value, str):
        return value.replace("\0", "")[:longest]
    return max(-_INT64_MAX, min(value, _INT64_MAX)) if type(value) is int else value


def write_rows(
    model: type[models.Model], columns: Sequence[str], rows: Iterable[Sequence[Any]], unique: Sequence[str] = ()
) -> None:
    """A row whose `unique` columns are those of a stored one replaces it."""
    quote, left = connection.ops.quote_name, iter(rows)
    insert = f"INSERT INTO {quote(model._meta.db_table)} ({', '.join(map(quote, columns))}) VALUES "  # noqa: S608
    updates = ", ".join(f"{quote(name)} = excluded.{quote(name)}" for name in columns if name not in unique)
    conflict = f" ON CONFLICT ({', '.join(map(quote, unique))}) DO UPDATE SET {updates}" if unique else ""
    blanks = f"({', '.join(['%s'] * len(columns))})"
    with connection.cursor() as cursor:
        while batch := list(islice(left, _BATCH)):
            cursor.execute(insert + ", ".join([blanks] * len(batch)) + conflict, list(chain.from_iterable(batch)))
