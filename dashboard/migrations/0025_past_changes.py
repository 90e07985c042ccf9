"""Begins the timeline with the changes of quota that history already has."""

from django.db import migrations

from dashboard.upgrades.past_changes import begin_timeline


class Migration(migrations.Migration):
    dependencies = [("dashboard", "0024_nodes")]

    operations = [migrations.RunPython(begin_timeline)]
