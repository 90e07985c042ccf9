"""Lets totals be stored by submitter. Those that are there already stay as they are, and have none."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("dashboard", "0018_job_accounts")]

    # On SQLite, AddField would copy the whole table, which may be gigabytes.
    operations = [
        migrations.RunSQL(
            "ALTER TABLE dashboard_total ADD COLUMN submitter text NOT NULL DEFAULT ''",
            "ALTER TABLE dashboard_total DROP COLUMN submitter",
            state_operations=[migrations.AddField("total", "submitter", models.TextField(db_default=""))],
        ),
        migrations.RunSQL(
            "ALTER TABLE dashboard_total ADD COLUMN is_split boolean NOT NULL DEFAULT false",
            "ALTER TABLE dashboard_total DROP COLUMN is_split",
            state_operations=[migrations.AddField("total", "is_split", models.BooleanField(db_default=False))],
        ),
    ]
