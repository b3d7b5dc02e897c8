"""jit sees every change to what a function reads from outside, and no change to anything else."""

import gc
import textwrap
import types
import weakref

import numpy as np
import pytest

import owlad
from owlad.compiler.api.variants import MAX_VARIANTS, STEADY_CALLS
from owlad.tracing.constants.checksums import checksum
from tests.compiler.support import BACKENDS, assert_close

pytestmark = pytest.mark.filterwarnings("error", "ignore:Setting the .* on a NumPy array")

X = np.array([0.5, -1.0, 2.0])
PRELUDE = """
import collections, configparser, contextvars, ctypes, dataclasses, enum, functools, itertools, logging, random
import operator, threading, time, types, weakref
import numpy as np, scipy.interpolate, scipy.sparse, scipy.stats, owlad
from owlad import control, solvers
from owlad.builders import build_siso
NS = types.SimpleNamespace
class Model:
    k = 2.0
    def __init__(self): self.w, self.history, self.steps = np.ones(3), [], 0
    @property
    def gain(self): return self.k * self.w
    def loss(self, x): return np.sum(self.gain * self.shape(x))
    def shape(self, x): return x**2
    def __call__(self, x): return self.loss(x)
    def fit(self): self.history.append(self.steps); self.steps += 1
m = Model()
"""


def program(source):
    scope = {"__name__": "a_users_module"}
    exec(PRELUDE + textwrap.dedent(source), scope)
    return scope


