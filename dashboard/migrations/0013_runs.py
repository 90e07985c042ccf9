import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0012_submissions"),
    ]

    operations = [
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("queue", models.CharField(max_length=16, primary_key=True, serialize=False)),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("viewer", models.TextField()),
                ("release", models.CharField(max_length=64)),
                ("kind", models.CharField(max_length=32)),
                ("question", models.BinaryField()),
                ("question_digest", models.CharField(max_length=32)),
                ("asked_at", models.DateTimeField(db_index=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("refused", "Refused"),
                            ("cancelled", "Cancelled"),
                            ("out-of-time", "Out Of Time"),
                            ("failed", "Failed"),
                        ],
                        default="waiting",
                        max_length=16,
                    ),
                ),
                ("attempts", models.IntegerField(default=0)),
                ("began_at", models.DateTimeField(null=True)),
                ("seen_at", models.DateTimeField(null=True)),
                ("step", models.CharField(blank=True, max_length=32)),
                ("snapshot_version", models.CharField(blank=True, max_length=32)),
                ("read_at", models.DateTimeField(null=True)),
                ("was_stale", models.BooleanField(default=False)),
                ("unread", models.JSONField(default=list)),
                ("result", models.BinaryField(null=True)),
                ("error", models.TextField(blank=True)),
                ("cluster", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("state", "waiting")),
                        fields=("cluster", "question_digest"),
                        name="run_waits_once",
                    )
                ],
            },
        ),
    ]
