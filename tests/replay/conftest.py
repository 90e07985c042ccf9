from tests.history.conftest import admin, serve, stage  # noqa: F401
from tests.test_commands import run  # noqa: F401
