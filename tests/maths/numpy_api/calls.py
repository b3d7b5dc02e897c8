"""The calls of calls.txt, each as a function of the inputs that it names."""

import ast
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

SHAPES = {"s": (), "t": (), "k": (3,), "u": (4,), "v": (4,), "w": (6,), "a": (4, 4), "c": (2, 3, 4)}
SHAPES |= dict.fromkeys("mpz", (3, 4))
"""The inputs, all of which are traced. z is always complex."""


def double_the_edges(lane, widths, axis, options):
    lane[0], lane[-1] = options["factor"] * lane[1], options["factor"] * lane[-2]


CONSTANTS = {
    "np": np,
    "ONES": np.ones(4),
    "MASK": np.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 1]], bool),
    "HOLES": np.array([[np.nan, 0, 0, 0], [0, 0, 0, 0], [0, np.nan, 0, np.nan]], np.float32),
    "MODES": ("full", "same", "valid"),
    "NORMS": ("backward", "ortho", "forward"),
    "METHODS": [
        *("inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf", "hazen"),
        *("weibull", "linear", "median_unbiased", "normal_unbiased", "lower", "higher", "midpoint", "nearest"),
    ],
    "double_the_edges": double_the_edges,
}


@dataclass
class Call:
    text: str
    concrete: bool = False

    def __post_init__(self):
        used = {node.id for node in ast.walk(ast.parse(self.text)) if isinstance(node, ast.Name)}
        self.names = sorted(used & SHAPES.keys())
        self.f = eval(f"lambda {', '.join(self.names)}: ({self.text})", dict(CONSTANTS))

    def arguments(self, dtype=np.float64, seed=0):
        """Entries in (−2, 2) that keep away from each other and from the multiples of 0.05, where kinks lie."""
        rng = np.random.default_rng(zlib.crc32(self.text.encode()) + seed)
        cells = iter(rng.permutation(80))

        def draw(name):
            size, kind = int(np.prod(SHAPES[name])), np.dtype(dtype).kind
            x = (np.fromiter(cells, float, size) - 40 + rng.uniform(0.2, 0.8, size)) / 20
            if name == "z" or kind == "c":
                x = (x + 1j * rng.uniform(0.2, 1, size)).astype(np.promote_types(dtype, np.complex64))
            else:
                x = (np.sign(x) * np.ceil(abs(x)) if kind == "i" else x).astype(dtype)
            return x.reshape(SHAPES[name])[()]

        return tuple(map(draw, self.names))


def _read():
    for line in Path(__file__).with_name("calls.txt").read_text(encoding="utf-8").splitlines():
        text, _, marks = line.partition("#")
        bounds = re.findall(r"(since|before) (2\.\d+)", marks)
        if text and all((np.lib.NumpyVersion(np.__version__) < f"{v}.0") == (side == "before") for side, v in bounds):
            yield Call(text.strip(), "concrete" in marks)


CALLS = list(_read())
