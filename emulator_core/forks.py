"""Noticing a fork after JAX has run, in which JAX would hang."""

import os
import sys

_forked_from_jax = False


def _note_fork() -> None:
    global _forked_from_jax
    # JAX has no public way to ask whether its threads are running without starting them.
    bridge = sys.modules.get("jax._src.xla_bridge")
    _forked_from_jax = bridge is not None and bridge.backends_are_initialized()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def refuse_forked() -> None:
    """Raise where JAX would hang."""
    if _forked_from_jax:
        raise RuntimeError(
            "This process was forked from one that had already used JAX, which would hang. "
            "Use MPI, or a spawn pool: multiprocessing.get_context('spawn').Pool()."
        )
