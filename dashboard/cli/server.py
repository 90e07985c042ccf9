"""`queuesight serve`: gunicorn in this process, and each cluster's poller in a child."""

import gc
import logging
import os
import socket
import sys
import threading
import webbrowser
from argparse import Namespace
from functools import partial
from importlib import import_module
from typing import Any

from django.conf import settings
from django.db import connection, connections
from gunicorn.app.base import BaseApplication

from dashboard.cli.database import migrated_database
from dashboard.cli.pollers import supervise
from dashboard.config import options
from integrations.cluster.errors import QueuesightError

# How long a page waits for the GIL, after each query, while another thread computes. Python's default is 5 ms.
SWITCH_SECONDS = 0.0005

logger = logging.getLogger(__name__)


class _Server(BaseApplication):  # type: ignore[misc]  # gunicorn has no annotations
    """gunicorn, set up from a dict to serve the dashboard."""

    def __init__(self, config: dict[str, Any]) -> None:
        self._config = config
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._config.items():
            self.cfg.set(name, value)

    def load(self) -> object:
        from dashboard.wsgi import application

        if connection.vendor == "sqlite":  # a search reads every row, three times as fast from mapped pages
            connection.settings_dict["OPTIONS"]["init_command"] += "; PRAGMA mmap_size=1073741824"
        import_module(settings.ROOT_URLCONF)  # before the workers are forked, so that they share it
        gc.freeze()  # or each full collection would stall a page while it goes through every module
        sys.setswitchinterval(SWITCH_SECONDS)
        return application


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise QueuesightError(
            f"Cannot listen on {host}:{port}: {reason}. Choose another with --port or --host."
        ) from error


def encrypt_clear_addresses() -> None:
    """Encrypts the channels' addresses that a migration left, for want of being sure that it had the web's key."""
    from dashboard.models import Channel
    from dashboard.upgrades.addresses import encrypt_addresses, erase_old_pages

    if encrypt_addresses(Channel, is_web=True):
        erase_old_pages()


def _announce(link: str | None, *, lacks_admin: bool) -> None:
    """Says where the dashboard is, and how the first admin can sign in."""
    say = logger.info if settings.JSON_LOGS else partial(print, flush=True)
    say(f"Queuesight is at {settings.PUBLIC_URL}/")
    if link and settings.JSON_LOGS:  # logs like these are collected, and the link is a credential
        say("No admin exists yet. Run `queuesight link` for a link that signs one in.")
    elif link:
        print(f"Sign in with this one-time link:\n\n  {link}\n", flush=True)
    elif lacks_admin:
        say("No admin has a password. Run `queuesight link --username NAME` for a link that signs one in.")


def serve(_: Namespace) -> None:
    """Migrates the database, and then runs the web server and the pollers until they are stopped."""
    values = options.from_environment()
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    connected = {}
    if not values["no_poller"] and len(settings.CLUSTERS) == 1:
        # A wrong kubeconfig stops here. A cluster that is down, or any fault of one among several, shows on the pages.
        connected = {
            name: options.connect(cluster_options, attended=True) for name, cluster_options in settings.CLUSTERS.items()
        }
    listener = _listen(values["host"], values["port"])
    with migrated_database():
        from dashboard.access.accounts import admin_exists, admit_first_admin
        from dashboard.answers.fair_share import THREADS
        from dashboard.sync.startup import claim_names

        encrypt_clear_addresses()
        link = admit_first_admin()
        lacks_admin = not admin_exists()
        if not values["no_poller"]:
            claim_names(connected)
    connected.clear()  # a recording is large, and only the poller needs it
    connections.close_all()

    def ready(_: object) -> None:
        """Announces the server and starts the pollers, once gunicorn is ready."""
        _announce(link, lacks_admin=lacks_admin)
        if not values["no_poller"]:
            supervise()
        if values["open"]:
            threading.Thread(target=webbrowser.open, args=(link or settings.PUBLIC_URL,), daemon=True).start()

    _Server(
        {
            "bind": f"fd://{listener.detach()}",
            "workers": 2,
            "threads": THREADS,
            "preload_app": True,
            "graceful_timeout": 5,
            "loglevel": "warning",
            "logconfig_dict": settings.LOGGING,
            "control_socket_disable": True,
            "when_ready": ready,
        }
    ).run()
