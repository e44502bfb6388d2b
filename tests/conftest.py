"""Tests keep their caches in a folder of their own, which their workers and subprocesses share."""

import atexit
import os
import shutil
import tempfile

if "PYTEST_XDIST_WORKER" not in os.environ:
    folder = tempfile.mkdtemp(prefix="bcm-tests-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["BCM_CACHE_DIR"] = folder
