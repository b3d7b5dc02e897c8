"""The small message that precedes every collective, in which the ranks say what they are about to do.

MPI matches calls by their order alone, so ranks that disagree would hang or mix up their data.
Every handshake is the same MPI call whatever follows it, so a disagreement is seen by all.
"""

import functools
import hashlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.distributed.communicator import Comm, communicator, mpi, refuse_in_child, size
from owlad.errors import ArgumentError, ShapeError

MAX_NUMBERS = 29
"""How many integers a handshake can carry."""

MET: dict[int, Any] = {}
"""The live communicators whose ranks are all known to use this package, by handle."""

_CHARACTERS_SHOWN = 200
_RANKS_SHOWN = 4
_HEAD = 3

# With more ranks than cores, a rank that busy-waits would take the core of the one that it waits for.
_give_way = getattr(os, "sched_yield", lambda: None)


def digest(data: bytes) -> int:
    """A 56-bit hash which, unlike Python's own, is the same in every process."""
    return int.from_bytes(hashlib.blake2b(data, digest_size=7).digest())


class Handshake:
    """One non-blocking handshake, complete once `done()` is true. It finds each entry's maximum over the ranks."""

    def __init__(self, comm: Any, intent: str, numbers: Sequence[int] | np.ndarray = ()) -> None:
        self.comm, self.text = comm, intent.encode(errors="replace")
        key = digest(self.text)
        self.message = np.zeros(_HEAD + MAX_NUMBERS, np.int64)
        self.message[: _HEAD + len(numbers)] = key, -key, len(self.text), *numbers
        self.done = comm.Iallreduce(mpi().IN_PLACE, self.message, mpi().MAX).Test

    def agreed(self) -> bool:
        """Whether every rank had one intent: the greatest hash is also the least."""
        return bool(self.message[0] == -self.message[1])

    def intents(self) -> list[str]:
        """Each rank's intent. All ranks must ask for this after a disagreement."""
        width = int(self.message[2])
        texts = np.zeros((self.comm.Get_size(), width), np.uint8)
        self.comm.Allgather(np.frombuffer(self.text.ljust(width), np.uint8), texts)
        return [row.tobytes().decode(errors="replace").rstrip() for row in texts]


def shake_hands(comm: Comm, intent: str, numbers: Sequence[int] | np.ndarray = ()) -> np.ndarray:
    """The greatest of each of `numbers` over the ranks; an error on all if their intents differ.

    An intent describes what this rank is about to do, and starts with the name of the operation.
    """
    if size(comm) == 1:
        return np.array(numbers, np.int64)
    refuse_in_child(intent.split()[0])
    comm = communicator(comm)
    remember(comm)
    handshake = Handshake(comm, intent, numbers)
    while not handshake.done():
        _give_way()
    if not handshake.agreed():
        raise _disagreement(intent.split()[0], handshake.intents())
    return handshake.message[_HEAD : _HEAD + len(numbers)]


@functools.cache
def _attribute() -> int:
    """The key of an MPI attribute, which tells us when its communicator is freed."""
    return mpi().Comm.Create_keyval(delete_fn=lambda comm, key, handle: MET.pop(handle, None))


def remember(comm: Any) -> None:
    """Note that every rank of `comm` is known to use this package."""
    if (handle := comm.py2f()) not in MET:
        comm.Set_attr(_attribute(), handle)
        MET[handle] = mpi().Comm.f2py(handle)


def _disagreement(name: str, intents: list[str]) -> ArgumentError:
    first_ranks = [intents.index(intent) for intent in dict.fromkeys(intents)]
    common = len(os.path.commonprefix(intents))  # noqa: RUF071 (these are not paths)
    start = max(common - _CHARACTERS_SHOWN // 2, 0)
    lines = "".join(
        f"  rank {r}: {'…' if start else ''}{intents[r][start : start + _CHARACTERS_SHOWN]}\n"
        for r in first_ranks[:_RANKS_SHOWN]
    )
    kind = ShapeError if all(intent.split()[0] == name for intent in intents) else ArgumentError
    return kind(
        f"{name}: the ranks disagree.\n{lines}"
        "Every rank must make the same calls, in the same order and under the same transforms, with the "
        "same shapes, dtypes and root. Pad data that is uneven."
    )
