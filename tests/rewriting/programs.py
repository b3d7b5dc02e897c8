"""Functions of one float, written in the ways that Python allows. Each reaches `math` through one construct."""

import abc
import cmath
import collections
import concurrent.futures
import contextlib
import dataclasses
import enum
import functools
import itertools
import math
import operator
import statistics
import typing
from math import exp
from math import sin as sine

import numpy as np

PROGRAMS = []


def program(f):
    PROGRAMS.append(f)
    return f


@program
def however_imported(x):
    from math import cos

    table = {"log": math.log}
    return exp(x) + sine(x) + cos(x) + table["log"](x) + getattr(math, "tan")(x)  # noqa: B009


def with_defaults(x, f=math.sin, *, g=math.cos):
    return f(x) * g(x)


@program
def defaults_and_closures(x):
    total = 0.0

    def add(y):
        nonlocal total
        total += math.exp(x * y)

    add(1.0)
    add(x)
    return total + with_defaults(x) + with_defaults(x, math.exp, g=math.tanh)


first, second = (lambda x: math.sin(x)), (lambda x: math.exp(2 * x))
curried = lambda a: lambda b: math.sin(a) * math.exp(b)  # noqa: E731


@program
def lambdas_on_one_line(x):
    return first(x) + 3 * second(x) + curried(x)(2 * x)


def powers(x):
    for n in range(3):
        yield math.pow(x, n)
    yield from (math.exp(x * k) for k in (1, 2))


@program
def generators_and_comprehensions(x):
    by_name = {k: math.sin(k * x) for k in (1, 2)}
    return sum(powers(x)) + sum([y := math.cos(x), *(math.exp(v) for v in by_name.values())]) * y


def power(x, n):
    return 1.0 if n == 0 else math.sqrt(x) * power(x, n - 1)


@program
def recursion(x):
    return power(x, 5)


class Base(metaclass=abc.ABCMeta):  # noqa: B024
    def __init__(self, x):
        self.__hidden = math.exp(x)

    @property
    def level(self):
        return math.sqrt(self.__hidden + 1) + self.__secret

    @property
    def __secret(self):
        return math.cos(self.__hidden)

    def method(self, y):
        return math.sin(y * self.level)


class Derived(Base):
    def __init__(self, x):
        super().__init__(math.sin(x))
        self.angle = x

    @property
    def level(self):
        return math.log(super().level + 3)

    @property
    def angle(self):
        return math.asin(self._sine)

    @angle.setter
    def angle(self, value):
        self._sine = math.sin(value / 4)

    @functools.cached_property
    def cached(self):
        return math.cosh(self._sine)

    def method(self, y):
        return super().method(y) + self.static(y) + self.of_class(y).level

    @staticmethod
    def static(y):
        return math.tan(y)

    @classmethod
    def of_class(cls, y):
        return cls(math.cos(y))

    def __call__(self, y):
        return math.exp(y) * self.angle


@program
def methods_and_properties(x):
    d = Derived(x)
    d.angle += x
    setattr(d, "angle", d.angle * x)  # noqa: B010
    return d.method(x) + d(x) + getattr(d, "level", None) + Derived.method(d, x)


class Logarithmic:
    """A number that is stored as its logarithm."""

    __slots__ = ("log",)

    def __init__(self, value):
        self.log = math.log(value)

    def __float__(self):
        return math.exp(self.log)

    def __add__(self, other):
        return Logarithmic(math.exp(self.log) + float(other))

    def __radd__(self, other):
        return Logarithmic(float(other) + math.exp(self.log))

    def __imul__(self, other):
        self.log += math.log(other)
        return self

    def __rtruediv__(self, other):
        return Logarithmic(other / math.exp(self.log))

    def __neg__(self):
        return -math.exp(self.log)

    def __abs__(self):
        return math.exp(self.log)

    def __lt__(self, other):
        return math.exp(self.log) < other

    def __getitem__(self, n):
        if n > 2:
            raise IndexError(n)
        return math.exp(n * self.log)


