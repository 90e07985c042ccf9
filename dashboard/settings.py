"""Django's settings, all from the environment. docs/setup.md lists them."""

import os
import re
import secrets
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import environ
from csp.constants import NONE, SELF
from django.contrib.messages import constants as messages
from django.core.exceptions import ImproperlyConfigured

from dashboard.config import clusters, environment, identity, options, queues
from integrations.cluster.errors import QueuesightError
from integrations.members import Conventions

PACKAGE_DIR = Path(__file__).resolve().parent
# In the wheel, templates/ and static/ are inside the package; in a checkout they are beside it.
ASSETS_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent

STARTED_AT = datetime.now(UTC)  # of the server. Its worker processes and pollers share it
OPTIONS = options.from_environment()
DATA_DIR = options.data_dir(OPTIONS)
CLUSTER_NAME: str = OPTIONS["cluster_name"] or ("demo" if OPTIONS["demo"] else "default")
CLUSTERS = clusters.configured(OPTIONS, CLUSTER_NAME)
POLL_SECONDS: int = OPTIONS["poll_seconds"]
DEMO: bool = OPTIONS["demo"]
CONVENTIONS = Conventions(
    group_label=environment.label_key("QUEUESIGHT_GROUP_LABEL", "queuesight/group"),
    role_bindings=environment.switch("QUEUESIGHT_ROLE_BINDINGS", default=False),
    submitter_key=environment.submitter_key(),
)
PROVIDER = identity.configured_provider()
PASSWORDS = environment.switch("QUEUESIGHT_PASSWORDS", default=True)
if not (PASSWORDS or PROVIDER):
    raise QueuesightError("QUEUESIGHT_PASSWORDS is off and QUEUESIGHT_OIDC_ISSUER is not set, so nobody could sign in.")
FIRST_ADMIN_PASSWORD: str = environment.verbatim("QUEUESIGHT_ADMIN_PASSWORD").rstrip("\r\n")
SHOW_TEAMS = environment.switch("QUEUESIGHT_SHOW_TEAMS", default=False)
TEAM_LABEL: str = environment.label_key("QUEUESIGHT_TEAM_LABEL", "queuesight/team")
HISTORY_DAYS: int = environment.number("QUEUESIGHT_HISTORY_DAYS", 35, 2, 3660)
HISTORY_MONTHS: int = environment.number("QUEUESIGHT_HISTORY_MONTHS", 25, 1, 240)
DAILY_ADVICE: bool = environment.switch("QUEUESIGHT_DAILY_ADVICE", default=True)
IDLE_MINUTES: int = environment.number("QUEUESIGHT_IDLE_MINUTES", 120, 15, 43_200)
REQUESTS_PER_MINUTE = environment.number("QUEUESIGHT_REQUESTS_PER_MINUTE", 6000, 60, 10**7)
RUN_SECONDS = environment.number("QUEUESIGHT_RUN_SECONDS", 120, 1, 1800)
METRICS_TOKEN: str = environment.text("QUEUESIGHT_METRICS_TOKEN")
if 0 < len(METRICS_TOKEN) < 32:
    raise QueuesightError("QUEUESIGHT_METRICS_TOKEN must have at least 32 characters.")
ADMIN_CONTACT: str = environment.text("QUEUESIGHT_ADMIN_CONTACT")


def _stored_secret_key() -> str:
    """Reads the key in the data folder, and makes it at the first start.

    Linking is atomic, so processes that start together agree on one.
    """
    path = DATA_DIR / "secret-key"
    try:
        DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            draft = DATA_DIR / f".secret-key-{secrets.token_hex(4)}"
            draft.touch(mode=0o600)
            draft.write_text(secrets.token_urlsafe(50))
            try:
                os.link(draft, path)
            except FileExistsError:
                pass
            finally:
                draft.unlink()
        return path.read_text().strip()
    except OSError as error:
        raise QueuesightError(
            f"Cannot use the data folder {DATA_DIR}: {error.strerror}. Choose another with --data-dir."
        ) from error