# Each is a program that defines f, and statements that each change what f gives.
CHANGES = [
    ("k = 1.0; f = lambda x: k * x", "k = 2.0", "k = np.arange(3.0)", "k = 3", "k = 1j"),
    ("k = 0.0; f = lambda x: np.copysign(x, k)", "k = -0.0"),
    ("def make(k): return lambda x: k * x\nf = make(1.0)", "f.__closure__[0].cell_contents = 5.0"),
    ("def f(x, k=1.0, *, j=1.0): return k * j * x", "f.__defaults__ = (2.0,)", "f.__kwdefaults__['j'] = 3.0"),
    ("def f(x, a=np.ones(3)): return a * x", "f.__defaults__[0][1] = 7"),
    ("def f(x): return f.k * x\nf.k = 1.0", "f.k = 2.0"),
    ("f = lambda x: x", "f.__code__ = (lambda x: -x).__code__"),
    ("f = lambda x: abs(x)", "abs = np.sin"),
    ("f = owlad.grad(m.loss)", "Model.k = 3.0", "m.k = 4.0", "m.w[1] = 5", "m.shape = np.sin", "del m.k"),
    ("f = owlad.hessian(m)", "Model.shape = lambda self, x: x**3", "Model.gain = property(lambda self: 7.0)"),
    ("f = owlad.vmap(owlad.checkpoint(owlad.jit(functools.partial(Model.loss, m))))", "m.w = np.arange(4.0)"),
    (
        "f = functools.partial(lambda a, x, k: k[0] * a * x, np.ones(3), k=[1.0])",
        "f.args[0][0] = 2",
        "f.keywords['k'][0] = 3",
    ),
    (
        "helper = lambda model, x: model.loss(x)\nf = lambda x: helper(m, x)",
        "m.k = 3.0",
        "helper = lambda m, x: m.w @ x",
    ),
    ("models = [m, Model()]; f = lambda x: sum(a(x) for a in models)", "models[1].k = 5.0", "models.append(Model())"),
    ("f = lambda x: Model().loss(x)", "Model.k = 5.0", "Model.__init__ = lambda self: setattr(self, 'w', 3.0)"),
    (
        "class S:\n __slots__ = ('k', 'j')\ns = S(); s.k = 1.0; f = lambda x: s.k * getattr(s, 'j', 1) * x",
        "s.k = 2.0",
        "s.j = 3",
    ),
    (
        "class B(Model):\n def loss(self, x): return 2 * super().loss(x)\nb = B(); f = b.loss",
        "b.k = 3.0",
        "Model.k = b.k = 9",
    ),
    ("class C:\n k = 1.0\n @classmethod\n def g(cls, x): return cls.k * x\nf = lambda x: C.g(x)", "C.k = 2.0"),
    ("k = 1.0\nclass C:\n @staticmethod\n def g(x): return k * x\nc = C(); f = lambda x: c.g(x)", "k = 2.0"),
    ("class P:\n def __getattr__(self, name): return getattr(m, name)\np = P(); f = lambda x: p.k * x", "m.k = 5.0"),
    ("class V:\n k = 1.0\n def __getitem__(self, i): return self.k\nv = V(); f = lambda x: v[0] * x", "v.k = 2.0"),
    ("class D:\n def __get__(self, o, t): return o._k\nModel.k = D(); m._k = 1.0; f = m.loss", "m._k = 2.0"),
    ("class A(dict): __getattr__ = dict.get\na = A(k=1.0); f = lambda x: a.k * x", "a['k'] = 2.0"),
    ("o = NS(a=1.0, b=2.0); name = 'a'; f = lambda x: getattr(o, name) * x", "o.a = 5.0", "name = 'b'", "o.b = 7.0"),
    ("o = NS(a=1.0); f = lambda x: sum(vars(o).values()) * x", "o.a = 5.0", "o.b = 1.0"),
    (
        "d = {'a': {'b': [1.0, 2.0]}}; f = lambda x: d['a']['b'][-1] * x",
        "d['a']['b'][1] = 3.0",
        "d['a']['b'].append(4.0)",
    ),
    ("d = {}; f = lambda x: d.get('k', 1.0) * x", "d['k'] = 2.0", "d = collections.ChainMap({'k': 3.0})", "d['k'] = 4"),
    ("d = {'a': 1.0}; f = lambda x: sum(v * len(k) for k, v in d.items()) * x", "d['b'] = 1.0", "d['bb'] = d.pop('b')"),
    ("d = {'k': 1.0}\ndef f(x):\n e = d\n return [e['k'] * y for y in x]", "d['k'] = 2.0"),
    ("d = {'k': 1.0}; g = lambda x, k: k * x; f = lambda x: g(x, **d)", "d['k'] = 2.0"),
    ("rows = [[float(i), 1] for i in range(99)]; f = lambda x: sum(a * b for a, b in rows) * x", "rows[50][1] = 2"),
    ("s = {1}; q = collections.deque([1.0]); f = lambda x: (2 in s) + q[0] * x", "s.add(2)", "q.appendleft(3.0)"),
    ("t = collections.namedtuple('T', 'a')(np.ones(3)); f = lambda x: t.a * x", "t.a[0] = 2"),
    ("a = np.ones(3); f = lambda x: a * x", "a[2] = np.nan", "a.shape = (3, 1)", "a.dtype = np.int64"),
    ("a = np.ones((300, 300)); f = lambda x: a.sum() * x", "a[17, 123] = 2"),
    ("a = np.array([m], object); f = lambda x: a[0].k * x", "m.k = 3.0"),
    ("a = np.ma.array([1.0, 2.0], mask=[0, 0]); f = lambda x: a.mean() * x", "a[0] = 5", "a[1] = np.ma.masked"),
    ("config = types.ModuleType('config'); config.k = 1.0; f = lambda x: config.k * x", "config.k = 2.0"),
    ("E = enum.Enum('E', 'A B'); e = E.A; f = lambda x: x if e is E.B else -x", "e = E.B"),
    ("E = enum.IntEnum('E', 'A B'); e = E.A; f = lambda x: e * x[e]", "e = E.B"),
    ("A, B = object(), object(); e = A; f = lambda x: x if e is B else -x", "e = B"),
    ("@dataclasses.dataclass\nclass P: k: float\np = P(1.0); f = lambda x: x * (p == P(1.0))", "p.k = 2.0"),
    ("@dataclasses.dataclass\nclass P: k: float\np = P(1.0); f = lambda x: x * dataclasses.astuple(p)", "p.k = 2.0"),
    ("k = 1.0\n@functools.singledispatch\ndef g(x): return k * x\nf = lambda x: g(x)", "k = 2.0"),
    ("k = 1.0; g = np.vectorize(lambda a: k * a); f = lambda x: g(np.ones(3)) * x", "k = 2.0"),
    ("k = 1.0; f = lambda x: globals()['k'] * x", "k = 2.0"),
    ("k = 1.0; f = lambda x: eval('k * m.k * x')", "k = 2.0", "m.k = 3.0"),
    ("class U(collections.UserDict): pass\nd = U(k=1.0); f = lambda x: d['k'] * x", "d['k'] = 2.0"),
    ("d = {'k': 1.0}; v = d.values(); f = lambda x: sum(v) * x", "d['k'] = 2.0"),
    ("c = configparser.ConfigParser(); c['a'] = {'k': 1}; f = lambda x: int(c['a']['k']) * x", "c['a']['k'] = '2'"),
    ("e = threading.Event(); f = lambda x: x + e.is_set()", "e.set()"),
    ("a = np.zeros(2, [('k', float)]); row = a[0]; f = lambda x: row['k'] + x", "a['k'] = 2"),
    ("v = ctypes.c_double(1); f = lambda x: v.value * x", "v.value = 2"),
    ("p = weakref.proxy(m); f = lambda x: p.loss(x)", "m.k = 5.0"),
    ("class B(Model): k = 7.0\nf = m.loss", "m.__class__ = B"),
    ("class M(type): k = 1.0\nclass A(metaclass=M): pass\nf = lambda x: A.k * x", "M.k = 2.0"),
    ("a = np.ones((200, 100)); f = lambda x: a[3, :3] * x", "a[3, 0] = 2", "a = np.asfortranarray(2 * a)", "a[3] = 7"),
    ("a = np.ones(9999); a.flags.writeable = False; f = lambda x: a[3] * x", "a.flags.writeable = True; a[3] = 2"),
    ("v = contextvars.ContextVar('v', default=1.0); f = lambda x: v.get() * x", "v.set(2.0)"),
    ("t = threading.local(); t.k = 1.0; f = lambda x: t.k * x", "t.k = 2.0"),
    ("a = scipy.sparse.eye_array(3, format='csr'); f = lambda x: a @ x", "a.data[1] = 5"),
    ("s = scipy.interpolate.CubicSpline([0, 1, 2], [0, 1, 0]); f = lambda x: s(0.5) * x", "s.c[:] *= 2"),
    ("g = control.tf(1, [1, 1]); f = lambda x: control.h2_norm(g) * x", "g = control.tf(2, [1, 1])"),
    ("k = 1.0; f = lambda x: solvers.odeint(lambda y, t: -k * y, x, [0, 1.0])[-1]", "k = 2.0"),
    (
        "k = 1.0; op = build_siso('op', lambda a: a, None, lambda ap, cp, ca: k * ca)\n"
        "f = owlad.grad(lambda x: op(x).sum())",
        "k = 2.0",
    ),
    ("get = operator.attrgetter('k'); f = lambda x: get(m) * x", "m.k = 3.0"),
    (
        "d = {'k': 1.0, 'j': 5.0}; g = lambda x, d: d['k'] * x; f = lambda x: g(x, d)",
        "d['k'] = 2",
        "g = lambda x, d: d['j'] * x",
        "d['j'] = 3",
    ),
    ("d = {'k': 1.0}; g = lambda *a: a[0] * a[1]['k']; f = lambda x: g(x, d)", "d['k'] = 2"),
    ("d = {'k': 1.0}; g = lambda a, b: a['k'] * b; f = lambda x: g(b=x, a=d)", "d['k'] = 2"),
    ("d = {'k': 1.0}; same = lambda d: d; f = lambda x: same(d)['k'] * x", "d['k'] = 2"),
    (
        "d = {'k': 1.0, 'j': 1.0}; make = lambda g: lambda: g(d)\n"
        "a, b = make(lambda d: d['k']), make(lambda d: d['j']); f = lambda x: a() * b() * x",
        "d['k'] = 2",
        "d['j'] = 2",
    ),
    ("g = np.frompyfunc(lambda t: t * m.k, 1, 1); f = lambda x: g(1.0) * x", "m.k = 3.0"),
    ("rows = [1]; f = lambda x: len(rows) * len(m.w) * x", "rows.append(1)", "m.w = np.ones(4)"),
    ("m.w = [1]; f = lambda x: x * np.ones_like(m.w).sum()", "m.w = [[1, 1]]"),
    ("def f(x):\n if x[0] > 9: m.k = 1.0\n return m.k * x", "m.k = 3.0"),
    ("def f(x):\n try: m.k = {}[0]\n except KeyError: pass\n return m.k * x", "m.k = 3.0"),
    (
        "Model.h = property(lambda s: s.k, lambda s, v: None)\ndef f(x):\n m.h = 1\n return m.h * x",
        "m.k = 3.0",
    ),
]


