"""Fills in `unmet_too_big` for the totals that were stored without it."""

from typing import Any

import msgspec

from dashboard.models.bulk import batches
from dashboard.records.tally import Detail
from integrations.causes import TOO_BIG


def set_too_big_apart(apps: Any, schema_editor: Any) -> None:
    """A total has the demand by cause, but not which cause's was short. As much as can be is taken as too big."""
    model = apps.get_model("dashboard", "Total")
    totals = model.objects.using(schema_editor.connection.alias)
    decoder = msgspec.msgpack.Decoder(Detail)
    amounts = {}  # by primary key
    for pk, short, detail in totals.filter(unmet_short__gt=0).values_list("pk", "unmet_short", "detail").iterator():
        if too_big := decoder.decode(detail).causes.get(TOO_BIG):
            amounts[pk] = min(short, too_big)
    for batch in batches(amounts):
        totals.bulk_update([model(pk=pk, unmet_too_big=amounts[pk]) for pk in batch], ["unmet_too_big"])
