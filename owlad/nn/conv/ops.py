"""The three ops of convolution, which are each other's rules.

⟨y, x ⋆ w⟩ is linear in each of the images x, the kernel w and the result y. Each op is its gradient
in one of the three, as a function of the other two. So the reverse rule for an operand is the op that
computes that operand, with the output's adjoint in place of the output. For y = op(x, w), x̄ is the x-op of ȳ and w.
"""

from typing import Any

import numpy as np

from owlad.builders.builtin import build_piso
from owlad.core.spec import Function, Op, Value
from owlad.maths.bands import matching, mixing
from owlad.modes.batch import batch_size
from owlad.nn.conv import im2col
from owlad.nn.conv.windows import READS_WINDOWS, Windows

AXES = {
    "x": {"batch": 0, "group": -2, "input": -1},
    "w": {"input": -3, "group": -2, "output": -1},
    "y": {"batch": 0, "group": -2, "output": -1},
}
OPERANDS = {"y": ("x", "w"), "x": ("y", "w"), "w": ("x", "y")}


def third(windows: Windows, **two: Value) -> Value:
    """Given two of x (batch, size…, G, C), w (taps…, C, G, O) and y (batch, counts…, G, O), the third."""
    (role,) = AXES.keys() - two.keys()
    return _OPS[role](*(two[operand] for operand in OPERANDS[role]), windows=windows)


def _merge(stack: Value, axis: int) -> Value:
    """Merge the leading axis of `stack` with `axis` of its items."""
    size, *shape = stack.shape
    axis %= len(shape)
    shape[axis] *= size
    return np.moveaxis(stack, 0, axis).reshape(shape)


def _part(merged: Value, axis: int, size: int) -> Value:
    """Undo `_merge`."""
    axis %= merged.ndim
    shape = merged.shape
    return np.moveaxis(merged.reshape((*shape[:axis], size, shape[axis] // size, *shape[axis + 1 :])), axis, 0)


def _build(label: str, role: str, ff: Function) -> Op:
    a, b = OPERANDS[role]

    def batch(stacks: Any, batched: Any, windows: Windows) -> Value:
        # If both operands are batched, the items become extra groups. Otherwise they extend the axis that
        # the batched operand shares with the result.
        size = batch_size(stacks, batched)
        (axis,) = {"group"} if all(batched) else AXES[role].keys() & AXES[a if batched[0] else b].keys() - {"group"}
        operands = {
            name: _merge(x if size else np.zeros((1, *x.shape[1:]), x.dtype), AXES[name][axis]) if flag else x
            for name, x, flag in zip((a, b), stacks, batched, strict=True)
        }
        items = _part(third(windows, **operands), AXES[role][axis], max(size, 1))
        return items if size else items[:0]

    def sparsity(i: int, first: Any, w: Any, windows: Windows) -> Any:
        if i or role == "w":  # Every window shares the kernel.
            return None
        inputs, groups, outputs = w.shape[-3:]
        return windows.pattern(first.shape[0], [matching(groups, groups), mixing(outputs, inputs)], back=role == "x")

    return build_piso(
        label,
        ff,
        lambda cp, ap, at, bp, windows: third(windows, **{a: at, b: bp}),
        lambda cp, ap, bp, bt, windows: third(windows, **{a: ap, b: bt}),
        lambda ap, bp, cp, ca, windows: third(windows, **{role: ca, b: bp}),
        lambda ap, bp, cp, ca, windows: third(windows, **{role: ca, a: ap}),
        batch=batch,
        bilinear=True,
        sparsity=sparsity,
        choice=READS_WINDOWS if a == "x" else None,
    )


_OPS = {
    "y": _build("conv", "y", im2col.correlate),
    "x": _build("conv_input_adjoint", "x", im2col.input_adjoint),
    "w": _build("conv_kernel_adjoint", "w", im2col.kernel_adjoint),
}
