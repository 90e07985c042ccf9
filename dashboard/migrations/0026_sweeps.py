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
        migrations.RemoveIndex(model_name="job", name="dashboard_j_cluster_cc056a_idx"),
        migrations.RemoveIndex(model_name="job", name="dashboard_j_cluster_28f5c4_idx"),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                fields=["cluster", "state", "since", "key", "id", "fold", "repeats", "sweep"],
                name="dashboard_j_cluster_0085ea_idx",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                fields=["cluster", "state", "-devices", "-millicores", "key", "id", "fold", "repeats"],
                name="dashboard_j_cluster_66a59f_idx",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                fields=["cluster", "state", "fold", "repeats", "cause", "since", "devices", "millicores", "id"],
                name="dashboard_j_cluster_f59d19_idx",
            ),
        ),
        migrations.RunSQL("UPDATE dashboard_job SET digest = '' WHERE state = 'waiting'", migrations.RunSQL.noop),
    ]
