"""Forms that were just sent are noted, and a service token keeps its maker's name when they are deleted."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0011_too_big"),
    ]

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("answer", models.TextField(blank=True)),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="token",
            name="deleted_maker",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
    ]
