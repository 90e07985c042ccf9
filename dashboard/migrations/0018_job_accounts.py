"""Adds the columns by which jobs are filtered, and by which a job's reservations are found."""

from typing import Any

from django.db import migrations, models

from dashboard.upgrades.job_accounts import fill_account_columns

TEXT = "text NOT NULL DEFAULT ''"


def add_column(model: str, name: str, definition: str, field: "models.Field[Any, Any]") -> migrations.RunSQL:
    """On SQLite, AddField would copy the whole table, which may be gigabytes."""
    return migrations.RunSQL(
        f"ALTER TABLE dashboard_{model} ADD COLUMN {name} {definition}",
        f"ALTER TABLE dashboard_{model} DROP COLUMN {name}",
        state_operations=[migrations.AddField(model, name, field)],
    )


class Migration(migrations.Migration):
    dependencies = [("dashboard", "0017_gpu_use")]

    operations = [
        add_column("pastjob", "submitter", TEXT, models.TextField(db_default="")),
        add_column("pastjob", "names", TEXT, models.TextField(db_default="")),
        add_column("pastjob", "nodes", TEXT, models.TextField(db_default="")),
        add_column("pastjob", "counterpart", TEXT, models.TextField(db_default="")),
        add_column(
            "pastjob", "outcome", "varchar(16) NOT NULL DEFAULT ''", models.CharField(db_default="", max_length=16)
        ),
        add_column("pastjob", "was_preempted", "boolean NOT NULL DEFAULT false", models.BooleanField(db_default=False)),
        add_column("pastjob", "ended", "bigint NULL", models.BigIntegerField(null=True)),
        add_column("interval", "job", "text NULL", models.TextField(null=True)),
        migrations.AddIndex(
            "interval",
            models.Index(fields=["cluster", "job"], condition=models.Q(job__isnull=False), name="interval_job"),
        ),
        migrations.AddIndex(
            "pastjob",
            models.Index(fields=["cluster", "counterpart"], condition=models.Q(repeats=True), name="pastjob_repeats"),
        ),
        migrations.RunPython(fill_account_columns, migrations.RunPython.noop),
    ]
