"""Seeded random programs with loops, branches, calls, writes, aliases and side effects, as source files."""

import copy
import importlib.util
import itertools
import random
import textwrap
from types import SimpleNamespace

import numpy as np

import owlad

HEAD = """
import math
import types

import numpy as np

DATA = np.sin(np.arange(40.0))
LONG = np.sin(np.arange(66.0) ** 2) / 1.5
ROWS = np.cos(np.arange(40.0)).reshape(10, 4)


def bump(array, amount):
    array[1] = np.sin(array[1] + amount)
    return array


def blend(x, y):
    if x > 0.1:
        return x * y / 2
    return np.sin(x + y)


def program(p, ops, log):
    a, b, t, k, i = p[0], 0.25, 0.0, 0, 3
    u, v, w = p * 1.0, np.cos(p), np.zeros_like(p)
    first, numbers, rows, box = u, [a], [v], types.SimpleNamespace(n=0, x=p[1], u=np.sin(p))
    state, pair = {"y": 0.5, "log": [0.0]}, [p[2], p[3]]
"""
RESULT = """kept = box.n + box.x + box.u @ box.u + state["y"] + sum(state["log"]) + pair[0] - pair[1]
return a + b + t + k + kept + u @ u + np.sum(v * w) + first[1] + sum(numbers) + np.sum(np.array(rows))"""


class Writer:
    """Writes statements. Each kind has a weight, and `wild` scales those of the ones that resist compiling."""

    def __init__(self, seed, with_ops):
        self.rng, self.with_ops, self.numbers = random.Random(seed), with_ops, itertools.count()
        self.wild = self.rng.choice([0, 0, 0.3, 1])

    def pick(self, *choices):
        return self.rng.choice(choices)

    def array(self):
        return self.pick(*"uvw")

    def index(self):
        return self.pick("0", "-1", "i % 4", "k % 4", "(i + 1) % 3")

    def place(self):
        return self.pick("box.x", "state['y']", "pair[0]", "pair[-1]", "box.u[1]")

    def atom(self):
        entry = f"{self.array()}[{self.index()}]"
        return self.pick(
            "a", "b", "p[1]", entry, entry, self.place(), "t / 9", "DATA[i]", "math.cos(t)", "numbers[-1]", "0.3"
        )

    def number(self):
        x, y = self.atom(), self.atom()
        return self.pick(
            f"np.sin({x} + {y} + p[2])",
            f"np.tanh({x} * {y} - 0.2)",
            f"({x} + {y}) / 3",
            f"blend(np.sin({x}), np.cos({y}))",
            f"(np.cos({x}) if {self.test(False)} else np.sin({y}))",
            f"np.cos({self.array()} @ {self.array()})",
            f"max(np.sin({x}), p[3] / 7)",
        )

    def vector(self):
        x, y = self.array(), self.array()
        return self.pick(
            f"np.sin({x} + {self.atom()})", f"np.tanh({x} * {y} + ROWS[i % 10])", f"({x} + {y}[::-1]) / 2.1"
        )

    def test(self, compound=True):
        simple = [
            f"{self.pick('a', 'b', 'u[0]', 'v[2]')} > {self.pick('0.123', '-0.321', '0.567')}",
            "i % 3 == 1",
            "k > 4",
        ]
        if compound and self.rng.random() < 0.3:
            return f"{self.test(False)} {self.pick('and', 'or', 'and not')} {self.test(False)}"
        return self.pick(*simple)

    def block(self, depth, in_loop):
        lines = [self.statement(depth, in_loop) for _ in range(self.rng.randint(1, 4))]
        return textwrap.indent("\n".join(lines), "    ")

    def statement(self, depth, in_loop):
        x, y = self.rng.sample("uvw", 2)
        kinds = [
            (4, lambda: f"{self.pick('a', 'b')} = {self.number()}"),
            (1, lambda: self.pick("t += 0.125", "k += 1", "k = (3 * k + i) % 7")),
            (2, lambda: f"{x} = {self.vector()}"),
            (2, lambda: f"{x}[{self.index()}] {self.pick('=', '*=')} {self.number()}"),
            (
                1,
                lambda: self.pick(
                    f"{x}[1:] = ({self.vector()})[:-1]", f"{x} *= np.cos({y})", f"bump({x}, {self.atom()})"
                ),
            ),
            (1, lambda: self.pick(f"{x}, {y} = {y}, {x}", f"{x} = {y}.copy()", f"{x} = bump({x}, a)")),
            (1, lambda: self.pick(f"numbers.append({self.number()})", f"rows.append({self.vector()})")),
            (2, lambda: f"{self.place()} = {self.number()}"),
            (1, lambda: self.pick(f"box.u = {self.vector()}", "pair.reverse()", "state['log'].append(a)")),
            (1, lambda: f"if {self.test()}:\n    {self.pick('numbers.append(b)', f'rows.append({x}.copy())')}"),
            (self.wild, lambda: self.pick(f"box.u = {x}", f"{x} = box.u", f"box.u, {x} = {x}, box.u")),
            (self.wild, lambda: self.pick("rows[-1][0] = a", f"if {self.test()}:\n    rows.append({x})")),
            (2 * self.wild, lambda: self.pick(f"{x} = {y}", f"{x} = {y}[::-1]", f"rows.append({x})", f"first = {x}")),
            (self.wild, lambda: self.pick("log.append(k)", "box.n += 1", "k = len(numbers)", "numbers[0] = a")),
            (depth == 0, lambda: f"a = np.sin(sum(d * {self.atom()} for d in LONG if {self.test(False)}))"),
            (2 * (depth < 3), lambda: self.branch(depth, in_loop)),
            (in_loop, lambda: f"if {self.test()}:\n    {self.pick('break', 'break', 'continue', 'return a * u[1]')}"),
            (3 * (depth < 2), lambda: self.loop(depth)),
            (5 * self.with_ops * (depth < 2), self.op),
        ]
        return self.rng.choices([make for _, make in kinds], [weight for weight, _ in kinds])[0]()

    def branch(self, depth, in_loop):
        otherwise = f"\nelse:\n{self.block(depth + 1, in_loop)}" if self.rng.random() < 0.5 else ""
        return f"if {self.test()}:\n{self.block(depth + 1, in_loop)}{otherwise}"

    def loop(self, depth):
        n = f"n{next(self.numbers)}"
        head = self.pick(
            "for i in range(9):",
            "for i in range(12, 2, -1):",
            "for i in range(i % 4):",
            "for i, b in enumerate(DATA[:10]):",
            "for i, row in zip(range(1, 20), ROWS):\n    a = np.cos(row @ u)",
            f"{n} = 0\nwhile {n} < 11 and {self.test(False)}:\n    {n} += 1",
            f"{n} = 0\nwhile {n} < 10:\n    {n} += 1",
        )
        otherwise = "\nelse:\n    t += 0.5" if self.rng.random() < 0.15 else ""
        return f"{head}\n{self.block(depth + 1, True)}{otherwise}"

    def body(self, head, depth):
        """A function that takes and gives (a, u), with a write, and perhaps an op of its own."""
        inner = self.op(depth + 1) if depth < 2 and self.rng.random() < 0.4 else "pass"
        lines = f"a, u = c\nu[{self.index()}] = {self.number()}\n{inner}\na = np.sin(a + {self.number()})"
        return f"def {head}:\n{textwrap.indent(lines, '    ')}\n    "

    def op(self, depth=0):
        f, g = f"f{next(self.numbers)}", f"f{next(self.numbers)}"
        kind = self.pick("fori_loop", "scan", "while_loop", "cond", "jit")
        if kind == "fori_loop":
            return f"{self.body(f'{f}(i, c)', depth)}return a, u\na, u = ops.fori_loop(1, i % 4 + 2, {f}, (a, u))"
        if kind == "scan":
            call = f"(a, u), ys = ops.scan({f}, (a, u), ROWS[:3] * v, reverse={self.pick(True, False)})"
            return f"{self.body(f'{f}(c, w)', depth)}return (a, u), u * w\n{call}\nu = np.sin(u + ys[0] - ys[2])"
        if kind == "while_loop":
            step = f"{g} = lambda s: ({f}(s[0]), s[1] + 0.6 + s[0][0] ** 2)"
            call = f"(a, u), _ = ops.while_loop(lambda s: s[1] < 2.345, {g}, ((a, u), 0.0))"
            return f"{self.body(f'{f}(c)', depth)}return a, u\n{step}\n{call}"
        first, second = (f"{self.body(f'{name}(c)', depth)}return a, u\n" for name in (f, g))
        if kind == "cond":
            return f"{first}{second}a, u = ops.cond({self.test(False)}, {f}, {g}, (a, u))"
        return "a, u = ops.squash(a, u)"


