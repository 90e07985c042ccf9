"""Marks the estimates so far as made by the first method, and keeps one of each that was stored twice."""

import django.db.models.deletion
from django.db import migrations, models

DROP_TWINS = """
DELETE FROM dashboard_estimate
WHERE id IN (
    SELECT id FROM (
        SELECT id, ROW_NUMBER() OVER (PARTITION BY cluster_id, job, made_at ORDER BY id) AS place
        FROM dashboard_estimate
    ) AS numbered WHERE place > 1
)
"""


class Migration(migrations.Migration):
    dependencies = [("dashboard", "0020_kept_answers")]

    operations = [
        migrations.RunSQL(DROP_TWINS, migrations.RunSQL.noop),
        migrations.AlterField("estimate", "ahead", models.IntegerField(null=True)),
        migrations.AlterField("estimate", "runs", models.IntegerField(null=True)),
        migrations.AddField("estimate", "method", models.SmallIntegerField(db_default=1)),
        migrations.AddField("estimate", "doubt", models.CharField(db_default="", max_length=32)),
        migrations.AddField("estimate", "unmodelled", models.TextField(db_default="")),
        migrations.AddConstraint(
            "estimate", models.UniqueConstraint(fields=("cluster", "job", "made_at", "method"), name="estimate_once")
        ),
        migrations.CreateModel(
            name="Estimating",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("busy_until", models.DateTimeField()),
                ("obstacles", models.BinaryField(default=b"{}")),
                ("cluster", models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, to="dashboard.cluster")),
            ],
        ),
    ]
