"""Adds the shapes of jobs, from which a period is replayed. Jobs that are stored already have none."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("dashboard", "0015_prices_and_budgets")]

    operations = [
        migrations.CreateModel(
            name="JobShape",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                ("data", models.BinaryField()),
                ("named_at", models.BigIntegerField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster"
                    ),
                ),
            ],
            options={"constraints": [models.UniqueConstraint(fields=("cluster", "key"), name="job_shape_key")]},
        ),
        # On SQLite, AddField would copy the whole table, which may be gigabytes.
        migrations.RunSQL(
            "ALTER TABLE dashboard_pastjob ADD COLUMN shape text NOT NULL DEFAULT ''",
            "ALTER TABLE dashboard_pastjob DROP COLUMN shape",
            state_operations=[migrations.AddField("pastjob", "shape", models.TextField(db_default=""))],
        ),
    ]