@pytest.mark.parametrize("case", CHANGES, ids=lambda case: case[0][-60:])
def test_a_change_is_seen(case, builds):
    source, *changes = case
    scope = program(source)
    f, results = scope["f"], []
    compiled = owlad.jit(f, "numpy")
    for change in ["", *changes]:
        exec(change, scope)
        results.append(np.asarray(f(X)))
        for _ in range(3):
            np.testing.assert_allclose(compiled(X), results[-1], rtol=1e-6)
    assert len(builds) == len(results) == len({y.tobytes() for y in results})


# Each is a program that defines f, and a statement that changes only what f does not read.
UNREAD = [
    ("k = j = 1.0; f = lambda x: k * x", "j += 1; k = float('1.0')"),
    ("k = float('nan'); f = lambda x: k * x", "k = float('nan')"),
    ("f = owlad.grad(m.loss)", "m.fit(); m.extra = m.steps; m.w = m.w.copy()"),
    ("f = owlad.grad(m)", "m.fit()"),
    ("f = lambda x: Model.loss(m, x)", "m.fit()"),
    ("m.T = []; f = lambda x: m.loss(x.T)", "m.T.append(1)"),
    ("d = {'k': 1.0, 'log': []}; f = lambda x: d['k'] * d.get('j', 1) * x", "d['log'].append(1); d[len(d)] = 0"),
    ("m.d = {'k': 1.0, 't': 0}\ndef f(x):\n d = m.d\n return d['k'] * x", "m.d['t'] += 1"),
    (
        "@dataclasses.dataclass\nclass P: k: float; t: int\np = P(1.0, 0); g = lambda p: p.k; f = lambda x: g(p) * x",
        "p.t += 1",
    ),
    ("n = 0\ndef f(x):\n global n\n n += 1\n return x", "n = -n"),
    (
        "n = [0]; c = collections.Counter()\ndef f(x):\n n[0] += 1; c['f'] += 1; m.steps += 1\n return m.loss(x)",
        "f(np.ones(3))",
    ),
    ("def f(x):\n m.history.append(x.sum())\n return m.loss(x)", "m.history.clear()"),
    ("f = lambda x: x * np.random.default_rng(0).normal()", "np.random.rand()"),
    ("log = logging.getLogger('model'); f = lambda x: log.debug('called') or x", "logging.getLogger(str(log))"),
    ("m.rng = np.random.default_rng(0); f = m.loss", "m.rng.normal()"),
    ("f = lambda x: x.reshape(m.w.shape) / len(m.w) + np.zeros_like(m.w)", "m.w = m.w + 1"),
    ("m.w = np.ones(200_000); f = lambda x: x / m.w.size", "m.w = m.w + 1"),
    ("m.w = np.ones((50_000, 3)); f = lambda x: x * m.w[5]", "m.w[6] += 1"),
    ("d = {'k': 1.0, 't': 0}; g = lambda x, d: d['k'] * x; f = lambda x: g(x, d)", "d['t'] += 1"),
    ("d = {'k': 1.0, 't': 0}; g = lambda x, d: d['k'] * x @ x; f = lambda x: owlad.grad(g)(x, d)", "d['t'] += 1"),
    ("rows = [1.0, 2.0]; f = lambda x: x / len(rows)", "rows[0] += 1"),
    ("def f(x):\n if x[0] > 9: print('step', m.steps, f'{m.history}')\n return x", "m.fit()"),
    ("def f(x):\n if x[0] > 9: raise ValueError(f'at step {m.steps}')\n return x", "m.fit()"),
    ("def f(x):\n m.steps += len(x) * 2\n return x", "m.fit()"),
    ("m.h = 0\ndef f(x):\n m.h = np.tanh(x)\n return 2 * m.h if x[0] > 0 else m.h", "m.h = np.random.rand(3)"),
]