@program
def operator_methods(x):
    a = alias = Logarithmic(x)
    a *= 1 + x
    box = [a]
    box[0] *= x
    b = 2.0 / (1.5 + a + x) + sum([a, a])
    _, one, two = b
    return math.sin(b) - -alias + abs(b) + b[2] + one * two + (x if 100 > b else 0) + float(operator.add(a, x))  # noqa: SIM300


class Dynamic:
    def __init__(self):
        object.__setattr__(self, "values", {})

    def __getattr__(self, name):
        if name not in self.values:
            raise AttributeError(name)
        return math.sin(self.values[name])

    def __setattr__(self, name, value):
        self.values[name] = math.exp(value)

    def __setitem__(self, name, value):
        self.values[name] = math.cos(value)

    def __iter__(self):
        return (math.tanh(value) for value in self.values.values())

    def __contains__(self, value):
        return math.exp(value) > 1

    def __enter__(self):
        return math.sqrt(self.values["a"])

    def __exit__(self, *error):
        self.values["a"] = math.log(self.values["a"] + 1)


@program
def special_methods(x):
    d = Dynamic()
    d.a, d["b"] = x, x
    with d as root:
        total = root + d.a + d.b + (x in d) + hasattr(d, "c")
    for value in d:
        total += value
    return total + sum(d) + max(*d)


class Positive:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, instance, owner=None):
        return self if instance is None else math.exp(getattr(instance, self.name))

    def __set__(self, instance, value):
        setattr(instance, self.name, 2 * math.log(value))


class Registered(type):
    def __call__(cls, x):
        return super().__call__(math.sqrt(x))


class Described(metaclass=Registered):
    size = Positive()

    def __new__(cls, x):
        made = super().__new__(cls)
        made.extra = math.sin(x)
        return made

    def __init__(self, x):
        self.size = math.exp(x)


@program
def descriptors_and_metaclasses(x):
    d = Described(x)
    return d.size * d.extra


@dataclasses.dataclass
class State:
    t: float
    scale: dataclasses.InitVar[float] = 2.0
    history: list = dataclasses.field(default_factory=list)
    p: float = dataclasses.field(init=False)

    def __post_init__(self, scale):
        self.p = math.exp(self.t * scale)
        self.history.append(self.p)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    t: float

    def __post_init__(self):
        object.__setattr__(self, "t", math.sin(self.t))


class Point(typing.NamedTuple):
    x: float
    y: float

    @property
    def norm(self):
        return math.hypot(self.x, self.y)


class Shape(enum.Enum):
    DISC = 1

    def area(self, r):
        return math.pi * math.pow(r, 2)


@program
def records(x):
    pair = collections.namedtuple("Pair", "a b")(x, 2.0)
    states = State(x).history[0] + State(t=x, scale=x).p
    return states + Frozen(x).t + Point(*pair).norm + Shape(1).area(x)


def logged(f):
    @functools.wraps(f)
    def wrapper(*args, **kw):
        return math.log(f(*args, **kw))

    return wrapper


@logged
@logged
def decorated(x, shift=0.0):
    return math.exp(x) + shift


@program
def decorators(x):
    @logged
    def inner(y):
        return math.cosh(y)

    return decorated(x) + functools.partial(decorated, shift=x)(x) + functools.partial(math.atan2, x)(2) + inner(x)


@program
def callbacks(x):
    xs = [x, 2 * x, x / 3]
    xs.sort(key=math.cos)
    total = functools.reduce(lambda a, b: math.hypot(a, b), map(math.exp, xs))
    total += sorted(xs, key=lambda y: math.sin(3 * y))[0] + max(xs, key=math.cos)
    total += sum(itertools.starmap(math.pow, zip(xs, xs, strict=True))) + next(filter(math.sin, xs))
    return total + list(itertools.accumulate(xs, math.atan2))[-1]


@program
def threads(x):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        return pool.submit(first, x).result() + sum(pool.map(second, [x, -x]))


