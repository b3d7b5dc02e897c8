"""Keep the ranks in step when their operands are traced differently.

A level sees an op only if an operand is traced at it. So a rank that held a constant would skip
the collectives that carry the others' tangents and adjoints. Before each collective, the ranks
therefore find the levels at which any of them is traced, and all lift their operands to those.
Rules do the same for each tangent and adjoint, which extends this to every order. A value that is
constant on every rank stays a constant.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from owlad.builders.builtin import build_op
from owlad.core.effects import EFFECTS_BARRED
from owlad.core.level import Level, known, open_levels
from owlad.core.spec import Op, Value
from owlad.distributed.communicator import Comm, size
from owlad.distributed.handshake import MAX_NUMBERS, digest, shake_hands
from owlad.errors import ArgumentError, UnsupportedError
from owlad.modes.batch import Batch, batch_size
from owlad.modes.forward import Forward
from owlad.modes.reverse import Tape
from owlad.modes.taylor import Taylor
from owlad.tracing.layers import levels_of

SHARE: ContextVar[str] = ContextVar("owlad_share", default="")
"""Which share of a Jacobian's directions this rank is working on. Two shares must not be mixed."""

_MODES = {Forward: "forward mode", Tape: "reverse mode", Taylor: "Taylor mode", Batch: "vmap"}


def _handshake_ff(numbers: np.ndarray, *values: Value, comm: Comm, intent: str) -> np.ndarray:
    for x in values:
        # A long double has padding bytes, and adding zero turns −0 into 0.
        entries = np.asarray(x, complex if x.dtype.kind == "c" else float) + 0.0
        intent += f", which must be one value on all ranks (checksum {digest(entries.tobytes()):x})"
    return shake_hands(comm, intent, numbers)


def _handshake_batch(args: Any, batched: Any, **kw: Any) -> Value:
    return np.broadcast_to(_handshake(*args, **kw), (batch_size(args, batched), *args[0].shape))


# This is an op, so that a compiled graph makes the same handshakes as a rank that runs Python.
_handshake: Op = build_op("mpi_handshake", _handshake_ff, batch=_handshake_batch, effect=True)


def _mode(level: Level) -> str | None:
    """The name of a level that the ranks must have in common; None for one such as jit's."""
    name = next((name for kind, name in _MODES.items() if isinstance(level, kind)), None)
    return f"{name} of order {level.order}" if isinstance(level, Taylor) else name


def _lifted(x: Value, levels: Sequence[Level]) -> Value:
    for level in levels:
        x = level.lift(x)
    return x


def _tied(x: Value, among: Sequence[Level] = ()) -> Value:
    """`x`, traced by any graph that is being recorded, and at each of the levels `among`."""
    levels = [level for level in open_levels() if level in among or _mode(level) is None]
    own = list(levels_of(x))
    if not own:
        return _lifted(x, levels)
    # A series may lack terms that another rank's has, so it is always filled in.
    if all(level in own and not isinstance(level, Taylor) for level in levels):
        return x
    return np.where(True, x, _lifted(x.dtype.type(0), levels))


def agree(comm: Comm, intent: str, numbers: Sequence[int] = ()) -> list[int]:
    """The greatest of each of `numbers` over the ranks; an error on all if their intents differ."""
    if size(comm) == 1:
        return list(numbers)
    for level in open_levels():
        level.in_step = True
    greatest = _handshake(_tied(np.array(numbers, np.int64)), comm=comm, intent=intent)
    return known(greatest).tolist() if numbers else []


def in_step(comm: Comm, intent: str, x: Value) -> Value:
    """`x`, traced at every level at which any rank's is."""
    if size(comm) == 1:
        return x
    if EFFECTS_BARRED.get():
        raise UnsupportedError(
            f"{intent}: a solver sees one rank's unknowns and chooses its own steps, so its function cannot "
            "call a collective. Gather the data before the solve, or write the iteration as a loop."
        )
    modes = {level: mode for level in open_levels() if (mode := _mode(level))}
    if not modes:
        return _tied(x)
    if len(modes) > MAX_NUMBERS:
        raise ArgumentError(f"{intent}: at most {MAX_NUMBERS} transforms can be nested. Use owlad.taylor.")
    own = list(levels_of(x))
    intent += f", in {' in '.join(reversed(modes.values()))}{SHARE.get()}"
    anywhere = agree(comm, intent, [level in own for level in modes])
    return _tied(x, [level for level, traced in zip(modes, anywhere, strict=True) if traced])


def check_alike(comm: Comm, intent: str, x: Value) -> None:
    """Raise on every rank unless `x` has one value on all."""
    _handshake(np.zeros(0, np.int64), in_step(comm, intent, x), comm=comm, intent=intent)
