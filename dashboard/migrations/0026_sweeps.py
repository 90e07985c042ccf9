"""Adds the columns by which Waiting folds sweeps, and has the next poll fill them."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0025_past_changes"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="fold",
            field=models.CharField(db_default="", max_length=16),
        ),
        migrations.AddField(
            model_name="job",
            name="sweep",
            field=models.TextField(db_default=""),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                fields=["cluster", "state", "fold", "repeats", "since", "devices", "millicores", "key", "id"],
                name="dashboard_j_cluster_3db519_idx",
            ),
        ),
        migrations.RunSQL("UPDATE dashboard_job SET digest = '' WHERE state = 'waiting'", migrations.RunSQL.noop),
    ]