@program
def statements(x):
    try:
        y = math.sqrt(-x)
    except ValueError:
        y = math.sqrt(x)
    finally:
        z = (lambda: math.exp(x))()
    with contextlib.suppress(OverflowError):
        z = math.exp(2000 * x)
    match [y, z]:
        case [float(a), b] if math.exp(a) > 1:
            y = math.sin(a * b)
    template = "%.3f"
    return y + len("%.3f" % x) + len(template % x) + len(f"{math.exp(x):.2f}") + len(locals())  # noqa: UP031


@program
def local_classes(x):
    class Local:
        def value(self):
            return math.exp(x)

    return Local().value()


@program
def constructors(x):
    y, z = np.zeros(3), np.empty((2, 2))
    y[1:] = x
    y[:2] += math.sin(x)
    z[...] = np.array([[x, 1], [math.exp(x), 2]], dtype=float)
    return float(np.linalg.det(z) + np.asarray(y, float) @ np.full(3, x) + np.float64(x) ** 2)


@program
def tests_of_type(x):
    y = np.ones(2) * x
    checks = [isinstance(x, float), np.isscalar(x), type(x) is float, type(y) is np.ndarray, isinstance(y, np.ndarray)]
    return math.exp(x) * sum(checks) + int(4 * x) * x + round(4 * x) * x + math.floor(4 * x) * x


@functools.lru_cache
def fibonacci(x, n):
    return math.sin(x) if n < 2 else fibonacci(x, n - 1) + fibonacci(x, n - 2) / 2


@functools.singledispatch
def measure(x):
    raise TypeError(x)


measure.register(float, lambda x: math.exp(x))
measure.register(list, lambda xs: math.fsum(xs))


class Dispatching:
    @functools.singledispatchmethod
    def measure(self, x):
        raise TypeError(x)

    @measure.register
    def _(self, x: float):
        return math.cos(x)

    halved = functools.partialmethod(lambda self, k, x: math.tan(k * x), 0.5)


@contextlib.contextmanager
def scaled(x):
    yield math.exp(x)


@np.errstate(all="ignore")
def quietly(x):
    return math.sqrt(x)


@program
def library_decorators(x):
    with scaled(x) as y:
        total = y + quietly(x) + fibonacci(x, 40) / 1e5 + measure(x) + measure([x, 1.0]) + Derived(x).cached
    return total + Dispatching().measure(x) + Dispatching().halved(x)


def generated_wrapper(f):
    namespace = {"_wrapped": f}
    exec("def wrapper(x): return _wrapped(x)", namespace)
    return namespace["wrapper"]


generated = generated_wrapper(lambda x: math.exp(x))


@program
def wrappers_without_source(x):
    return generated(x)


ramp = np.vectorize(lambda x, k=1: math.exp(k * x) if x > 1 else 0.0)
polar = np.vectorize(lambda a, b: (math.hypot(a, b), math.atan2(a, b)), otypes=[float, float])
normalised = np.vectorize(lambda v: v / math.sqrt(v @ v), signature="(n)->(n)")


@program
def numpy_callbacks(x):
    xs = x * np.array([[1.0, 2.0], [3.0, 4.0]])
    total = ramp(xs, k=[0.5, 1]).sum() + ramp(2 * x) + np.vectorize(math.erf)([x, 1.0]).sum() + np.sum(polar(xs, 2))
    total += normalised(xs + 1)[1, 0] + np.apply_along_axis(lambda v: math.hypot(*v), 0, xs).sum()
    return total + np.fromfunction(lambda i: i * math.exp(x), (3,)).sum()


DATA = np.array([1.0, 2.0, 3.0])


class Table:
    def __init__(self):
        self.entries = DATA * 2

    def __array__(self, dtype=None, copy=None):
        return self.entries * math.cos(self.entries[0])


def fill(array, x):
    array[0] = math.exp(x)
    return array


@program
def stores_into_computed_arrays(x):
    y, z, table = np.sqrt(DATA), (DATA + 1).reshape(3, 1), Table()
    y[1] = x
    z *= x
    table.entries[0] += x
    own = np.asarray(DATA, float)
    if own is DATA:
        own = own.copy()
    own += 1
    return y @ y + z.sum() + np.asarray(table).sum() + fill(DATA.copy(), x) @ own


