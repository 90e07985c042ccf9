"""Adds concerns, acknowledgements and visits, and has the next poll give each job and finding its concern."""

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0022_timeline"),
    ]

    operations = [
        migrations.AddField(
            model_name="finding",
            name="concern",
            field=models.CharField(db_default="", max_length=32),
        ),
        migrations.AddField(
            model_name="job",
            name="hold",
            field=models.CharField(db_default="", max_length=32),
        ),
        migrations.CreateModel(
            name="Concern",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32)),
                ("is_hold", models.BooleanField()),
                ("queue", models.TextField()),
                ("namespace", models.TextField()),
                ("data", models.BinaryField()),
                ("first_seen", models.DateTimeField()),
                ("cleared_at", models.DateTimeField(null=True)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Acknowledgement",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("by", models.TextField()),
                ("note", models.TextField()),
                ("made_at", models.DateTimeField()),
                ("until", models.DateTimeField()),
                ("extent", models.BinaryField()),
                ("worse_at", models.DateTimeField(null=True)),
                ("worse", models.BinaryField(null=True)),
                ("concern", models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, to="dashboard.concern")),
            ],
        ),
        migrations.CreateModel(
            name="Visit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("active_at", models.DateTimeField()),
                ("new_since", models.DateTimeField()),
                ("seen_through", models.DateTimeField()),
                ("cluster", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster")),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="concern",
            index=models.Index(fields=["cluster", "cleared_at", "key"], name="dashboard_c_cluster_966a03_idx"),
        ),
        migrations.AddConstraint(
            model_name="visit",
            constraint=models.UniqueConstraint(fields=("user", "cluster"), name="visit_once"),
        ),
        migrations.RunSQL("UPDATE dashboard_job SET digest = '' WHERE state = 'waiting'", migrations.RunSQL.noop),
        migrations.RunSQL("UPDATE dashboard_finding SET digest = ''", migrations.RunSQL.noop),
    ]
