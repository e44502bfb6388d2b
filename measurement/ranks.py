"""The MPI ranks that this process is one of."""

import os
from typing import Any

from threadpoolctl import threadpool_limits

from emulator_core._io.optional import require

#: How MPICH and Intel MPI, and Open MPI, tell a rank how many share its machine.
_LOCAL_RANKS = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")
#: How they, and Slurm's srun, tell it how many there are in all.
_ALL_RANKS = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


def _largest(names: tuple[str, ...]) -> int:
    return max(int(os.environ.get(name) or 1) for name in names)


def local_ranks() -> int:
    """The number of ranks on this machine."""
    return _largest(_LOCAL_RANKS)


def communicator() -> Any:
    """MPI's world if this process was launched as one of several ranks, and otherwise None."""
    return require("mpi4py.MPI", "mpi").COMM_WORLD if _largest(_ALL_RANKS) > 1 else None


def share_cores() -> None:
    """Give this rank its share of threads, unless the user has chosen. Call it before JAX runs."""
    if local_ranks() == 1:
        return
    threads = cores()
    os.environ.setdefault("PJRT_NPROC", str(threads))  # The size of XLA's pool.
    if "OMP_NUM_THREADS" not in os.environ:
        threadpool_limits(threads)


def cores() -> int:
    """This rank's share of the machine's cores."""
    machine = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    return max(min(allowed, machine // local_ranks()), 1)
