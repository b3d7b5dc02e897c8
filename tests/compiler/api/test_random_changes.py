"""jit(f) equals f, for random programs, over random sequences of state changes and int arguments."""

import numpy as np
import pytest

import owlad
from tests.compiler.support import assert_close

STATE = """
import dataclasses, functools, numpy as np
g, table, rows, a = 1.0, {"k": 1.0, "inner": {"k": 1.0}, "log": []}, [1.0, [1.0, 2.0]], np.ones(3)
def helper(x, k=1.0): return k * g * x
def scaled_row(y, n):
    square = np.outer(y, y)
    square[n % 3][1:] *= g
    return square.sum(axis=0)
def closure(k): return lambda x: k * x
scale = closure(1.0)
@dataclasses.dataclass
class Options: k: float = 1.0
class Slotted: __slots__ = ("k",)
class Base:
    c = 1.0
    def term(self, x): return self.c * x
    @property
    def p(self): return self.options.k
class Model(Base):
    def __init__(self):
        self.options, self.s, self.w, self.history = Options(), Slotted(), np.ones(3), []
        self.s.k = 1.0
    def term(self, x): return super().term(x) + self.w
    def __call__(self, x): return self.s.k * x
m, other = Model(), Model()
bound = functools.partial(helper, k=1.0)
"""
TERMS = [
    *("g * y", "table['k'] * y", "table.get('new', 1) * y", "table['inner']['k'] * y", "rows[1][-1] * y", "a * y"),
    *("a.sum() * y", "helper(y)", "scale(y)", "bound(y)", "m.term(y)", "m.p * y", "m(y)", "model.term(y)", "model(y)"),
    *("sum(o.p for o in (m, model)) * y", "owlad.vmap(helper)(y)", "owlad.checkpoint(model.term)(y)"),
    *("y / (1 + n * n)", "y * 0.9**n", "y + y[n % 3]", "sum([y] * (n % 3), y)", "y * {1: 2.0}.get(n, 1.0)"),
    *("y * len(f'{n}')", "y * (n * 2**61 % 7)", "y * (n // 2 - n % 4)", "y * 2**-n", "(y if n > 1 else -y)"),
    *("y * isinstance(n - 1, int)", "y * (type(n) is int)", "y * (n + 1).bit_length()", "y * a[n % 3]"),
    *("y * {0: 2.0}.get(np.argmax(y), 1.0)", "owlad.checkpoint(lambda z: z * len([g] * n))(y)", "scaled_row(y, n)"),
]
CHANGES = [
    *("g = v", "table['k'] = v", "table['new'] = v", "table.pop('new', 0)", "table['inner'] = {'k': v}"),
    *("rows[1][-1] = v", "rows[1].append(v)", "a[1] = v", "a = np.full(3, v)", "helper.__defaults__ = (v,)"),
    *("scale = closure(v)", "scale.__closure__[0].cell_contents = v", "bound.keywords['k'] = v", "Base.c = v"),
    *("o.c = v", "o.options.k = v", "o.options = Options(v)", "o.s.k = v", "o.w[0] = v", "m, other = other, m"),
    *("Base.term = lambda self, x, v=v: v * x", "table['log'].append(v)", "o.history.append(v)"),
]


@pytest.mark.filterwarnings("ignore:jit.*eagerly")
@pytest.mark.parametrize("seed", range(40))
def test_jit_means_f(seed, builds):
    rng, scope = np.random.default_rng(seed), {"__name__": "a_users_module", "owlad": owlad}
    body = "".join(f"    y = np.sin({term}) + x\n" for term in rng.choice(TERMS, 4))
    exec(f"{STATE}\ndef f(x, n, model):\n    y = x\n{body}    return np.sum(y)", scope)
    f = owlad.value_and_grad(scope["f"]) if seed % 2 else scope["f"]
    compiled = owlad.jit(f, "numpy")
    for _ in range(40):
        scope |= {"v": float(rng.choice([0.5, 1.0, 2.0])), "o": scope[rng.choice(["m", "other"])]}
        exec(rng.choice(CHANGES), scope)
        args = rng.normal(size=3), int(rng.choice([-1, 1, 2, 12])), scope["other"]
        assert_close([compiled(*args), compiled(*args)], [f(*args)] * 2, 1e-9)
    assert builds