@program
def lists_and_plain_methods(x):
    total = np.radians([x, 1]).sum() + np.std([x, 1, 2 * x]) + np.dot([x, 1], [2, x]) + np.interp(1.5, [1, 2], [x, 3])
    return total + DATA.dot([x, x, 1]) + DATA.clip(2 * x, None).sum() + np.concatenate([[x], [1.0]]).prod()


@program
def more_ways_to_write(x):
    a, b, c, d = DATA * 2, np.outer(DATA, DATA), DATA + 1, np.empty(2)
    np.multiply(a, x, out=a)
    np.fill_diagonal(b, x)
    b[0][1] = x * x
    c.fill(x)
    np.random.default_rng(0).standard_normal(out=d)
    return a @ b @ c * d[0]


class Sines:
    def __init__(self, x):
        self.x, self.n = x, 0

    def __iter__(self):
        return self

    def __next__(self):
        self.n += 1
        if self.n > 2:
            raise StopIteration
        return math.sin(self.x * self.n)

    def __bool__(self):
        return math.exp(self.x) > 1


@program
def iterators_and_truth(x):
    total = max(list(Sines(x))) + next(Sines(x)) + sum(a * b for a, b in zip(Sines(x), Sines(x), strict=True))
    return total + sum(i * y for i, y in enumerate(Sines(x))) if Sines(x) else 0.0


@program
def standard_statistics(x):
    sample, normal = [x, x * x, 2], statistics.NormalDist(0.5, 2)
    of_sample = [statistics.mean, statistics.fmean, statistics.variance, statistics.pvariance, statistics.stdev]
    return (
        sum(f(sample) for f in of_sample)
        + statistics.pstdev(sample)
        + normal.pdf(x) * normal.cdf(x)
        + normal.inv_cdf(x)
    )


@program
def comparisons_that_count(x):
    sign, is_large = (x > 0) - (x < 0), x > 0.5
    above = (x > 0.1) + (x > 0.2) + (x > 9)
    return sign * above * exp(x) * [2, 3][x > 0] * (5, 7)[is_large] + -(x > 0) * x + (x if is_large is True else 0.0)


@program
def questions_about_a_number(x):
    is_sequence = hasattr(x, "__iter__") or getattr(x, "__iter__", 0) != 0
    is_sequence |= isinstance(x, (list, collections.abc.Sized)) or np.ones(2).__class__ is not np.ndarray
    return 0.0 if is_sequence else exp(x)


@dataclasses.dataclass
class Phasor:
    angle: float
    size: float = 1.0

    def __post_init__(self):
        self.height = self.size * math.sin(self.angle)

    def __lt__(self, other):
        return math.cos(self.angle) < math.cos(other.angle)

    def __float__(self):
        return self.size

    def __complex__(self):
        return cmath.rect(self.size, self.angle)

    def __divmod__(self, n):
        return exp(self.angle / n), n

    def __array__(self, dtype=None, copy=None):
        return np.array([math.cos(self.angle), 2.0], dtype)

    @property
    def width(self):
        return math.cos(self.angle)

    def turned(self, by, times=1):
        return math.sin(self.angle + by * times)


@program
def special_methods_that_builtins_run(x):
    a, b = Phasor(x), Phasor(2 * x)
    ordered = max(a, b).angle + 3 * min([a, b]).angle + 5 * sorted([a, b], reverse=True)[0].angle
    return ordered + divmod(a, 2)[0] + cmath.exp(a).imag + np.linalg.norm(a) + np.exp(a)[0]


@program
def helpers_of_dataclasses_and_operator(x):
    a = dataclasses.replace(Phasor(1.0, 2.0), angle=x)
    called = operator.methodcaller("turned", 1.0, times=2)(a) + operator.methodcaller("turned", 1.0)(a)
    return called + operator.attrgetter("width")(a) * math.prod(operator.attrgetter("height", "width.real")(a))


class Powers(dict):
    def __missing__(self, n):
        return math.pow(self[1], n)


@program
def missing_keys(x):
    return Powers({1: x})[3]
