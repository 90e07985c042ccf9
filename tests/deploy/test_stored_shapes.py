"""No stored record changes shape without a migration."""

from typing import Literal

import pytest
from django.apps import apps
from django.db.models import BinaryField
from msgspec import defstruct

from tests.deploy.stored_shapes import breaks, current, recorded, refusals, shape_of, stored_types


def test_stored_records_have_the_shapes_that_were_recorded():
    assert refusals(recorded(), current()) == []
    assert current() == recorded(), "Run python -m tests.deploy.stored_shapes"


def test_every_encoded_column_is_guarded():
    encoded = {
        f"{model.__name__}.{field.name}"
        for model in apps.get_app_config("dashboard").get_models()
        for field in model._meta.fields
        if isinstance(field, BinaryField)
    }
    assert encoded - set(stored_types()) == {"StoredSource.items", "Run.question", "Run.result"}


AT = ("at", int)
EVENT = ("event", Literal["made", "ended"], "made")
NESTED = defstruct("Nested", [("name", str)])


@pytest.mark.parametrize(
    ("fields", "is_break"),
    [
        pytest.param([AT, EVENT, ("note", str, "")], False, id="a new field with a default"),
        pytest.param([AT, EVENT, ("other", NESTED | None, None)], False, id="a new record with a default"),
        pytest.param([AT, ("event", Literal["made", "ended", "lost"], "made")], False, id="a new word"),
        pytest.param([AT, ("note", str), EVENT], True, id="a new field with none"),
        pytest.param([("time", int), EVENT], True, id="a renamed field"),
        pytest.param([AT], True, id="a dropped field"),
        pytest.param([("at", str), EVENT], True, id="another type"),
        pytest.param([AT, ("event", Literal["made", "over"], "made")], True, id="a renamed word"),
        pytest.param([AT, ("event", Literal["made", "ended"], "ended")], True, id="another default"),
    ],
)
def test_what_needs_a_migration(fields, is_break):
    before = shape_of(defstruct("Before", [AT, EVENT]))
    assert bool(breaks(before, shape_of(defstruct("After", fields)))) is is_break


@pytest.mark.parametrize("array_like", [False, True])
def test_the_order_of_fields_matters_only_in_an_array(array_like):
    before = defstruct("Before", [("start", int), ("end", int)], array_like=array_like)
    after = defstruct("After", [("end", int), ("start", int)], array_like=array_like)
    assert bool(breaks(shape_of(before), shape_of(after))) is array_like
