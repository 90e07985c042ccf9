"""Adds the columns by which the list of jobs is sorted, and has the next poll measure each queue's fullness again."""

from django.db import migrations, models

from dashboard.upgrades.job_sorts import fill_sort_columns


def add_column(name: str, definition: str, field: "models.Field[int | None, int | None]") -> migrations.RunSQL:
    """On SQLite, AddField would copy the whole table, which may be gigabytes."""
    return migrations.RunSQL(
        f"ALTER TABLE dashboard_pastjob ADD COLUMN {name} {definition}",
        f"ALTER TABLE dashboard_pastjob DROP COLUMN {name}",
        state_operations=[migrations.AddField("pastjob", name, field)],
    )


class Migration(migrations.Migration):
    dependencies = [("dashboard", "0013_runs")]

    operations = [
        add_column("millicores", "bigint NOT NULL DEFAULT 0", models.BigIntegerField(db_default=0)),
        add_column("waiting_since", "bigint NULL", models.BigIntegerField(null=True)),
        add_column("running_since", "bigint NULL", models.BigIntegerField(null=True)),
        add_column("waited_seconds", "bigint NULL", models.BigIntegerField(null=True)),
        add_column("repeats", "boolean NOT NULL DEFAULT false", models.BooleanField(db_default=False)),
        migrations.RunPython(fill_sort_columns, migrations.RunPython.noop),
        migrations.RunSQL("UPDATE dashboard_queue SET digest = ''", migrations.RunSQL.noop),
    ]
