from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("dashboard", "0002_history_and_placements")]

    operations = [
        migrations.AddField(model_name="cluster", name="origin", field=models.TextField(default="")),
        migrations.AddField(model_name="job", name="origin", field=models.TextField(default="")),
    ]
