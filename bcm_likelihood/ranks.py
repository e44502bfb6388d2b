"""Keeping the MPI ranks on one machine from fighting over its cores."""

import os

from threadpoolctl import threadpool_limits

#: How MPICH and Intel MPI, and Open MPI, tell a rank how many share its machine.
_LOCAL_RANKS = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")


def share_cores() -> None:
    """Give this rank its share of threads, unless the user has chosen. Call it before JAX runs."""
    ranks = max(int(os.environ.get(name) or 1) for name in _LOCAL_RANKS)
    if ranks == 1:
        return
    machine = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    threads = max(min(allowed, machine // ranks), 1)
    os.environ.setdefault("PJRT_NPROC", str(threads))  # The size of XLA's pool.
    if "OMP_NUM_THREADS" not in os.environ:
        threadpool_limits(threads)
