"""Adds the table of nodes, which the next poll fills."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0023_concerns"),
    ]

    operations = [
        migrations.CreateModel(
            name="Node",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                ("digest", models.CharField(max_length=32)),
                ("data", models.BinaryField()),
                ("cluster", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster")),
            ],
            options={
                "abstract": False,
                "constraints": [models.UniqueConstraint(fields=("cluster", "key"), name="node_key")],
            },
        ),
    ]