@pytest.mark.parametrize(("source", "change"), UNREAD)
def test_what_is_not_read_is_not_guarded(source, change, builds):
    scope, runs = program(source), []
    compiled = owlad.jit(lambda x: runs.append(1) or scope["f"](x), "numpy")
    for _ in range(4):
        assert_close(compiled(X), program(source)["f"](X))
        exec(change, scope)
    assert len(runs) == len(builds) == 1


@BACKENDS
@pytest.mark.parametrize("static", [(), 1])
def test_an_object_as_an_argument(backend, static):
    scope, gradient = program(""), owlad.grad(lambda x, model: model.loss(x))
    compiled, models = owlad.jit(gradient, backend, static), [scope["Model"](), scope["m"]]
    for change in ("", "m.k = 5.0", "m.fit()", "m.w[0] = 3", "Model.k = 7.0"):
        exec(change, scope)
        assert_close([compiled(X, m) for m in models * 2], [gradient(X, m) for m in models * 2])


def test_functions_and_dataclasses_as_arguments(builds):
    scope = program("k = 1.0\n@dataclasses.dataclass\nclass P:\n a: float\n def twice(self): return k * self.a")
    compiled = owlad.jit(lambda g, p: g(p.twice()), "numpy")
    for k, j in [(1.0, 1.0), (1.0, 1.0), (2.0, 1.0), (2.0, 5.0), (1.0, 1.0)]:
        scope["k"] = k
        assert compiled(lambda y, j=j: j * y, scope["P"](3.0)) == 3 * k * j
    assert len(builds) == 3


