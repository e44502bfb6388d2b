"""Tests keep their caches in a folder of their own, which their workers and subprocesses share."""

import atexit
import os
import shutil
import tempfile

if "PYTEST_XDIST_WORKER" not in os.environ:
    folder = tempfile.mkdtemp(prefix="bcm-tests-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["BCM_CACHE_DIR"] = folder
    os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{folder}/jax"
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
