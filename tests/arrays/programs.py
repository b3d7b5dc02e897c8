"""Random programs of views, aliases, writes and arithmetic, as Python source.

A program is grown one line at a time on plain arrays, and keeps the lines that NumPy accepts.
"""

import random
import warnings

import numpy as np

SHAPE = (3, 4)

READS = [
    "{a}",
    "{a}[{basic}]",
    "{a}[{basic}]",
    "{a}[{fancy}]",
    "{a}.T",
    "{a}.reshape(-1)",
    "{a}.reshape(2, -1)",
    "{a}.reshape(-1, 2, order='F')",
    "{a}.ravel()",
    "{a}.flatten()",
    "{a}.copy()",
    "np.copy({a})",
    "{a}.copy('F')",
    "{a}.view()",
    "{a}.astype({a}.dtype, copy=False)",
    "{a}.swapaxes(0, -1)",
    "{a}.squeeze()",
    "np.expand_dims({a}, 0)",
    "np.diagonal({a})",
    "np.broadcast_to({a}, (2, *{a}.shape))",
    "np.zeros_like({a})",
    "np.full_like({a}, {s})",
    "make.zeros({a}.shape)",
    "make.array({a})",
    "make.asarray({a})",
    "make.array([{s}, 1.0, {s}])",
    "np.flip({a})",
    "np.rot90({a})",
    "np.atleast_2d({a})",
    "np.array_split({a}, 2)[1]",
    "np.roll({a}, 1)",
    "np.concatenate([{a}, {a}])",
    "make.ascontiguousarray({a})",
    "{a}.real",
    "{a}.imag",
    "{a} * (1 + 0.5j)",
    "np.sin({a})",
    "np.cos({a}) * {s}",
    "{a}.flat[1::2]",
]

# NumPy lets `at` write to a read-only array, which `+= 0` rules out, and `flat` overwrite its own source.
WRITES = [
    "{a}[{basic}] = {value}",
    "{a}[{basic}] = {value}",
    "{a}[{fancy}] = {value}",
    "{a}[{basic}] += {value}",
    "{a}[{fancy}] *= {value}",
    "{a}[{basic}][{basic}] = {value}",
    "{a}[1:] = {a}[:-1]",
    "{a}[::-1] -= np.sin({a})",
    "{a} += {value}",
    "{a} *= {value}",
    "{a} /= 2 + np.sin({s})",
    "{a}[{a}.real > 0.3123] = {s}",
    "{a}.fill({s})",
    "{a}.flat[::3] = 1 * {value}",
    "{a}.real = 1 * {value}",
    "{a}.imag = {value}",
    "np.sin({a}, out={a})",
    "np.multiply({value}, 0.7, out={a}[{basic}])",
    "np.add({a}, {s}, out={a}, where={a}.real < 0.4123)",
    "np.sum({b}, axis=0, out={a})",
    "{a} += 0; np.add.at({a}, [0, 1, 0], {value})",
    "{a} += 0; np.multiply.at({a}, [1, 0, 1], {value})",
    "np.fill_diagonal({a}, 1 * {value})",
    "np.copyto({a}, 1 * {value})",
    "{a}.put([0, -1], 1 * {value})",
    "np.putmask({a}, {a}.real > 0.2123, {value})",
]


class Grower:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = ["x"]

    def __getitem__(self, field):
        """The text of a field of a template."""
        choose = self.random.choice
        if field in ("a", "b"):
            return choose(self.names[-4:] if self.random.random() < 0.5 else self.names)
        if field == "s":
            return choose(["0.6", "np.sin({b}.sum().real)", "{b}.flat[0].real", "{b}.ravel()[-1].real"]).format_map(
                self
            )
        if field == "value":
            return choose(["{s}", "{b}", "{b}[{basic}]", "np.cos({b}[{basic}])"]).format_map(self)
        if field == "basic":
            parts = ["0", "1", "-1", ":", "1:", ":-1", "::2", "::-1", "1:3", "None", "..."]
            return ", ".join(choose(parts) for _ in range(choose([1, 1, 2])))
        return choose(["[1, 0]", "[0, 2, 0]", ":, [1, 0]", "[0, 1], [1, 1]", "[[0], [1]], 1:", "[True, False, True]"])

    def line(self):
        template = self.random.choice(READS if self.random.random() < 0.5 else WRITES)
        text = template.replace("{a}", self["a"]).format_map(self)
        return f"v{len(self.names)} = {text}" if template in READS else text


def compile_lines(lines, names, make):
    body = "".join(f"    {line}\n" for line in lines)
    source = f"def f(x):\n{body}    return [{', '.join(names)}]\n"
    scope = {"np": np, "make": make}
    exec(source, scope)
    scope["f"].source = source
    return scope["f"]


def grow(seed, x, length=14):
    """The lines of a program that NumPy runs on `x`, and the names of its arrays."""
    grower, lines = Grower(seed), []
    while len(lines) < length:
        line = grower.line()
        names = grower.names + [f"v{len(grower.names)}"] * line.startswith(f"v{len(grower.names)} =")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                arrays = compile_lines([*lines, line], names, np)(x.copy())
        except (ValueError, TypeError, IndexError, Warning):
            continue
        if all(type(a) is np.ndarray and 0 < a.size < 100 and np.abs(a).max() < 20 for a in arrays):
            lines.append(line)
            grower.names = names
    return lines, grower.names
