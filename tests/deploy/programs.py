"""helm, promtool and actionlint. A test that needs a missing one is skipped, except in CI."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy" / "chart"


def run(program, *arguments, text=""):
    if not shutil.which(program) and not os.environ.get("CI"):
        pytest.skip(f"needs {program} on PATH")
    return subprocess.run([program, *arguments], input=text, cwd=ROOT, capture_output=True, text=True, check=False)


def succeed(program, *arguments, text=""):
    done = run(program, *arguments, text=text)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