def _sqlite_database() -> dict[str, Any]:
    # WAL lets pages read during a poll; IMMEDIATE makes writers queue rather than fail.
    tuning = {
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
    }
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / "queuesight.sqlite3", "OPTIONS": tuning}


def _postgres_database(url: str) -> dict[str, Any]:
    config: dict[str, Any] = {}
    if url.startswith(("postgres://", "postgresql://")):
        with suppress(ValueError, ImproperlyConfigured):
            config = environ.Env.db_url_config(url)
    if not config.get("NAME"):
        raise QueuesightError(
            "DATABASE_URL must look like postgres://user:password@host:5432/name, or be unset for SQLite."
        )
    return {
        **config,
        "CONN_MAX_AGE": 60,
        "CONN_HEALTH_CHECKS": True,
        # Nothing may outlast a transaction, since a pooler gives the next one another session. Such a cursor would.
        "DISABLE_SERVER_SIDE_CURSORS": True,
        "OPTIONS": {"connect_timeout": 10, **config.get("OPTIONS", {})},
    }


def _listening_url(host: str, port: int) -> str:
    """Returns the address at which a browser on this machine reaches the server."""
    if host in ("0.0.0.0", "::"):  # noqa: S104
        return f"http://127.0.0.1:{port}"
    if ":" in host:
        return f"http://[{host}]:{port}"
    return f"http://{host}:{port}"


SECRET_KEY = environment.text("QUEUESIGHT_SECRET_KEY") or _stored_secret_key()
if len(SECRET_KEY) < 50:
    raise QueuesightError("QUEUESIGHT_SECRET_KEY must have at least 50 characters. Unset it to have one made.")
DEBUG = False
_database_url = environment.text("DATABASE_URL")
DATABASES = {"default": _postgres_database(_database_url) if _database_url else _sqlite_database()}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

PUBLIC_URL: str = environment.text("QUEUESIGHT_URL").rstrip("/") or _listening_url(OPTIONS["host"], OPTIONS["port"])
_public = environment.web_address("QUEUESIGHT_URL", PUBLIC_URL, "https://example.com or https://example.com/queuesight")
PATH_PREFIX = _public.path
if not (re.fullmatch(r"(/[\w~-][\w.~-]*)*", PATH_PREFIX, re.ASCII) and PUBLIC_URL.endswith(PATH_PREFIX)):
    raise QueuesightError(f"QUEUESIGHT_URL must have a plain path, such as /queuesight, not {PATH_PREFIX!r}.")
ALLOWED_HOSTS = [
    "localhost",
    "127.0.0.1",
    "[::1]",
    f"[{_public.hostname}]" if "[" in _public.netloc else str(_public.hostname),
]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL.removesuffix(PATH_PREFIX)]
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = PATH_PREFIX or "/"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
if _public.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = True
    # HSTS binds a whole host name. Under a path prefix that name is someone else's, and so are subdomains always.
    SECURE_HSTS_SECONDS = 0 if PATH_PREFIX else 365 * 24 * 3600
    SILENCED_SYSTEM_CHECKS = ["security.W004", "security.W005", "security.W021"]  # which ask for more HSTS than that

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django_htmx",
    "dashboard",
]
MIDDLEWARE = [
    "dashboard.views.overload.counting_middleware",
    "dashboard.links.addresses.prefix_middleware",
    "dashboard.views.probes.probe_middleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "dashboard.views.bodies.body_limit_middleware",
    "dashboard.access.repeats.repeat_middleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "dashboard.access.middleware.AccessMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "dashboard.urls"
WSGI_APPLICATION = "dashboard.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_DIR / "templates"],
        "OPTIONS": {
            "context_processors": ["django.template.context_processors.request"],
            "builtins": [
                "dashboard.views.tags",
                "dashboard.views.memory_tags",
                "django.templatetags.static",
            ],
        },
    }
]
STATIC_URL = f"{PATH_PREFIX}/static/"
WHITENOISE_STATIC_PREFIX = "/static/"
STATICFILES_DIRS = [ASSETS_DIR / "static"]
WHITENOISE_USE_FINDERS = True  # so that there is no collectstatic step
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
        "object-src": [NONE],
    }
}
DATA_UPLOAD_MAX_MEMORY_SIZE = 8 * 2**20  # a form's encoding can triple a manifest's size
FILE_UPLOAD_MAX_MEMORY_SIZE = DATA_UPLOAD_MAX_MEMORY_SIZE  # so that no upload is written to disk

