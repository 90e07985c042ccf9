"""Sets the demand of jobs that could never fit apart from that which more quota would have met."""

from django.db import migrations, models

from dashboard.upgrades.too_big import set_too_big_apart


class Migration(migrations.Migration):
    dependencies = [("dashboard", "0010_findings_as_data")]

    operations = [
        # On SQLite, AddField would copy the whole table, which may be gigabytes.
        migrations.RunSQL(
            "ALTER TABLE dashboard_total ADD COLUMN unmet_too_big double precision NOT NULL DEFAULT 0",
            "ALTER TABLE dashboard_total DROP COLUMN unmet_too_big",
            state_operations=[migrations.AddField("total", "unmet_too_big", models.FloatField(db_default=0))],
        ),
        migrations.RunPython(set_too_big_apart, migrations.RunPython.noop),
    ]
