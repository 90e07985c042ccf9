"""Adds the timeline of changes to the set-up, and what each poll is compared with."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0021_simulated_estimates"),
    ]

    operations = [
        migrations.CreateModel(
            name="Baseline",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("part", models.TextField()),
                ("read_at", models.BigIntegerField()),
                ("digest", models.CharField(max_length=32)),
                ("data", models.BinaryField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("cluster", "part"), name="baseline_part")],
            },
        ),
        migrations.CreateModel(
            name="TimelineEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.BigIntegerField()),
                ("earliest", models.BigIntegerField()),
                ("latest", models.BigIntegerField()),
                ("topic", models.CharField(max_length=16)),
                ("kind", models.TextField()),
                ("name", models.TextField()),
                ("namespace", models.TextField()),
                ("queue", models.TextField()),
                ("flavors", models.TextField()),
                ("data", models.BinaryField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["cluster", "at"], name="dashboard_t_cluster_40e36f_idx")],
            },
        ),
    ]
