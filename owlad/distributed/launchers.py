"""What the environment says of this process: a launcher's task, a child process of one, or neither.

A child inherits its parent's launcher variables. If it took them for its own and started MPI, the
launcher would abort the whole job.
"""

import multiprocessing
import os
from typing import NamedTuple


class Launcher(NamedTuple):
    """A launcher, and the variables in which it gives a task's rank and the number of tasks."""

    name: str
    rank: str
    size: str | None = None


# The first with a variable set is the one that started this process. Inside a Slurm allocation, mpiexec uses srun
# to start a daemon on each node, so Slurm's count is then that of the daemons.
_LAUNCHERS = (
    Launcher("Open MPI's mpiexec", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    Launcher("MVAPICH's mpirun", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    Launcher("mpiexec or srun", "PMI_RANK", "PMI_SIZE"),  # MPICH, Intel MPI, MS-MPI and `srun --mpi=pmi2`.
    Launcher("mpiexec", "PMI_ID"),  # MPICH's `mpiexec -pmi-port`.
    _SRUN := Launcher("Slurm's srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    _SLURM := Launcher("Slurm", "SLURM_PROCID", "SLURM_NTASKS"),  # A container may be passed only these two.
    Launcher("a PMIx launcher", "PMIX_RANK"),
    Launcher("Cray's PALS", "PALS_RANKID"),
    Launcher("Cray's aprun", "ALPS_APP_PE"),
)

_NOTE = "OWLAD_MPI_RANK"
"""The variable in which a rank leaves its process id, its rank and the world's size for its children."""


class Task(NamedTuple):
    """A place in a job. None stands for what is not known."""

    rank: int | None
    size: int | None
    launcher: Launcher | None = None


def _number(variable: str | None) -> int | None:
    text = os.environ.get(variable or "", "")
    return int(text) if text.isdecimal() else None


def launcher_task() -> Task | None:
    """This process's place according to its launcher; None if no launcher started it."""
    for launcher in _LAUNCHERS:
        task = Task(_number(launcher.rank), _number(launcher.size), launcher)
        if launcher is _SRUN and not task.rank:
            # A batch script is task 0 too, and has the allocation's SLURM_NTASKS. Only srun sets the step's count.
            if (task.size or 1) == 1:
                continue
            if _in_interactive_shell():
                return task._replace(size=None)
        if launcher is _SLURM and ((task.size or 1) == 1 or _is_alone_in_allocation()):
            continue
        if task.rank is not None or task.size is not None:
            return task
    return None


def _is_alone_in_allocation() -> bool:
    """Whether this is known to be a batch script, a shell of salloc's, or a step of one task."""
    in_step = "SLURM_STEP_ID" in os.environ
    return _number("SLURM_STEP_NUM_TASKS") == 1 or ("SLURM_JOB_ID" in os.environ and not in_step)


def _in_interactive_shell() -> bool:
    """Whether srun's task is a shell, as in ``srun -n 4 --pty bash``, and this process is a command typed into it."""
    return "SLURM_PTY_PORT" in os.environ and _number("SLURM_TASK_PID") != os.getpid()


def note_for_children(task: Task) -> None:
    """Let the processes that this one starts know its place, and that it is not theirs."""
    os.environ[_NOTE] = f"{os.getpid()} {task.rank} {task.size}"


def parent_task() -> Task | None:
    """If this process is a pool's worker or another child of a rank, that rank's place."""
    # While a spawned worker imports the main module, `parent_process` is still None, and `_inheriting` is set.
    worker = multiprocessing.parent_process() or getattr(multiprocessing.current_process(), "_inheriting", False)
    note = os.environ.get(_NOTE, "").split()
    if len(note) == 3 and all(map(str.isdecimal, note)):
        process, rank, size = map(int, note)
        # The note also reaches the ranks of any job that this rank launches, but their parent is their launcher.
        if worker or process == os.getppid():
            return Task(rank, size)
    return launcher_task() if worker else None
