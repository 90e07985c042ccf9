"""Adds the table that keeps plans and advice once their runs have expired."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0019_totals_by_submitter"),
    ]

    operations = [
        migrations.CreateModel(
            name="KeptAnswer",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("viewer", models.TextField()),
                ("kind", models.CharField(max_length=32)),
                ("asked_at", models.DateTimeField(db_index=True)),
                ("question", models.BinaryField()),
                ("result", models.BinaryField()),
                ("cluster", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster")),
            ],
        ),
    ]
