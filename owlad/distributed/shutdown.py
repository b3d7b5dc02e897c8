"""End the whole job when one rank fails or leaves early, since the others would wait for it for ever."""

import atexit
import contextlib
import os
import sys
import time
from typing import Any

from owlad.distributed.communicator import mpi, mpi_is_running, this_process, world_matches_launcher
from owlad.distributed.handshake import MET, Handshake, remember
from owlad.distributed.launchers import Task, note_for_children
from owlad.errors import MissingExtraError

FLUSH_SECONDS = 0.3
"""How long the launcher is given to pass a traceback on, before the job is aborted."""

_POLL_SECONDS = 0.002
_EXIT = "exit from the program"


def watch_job() -> None:
    """If this process is one of several ranks, start MPI and watch for the process's end."""
    own, parent = this_process()
    if parent:
        note_for_children(parent)
        return
    started_here = own is not None and not mpi_is_running()
    if started_here:
        with contextlib.suppress(MissingExtraError):  # The first call reports it.
            mpi()
    if not (mpi_is_running() and world_matches_launcher()):  # The first call reports a mismatch too.
        return
    world = mpi().COMM_WORLD
    if own or world.Get_size() > 1:
        note_for_children(Task(world.Get_rank(), world.Get_size()))
    if world.Get_size() == 1:
        return
    if started_here:  # Starting MPI is collective, so the other ranks are here too.
        remember(world)
    print_traceback, process = sys.excepthook, os.getpid()

    def is_rank() -> bool:
        return os.getpid() == process and mpi_is_running()  # A forked child inherits the hooks.

    def abort(*exception: Any) -> None:
        try:
            print_traceback(*exception)
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            if is_rank():
                time.sleep(FLUSH_SECONDS)
                world.Abort(1)

    def leave() -> None:
        if is_rank():
            _take_leave()

    sys.excepthook = abort
    atexit.register(leave)


def _take_leave() -> None:
    """Answer every handshake with "exit" until all ranks are exiting. A rank that was in a collective then raises."""
    waiting = {handle: Handshake(comm, _EXIT) for handle, comm in MET.items()}
    while waiting:
        time.sleep(_POLL_SECONDS)
        for handle, handshake in list(waiting.items()):
            if handshake.done():
                del waiting[handle]
                if not handshake.agreed():
                    handshake.intents()
                    waiting[handle] = Handshake(handshake.comm, _EXIT)
