"""The product's own settings, kept away from the developer's data and cluster. Only DATABASE_URL is honoured."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("QUEUESIGHT_")]:
    del os.environ[name]
_scratch = tempfile.mkdtemp(prefix="queuesight-tests-")
atexit.register(shutil.rmtree, _scratch, ignore_errors=True)
os.environ["XDG_DATA_HOME"] = _scratch
os.environ["KUBECONFIG"] = os.path.join(_scratch, "no-kubeconfig")

from dashboard.settings import *  # noqa: E402, F403

REQUESTS_PER_MINUTE = 10**7
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
