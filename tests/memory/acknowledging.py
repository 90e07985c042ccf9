"""Acknowledges as an admin does, by the form."""

from datetime import timedelta

from django.utils import timezone

from tests.dashboard.browsing import form_on


def acknowledge(client, concern, note="Planned", days=7):
    until = timezone.now().date() + timedelta(days=days)
    form = form_on(client.get(f"/acknowledge/{concern.key}/"), "Acknowledge", note=note, until=until)
    return client.post(form.action, form.values)