def _fori_loop(lower, upper, body, carry):
    carry = copy.deepcopy(carry)
    for i in range(lower, upper):
        carry = body(i, carry)
    return carry


def _scan(f, carry, xs, reverse):
    carry, ys = copy.deepcopy(carry), np.zeros(xs.shape)
    for i in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[i] = f(carry, xs[i])
    return carry, ys


def _while_loop(cond, body, carry):
    carry = copy.deepcopy(carry)
    while cond(carry):
        carry = body(carry)
    return carry


def _squash(a, u):
    return np.sin(a) if u[0] > 0.2 else a / 2, np.tanh(u * a)


IN_PYTHON = SimpleNamespace(
    fori_loop=_fori_loop,
    scan=_scan,
    while_loop=_while_loop,
    cond=lambda test, f, g, c: (f if test else g)(copy.deepcopy(c)),
    squash=_squash,
)
IN_OWLAD = SimpleNamespace(
    **{name: getattr(owlad, name) for name in ("fori_loop", "scan", "while_loop", "cond")},
    squash=owlad.jit(_squash, "numpy"),
)


def random_module(seed, folder, with_ops):
    """A module whose ``program(p, ops, log)`` takes four numbers, one of the two sets of ops above, and a list."""
    writer = Writer(seed, with_ops)
    statements = [writer.statement(0, False), writer.op() if with_ops else writer.loop(0), writer.statement(0, False)]
    path = folder / f"program_{seed}_{int(with_ops)}.py"
    path.write_text(HEAD + textwrap.indent("\n".join([*statements, RESULT, ""]), "    "))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module
