"""A database as the first release left it.

first_release.json has the rows that it stored for a poll of a small cluster and a few accounts, with two kinds of
the snapshot. Blobs are written out as JSON. Never make it again with newer code.
"""

import csv
import json
from pathlib import Path

import msgspec
from django.apps import apps
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.test import Client

ROWS = json.loads(Path(__file__).with_suffix(".json").read_text())


def _stored(column, value):
    if isinstance(value, dict | list):
        return (msgspec.msgpack if column == "items" else msgspec.json).encode(value)
    return None if value is None else str(value)  # both databases read text as the column's type


def lay():
    """In place of whatever the database holds."""
    quote = connection.ops.quote_name
    with connection.schema_editor() as editor:
        for table in connection.introspection.table_names():
            editor.execute(editor.sql_delete_table % {"table": quote(table)})
    call_command("migrate", "dashboard", "0001", verbosity=0, skip_checks=True)
    with transaction.atomic(), connection.cursor() as cursor:
        for table, rows in ROWS.items():
            sql = f"INSERT INTO {table} ({', '.join(map(quote, rows[0]))}) VALUES ({', '.join(['%s'] * len(rows[0]))})"
            cursor.executemany(sql, [[_stored(*each) for each in row.items()] for row in rows])
        filled = [model for model in apps.get_models() if model._meta.db_table in ROWS]
        for statement in connection.ops.sequence_reset_sql(no_style(), filled):
            cursor.execute(statement)


def holder(name):
    """Its tokens are admin, speech (for that namespace), lin (who is granted vision) and revoked."""
    return Client(headers={"Authorization": f"Bearer qs_{name}"})


def waiting_names(name):
    lines = holder(name).get("/export/waiting.csv").getvalue().decode().splitlines()
    return {row["name"] for row in csv.DictReader(lines)}