def test_an_earlier_state_is_not_built_again(builds):
    scope = program("f = owlad.grad(m.loss)")
    compiled = owlad.jit(scope["f"], "numpy")
    for k in [1.0, 2.0, 3.0] * 30:
        scope["m"].k, scope["m"].w = k, np.full(3, k)
        assert_close(compiled(X), 2 * k * k * X)
    assert len(builds) == 3


def test_a_value_that_keeps_changing_is_built_only_once_it_settles(builds):
    options = types.SimpleNamespace(rate=0.0)
    compiled = owlad.jit(lambda x: options.rate * x, "numpy")
    with pytest.warns(RuntimeWarning, match=r"options\.rate.*as an argument") as caught:
        for step in range(200):
            options.rate = 1 / (1 + step // 2)
            assert_close(compiled(X), options.rate * X)
    assert (len(caught), len(builds)) == (1, MAX_VARIANTS)
    for _ in range(2 * STEADY_CALLS):
        assert_close(compiled(X), options.rate * X)
    assert len(builds) == MAX_VARIANTS + 1


@pytest.mark.parametrize(
    "source",
    [
        "rng = np.random.default_rng(0); f = lambda x: x * rng.normal()",
        "m.draw = np.random.RandomState(0).rand; f = lambda x: x * m.draw()",
        "rng = random.Random(0); f = lambda x: x if rng.random() < 0.7 else -x",
        "rng = np.random.default_rng(0); f = lambda x: x * rng.spawn(1)[0].normal()",
        "d = scipy.stats.norm(); d.random_state = 0; f = lambda x: x * d.rvs()",
        "np.random.seed(0); f = lambda x: x * np.random.rand()",
        "np.random.seed(0); f = lambda x: x * scipy.stats.norm.rvs()",
        "random.seed(0); f = lambda x: x * random.random()",
        "it = itertools.count(); f = lambda x: x * next(it)",
        "queue = list(range(9)); f = lambda x: x * queue.pop()",
        "def f(x):\n m.steps += 1\n return x * m.steps",
        "def f(x):\n m.steps += 1\n return x if m.steps < 5 else -x",
        "def f(x):\n m.w *= 2\n return x * m.w",
    ],
)
def test_a_function_that_differs_at_each_call_runs_eagerly(source):
    f = program(source)["f"]
    expected = [f(X) for _ in range(6)]
    compiled = owlad.jit(program(source)["f"], "numpy")
    with pytest.warns(RuntimeWarning, match="runs eagerly") as caught:
        assert_close([compiled(X) for _ in range(6)], expected)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "draw", ["np.random.default_rng().normal()", "np.random.default_rng(seed).normal()", "time.perf_counter_ns()"]
)
def test_fresh_entropy_and_clocks_are_not_frozen(draw):
    compiled = owlad.jit(program(f"f = lambda x, seed=None: x * {draw}")["f"], "numpy")
    with pytest.warns(RuntimeWarning, match="runs eagerly"):
        assert len({compiled(1.0) for _ in range(5)}) == 5


