"""Adds the tables of what reserved GPUs did."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0016_job_shapes"),
    ]

    operations = [
        migrations.CreateModel(
            name="UseProgress",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("read_until", models.BigIntegerField()),
                ("unread_from", models.BigIntegerField(null=True)),
                ("unread_until", models.BigIntegerField(null=True)),
                ("rolled_until", models.BigIntegerField()),
                ("blank_since", models.BigIntegerField(null=True)),
                ("due_at", models.DateTimeField()),
                ("collected_at", models.DateTimeField(null=True)),
                ("error", models.TextField(default="")),
                ("remarks", models.BinaryField(default=b"[]")),
                ("cluster", models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster")),
            ],
        ),
        migrations.CreateModel(
            name="HolderPod",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.TextField()),
                ("start", models.BigIntegerField()),
                ("end", models.BigIntegerField()),
                ("data", models.BinaryField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["cluster", "end"], name="dashboard_h_cluster_99a6cd_idx")],
                "constraints": [models.UniqueConstraint(fields=("cluster", "uid"), name="holderpod_uid")],
            },
        ),
        migrations.CreateModel(
            name="JobUse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField()),
                ("digest", models.CharField(max_length=32)),
                ("data", models.BinaryField()),
                ("namespace", models.TextField()),
                ("cluster", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster")),
            ],
            options={
                "abstract": False,
                "constraints": [models.UniqueConstraint(fields=("cluster", "key"), name="jobuse_key")],
            },
        ),
        migrations.CreateModel(
            name="UseDay",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("job", models.TextField()),
                ("day", models.BigIntegerField()),
                ("data", models.BinaryField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["cluster", "day"], name="dashboard_u_cluster_0b7b85_idx")],
                "constraints": [models.UniqueConstraint(fields=("cluster", "job", "day"), name="useday_job")],
            },
        ),
        migrations.CreateModel(
            name="UseTotal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("grain", models.CharField(max_length=8)),
                ("start", models.BigIntegerField()),
                ("end", models.BigIntegerField()),
                ("queue", models.TextField()),
                ("namespace", models.TextField()),
                ("team", models.TextField()),
                ("submitter", models.TextField()),
                ("flavor", models.TextField()),
                ("resource", models.TextField()),
                ("measured", models.FloatField()),
                ("used", models.FloatField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["cluster", "grain", "start"], name="dashboard_u_cluster_fbdd39_idx")],
            },
        ),
    ]