AUTH_USER_MODEL = "dashboard.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "overview"
LOGOUT_REDIRECT_URL = "sign-in"
SESSION_COOKIE_AGE = 12 * 3600
SESSION_COOKIE_NAME = "queuesight_session"
CSRF_COOKIE_NAME = "queuesight_csrf"
CSRF_FAILURE_VIEW = "dashboard.access.interruptions.stale_form"
MESSAGE_STORAGE = "dashboard.views.posting.MessageStorage"
MESSAGE_TAGS = {messages.INFO: "note", messages.SUCCESS: "ok", messages.ERROR: "critical"}  # the classes of a banner
# allauth speaks the protocol and no more: none of its own pages is routed, and the adapter keeps the accounts.
SOCIALACCOUNT_ONLY = True
SOCIALACCOUNT_LOGIN_ON_GET = True
ACCOUNT_EMAIL_VERIFICATION = "none"
SOCIALACCOUNT_ADAPTER = "dashboard.access.sso.Adapter"
SOCIALACCOUNT_PROVIDERS = PROVIDER.for_allauth() if PROVIDER else {}
SOCIALACCOUNT_REQUESTS_TIMEOUT = 10
EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"

USE_I18N = False
USE_TZ = True
TIME_ZONE = "UTC"
_FORMATTERS = {"text": "dashboard.config.logs.TextFormatter", "json": "dashboard.config.logs.JsonFormatter"}
_log_format = environment.text("QUEUESIGHT_LOG_FORMAT", "text")
if _log_format not in _FORMATTERS:
    raise QueuesightError(f"QUEUESIGHT_LOG_FORMAT must be text or json, not {_log_format!r}.")
JSON_LOGS = _log_format == "json"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": _FORMATTERS[_log_format]}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "dashboard": {"level": "INFO"},
        "django": {"handlers": [], "level": "ERROR"},
        "gunicorn.error": {"level": "WARNING", "handlers": [], "propagate": True},
        "gunicorn.access": {"level": "WARNING"},
        "django.security.DisallowedHost": {"level": "CRITICAL"},
    },
}

ALIVE_FILE = environment.text("QUEUESIGHT_ALIVE_FILE")  # a worker keeps touching it, for a health check to look at
CELERY_BROKER_URL = environment.text("REDIS_URL", "redis://127.0.0.1:6379/0")
if CELERY_BROKER_URL.lower().startswith("rediss://"):
    # Celery's default verifies nothing. Any ssl_ option in the URL replaces these with redis-py's, which are the same.
    CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
CELERY_TASK_IGNORE_RESULT = True
# A worker that names no queue serves all of these.
CELERY_TASK_QUEUES = {name: {"routing_key": name} for name in (queues.POLLS, queues.RUNS, queues.CHORES)}
# Together these keep a worker that waits on a stalled cluster from holding another cluster's poll.
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_TASK_ACKS_LATE = True
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BEAT_SYNC_EVERY = 1  # so that the age of its file tells whether beat is alive
CELERY_BEAT_SCHEDULE_FILENAME = str(DATA_DIR / "beat-schedule")
# Without `expires`, the rounds that were sent while the workers were down would all be run when they came back.
CELERY_BEAT_SCHEDULE = {
    "round": {"task": "dashboard.round", "schedule": POLL_SECONDS, "options": {"expires": POLL_SECONDS}},
    "chores": {"task": "dashboard.chores", "schedule": POLL_SECONDS, "options": {"expires": POLL_SECONDS}},
}