@pytest.mark.parametrize(
    "source",
    [
        "m.c = None\ndef f(x):\n if m.c is None: m.c = np.ones(1)\n return m.c * x",
        "Model.c = functools.cached_property(lambda s: s.k); Model.c.__set_name__(Model, 'c'); f = lambda x: m.c * x",
        "seen = {}\ndef f(x):\n y = x * len(seen)\n seen['a'] = 1\n return y",
        "def f(x):\n m.hidden, m.n, m.other = [np.tanh(x)], len(x), Model()\n return m.hidden[0] * m.other.k / m.n",
        "first = True\ndef f(x):\n global first\n y, first = x * first, False\n return y",
        "m.c = None; rng = np.random.default_rng(0)\ndef f(x):\n if m.c is None: m.c = rng.normal()\n return m.c * x",
    ],
)
def test_a_function_whose_own_changes_settle_is_compiled(source, builds):
    f, compiled = program(source)["f"], owlad.jit(program(source)["f"], "numpy")
    for x in [X, X[:2]] * 20:
        assert_close(compiled(x), f(x))
    assert len(builds) == 2


@pytest.mark.parametrize(
    "store", ["m.w = x", "m.w = x.reshape(m.w.shape)", "m.w, m.k = 2 * x, x[0]", "m.set({'a': x})"]
)
def test_parameters_that_are_set_before_they_are_read_may_change(store, builds):
    source = (
        f"Model.set = lambda s, p: setattr(s, 'w', p['a'])\ndef g(x):\n {store}\n return m.loss(x)\nf = owlad.grad(g)"
    )
    scope = program(source)
    compiled = owlad.jit(scope["f"], "numpy")
    for step in range(1, 40):
        assert_close(compiled(step * X), program(source)["f"](step * X))
        scope["m"].w = np.full(3, float(step))
    assert len(builds) == 1


@pytest.mark.parametrize("as_argument", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        "x = s.w if x is None else x",
        "if x is None: x = s.w * s.steps + s.p['b']",
        "x = sum(x[: v.size].sum() for k, v in s.p.items() if k == 'a')",
        "old, s.w = s.w, x; x = s.gain; s.w = old",
        "s.history.append(s.w)",
    ],
)
def test_values_that_only_the_bytecode_reads_may_change(body, as_argument, builds):
    scope = program(f"m.p = dict(a=np.ones(2), b=0.5)\ndef g(s, x):\n {body}\n return np.sum(x**2)\nModel.g = g")
    model, gradient = scope["m"], owlad.grad(scope["g"], 1)
    compiled = owlad.jit(gradient, "numpy") if as_argument else owlad.jit(owlad.grad(model.g), "numpy")
    for step in range(40):
        x = step * (X if step % 5 < 4 else X[:2])
        assert_close(compiled(model, x) if as_argument else compiled(x), gradient(model, x))
        model.w, model.steps = model.w + 1, model.steps + 1000
        model.p = {key: value + 1 for key, value in model.p.items()}
    assert len(builds) <= 4
    assert all(type(w) is np.ndarray for w in model.history)


@pytest.mark.filterwarnings("ignore:.*keeps changing")
@pytest.mark.parametrize(
    "result",
    [
        "x if m.w.sum() < 30 else -x",
        "x if m.steps < 9 else -x",
        "x if Model.c[0] < 9 else -x",
        "x if x[0] < 4 else x * m.w",
        "np.minimum(m.w, 9).max() // 9 * x",
    ],
)
def test_a_value_that_matters_only_later_stays_guarded(result):
    scope = program(f"Model.c = np.ones(1); f = lambda x: {result}")
    compiled = owlad.jit(scope["f"], "numpy")
    for step in range(14):
        assert_close(compiled(step * X), scope["f"](step * X))
        exec("m.w = m.w + 1; m.steps += 1; Model.c = Model.c + 1", scope)


@pytest.mark.filterwarnings("ignore:.*keeps changing")
@pytest.mark.parametrize(
    "body",
    [
        "m.w = np.tanh(m.w + x)",
        "m.w = np.tanh(m.w + x) if x[0] > 0 else x",
        "if x[0] < 0: m.w = x",
        "m.w, m.k = (x, x * m.k) if x[0] < 0 else (m.w * x, x)",
    ],
)
def test_state_that_is_read_before_it_is_set_is_guarded(body):
    source = f"def f(x):\n {body}\n return m.loss(x)"
    scope, plain = program(source), program(source)
    compiled = owlad.jit(scope["f"], "numpy")
    for step, sign in enumerate([-1, -1, -1, 1, 1, -1, 1, -1, -1, 1]):
        for each in (scope, plain):
            each["m"].w, each["m"].k = np.full(3, 0.1 * step), np.full(3, 1.0 + step)
        assert_close(compiled(sign * X), plain["f"](sign * X))


@BACKENDS
@pytest.mark.parametrize("order", "CF")
def test_a_large_array_is_read_in_place(backend, order):
    data, runs = np.ones((50_000, 3), order=order), []
    gradient = owlad.grad(lambda w: runs.append(1) or np.sum((data @ w) ** 2))
    compiled = owlad.jit(gradient, backend)
    compiled(X)
    data[12_345, 1] = 1000
    assert_close(compiled(X), 2 * data.T @ data @ X)
    data *= 2
    assert_close([compiled(X), compiled(X)], [2 * data.T @ data @ X] * 2)
    assert len(runs) == 1


@pytest.mark.parametrize("derived", ["data - data.mean()", "data[:, ::-1]", "data.astype('f4')"])
def test_a_large_array_that_the_graph_holds_a_copy_of_is_checked_whole(derived):
    scope = program(f"data = np.ones((50_000, 3)); f = lambda w: np.sum(({derived}) ** 2 @ w)")
    compiled = owlad.jit(scope["f"], "numpy")
    compiled(X)
    scope["data"][12_345, 1] = 1000
    assert_close(compiled(X), scope["f"](X))


LARGE = "data = np.arange(150_000.0).reshape(-1, 3) % 7; m.data = data; v = np.ones(3)\n"


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda w: w * data[5]",
        "i = 5; f = lambda w: w * data[i]",
        "f = lambda w: w * data.mean()",
        "f = lambda w: w * data.T[1].sum()",
        "f = lambda w: data @ w / np.std(data)",
        "f = lambda w: data @ w / m.data.max()",
        "f = lambda w: data @ w - data @ v",
        "f = lambda w: data @ w if data.max() < 9 else data @ -w",
        "def f(w):\n a = data\n return a @ w * a.sum()",
        "def f(w):\n y = 0\n for u in (w, v): y = y + data @ u\n return y",
        "f = lambda w: sum(data @ u for u in (w, v))",
        "def f(w, again=True): return data @ w + (f(v, False) if again else 0)",
        "g = lambda w: data @ w; f = lambda w: g(w) - g(v)",
        "g = lambda w: data @ w; f = lambda w: sum(map(g, (w, v)))",
        "g = lambda w: np.sum((data @ w) ** 2); h = owlad.grad(g); f = lambda w: h(w) - h(v) + owlad.grad(g)(w)",
        "Model.g = lambda s, w: s.data @ w; f = lambda w: m.g(w) - m.g(v)",
        "g = lambda a, w: a @ w / a.std(); f = lambda w: g(data, w)",
        "def f(w):\n data[5, 1] = 2\n return data @ w",
        "f = owlad.grad(lambda w: np.sum(data @ w))",
        "f = owlad.jacobian(lambda w: (data @ w)[:9] ** 2)",
        "f = owlad.hessian(lambda w: np.sum((data @ w) ** 2))",
        "f = owlad.grad(lambda w: data.ravel() @ np.tile(w, 50_000))",
        "f = owlad.grad(lambda w: np.sum(np.dot(data, w[0])))",
        "data = np.ma.array(data); f = lambda w: w * data.mean()",
    ],
)
def test_one_changed_entry_of_a_large_array_is_seen(source, builds):
    scope = program(LARGE + source)
    compiled = owlad.jit(scope["f"], "numpy")
    for change in ("", "data[5, 1] = 1000"):
        exec(change, scope)
        assert_close([compiled(X) for _ in range(3)], [scope["f"](X)] * 3)
    assert len(builds) <= 2


@pytest.mark.parametrize(
    "source",
    [
        "f = owlad.value_and_grad(lambda w: np.mean(np.log1p(np.exp(-(data @ w)))))",
        "f = lambda w: data.T @ np.dot(data, w) / len(data) / data.shape[1]",
        "loss = lambda w, a: np.sum(np.sin(a @ w)); f = owlad.grad(lambda w: loss(w, data))",
        "def loss(w): return np.sum(np.sin(data @ w))\nf = lambda w: w - 0.1 * owlad.grad(loss)(w)",
        "Model.g = lambda s, w: s.data @ w; Model.loss = lambda s, w: np.sum(s.g(w) ** 2); f = owlad.grad(m.loss)",
    ],
)
def test_a_large_array_that_is_only_multiplied_by_traced_values_takes_no_checksum(source, builds, monkeypatch):
    scope = program(LARGE + source)
    compiled = owlad.jit(scope["f"], "numpy")
    compiled(X)
    monkeypatch.delattr("owlad.compiler.api.guards.state.checksum")
    scope["data"][::2] += 1
    assert_close(compiled(X), scope["f"](X))
    assert len(builds) == 1


def test_an_array_that_keeps_changing_takes_no_checksums_for_old_states(monkeypatch):
    data, taken = np.ones((50_000, 3)), []
    compiled = owlad.jit(lambda w: w * data.mean(), "numpy")
    monkeypatch.setattr("owlad.compiler.api.guards.state.checksum", lambda x: taken.append(1) or checksum(x))
    with pytest.warns(RuntimeWarning, match="keeps changing"):
        for _ in range(40):
            data[5, 1] += 1
            assert_close(compiled(X), X * data.mean())
    assert len(taken) < 2 * 40


def test_the_factors_of_a_large_matrix_do_not_go_stale():
    a, b = np.eye(400), np.ones(400)
    compiled = owlad.jit(lambda b: np.linalg.solve(a, b), "numpy")
    compiled(b)
    a[123, 45] = 3
    assert_close(compiled(b), np.linalg.solve(a, b))


@pytest.mark.parametrize("rows", [10, 50_000])
def test_guards_keep_no_array_alive(rows):
    model = program("")["m"]
    gc.disable()
    try:
        compiled = owlad.jit(lambda x, model: np.sum(model.w @ x), "numpy")
        for _ in range(3):
            model.w = np.ones((rows, 3))
            compiled(X, model), compiled(X, model)
            reference, model.w = weakref.ref(model.w), None
            assert reference() is None
        reference = weakref.ref(compiled)
        del compiled
        assert reference() is None
    finally:
        gc.enable()
