"""`jit`: record a function, compile it, and run the compiled code for as long as its guards hold."""

import functools
import inspect
import pkgutil
import sys
import threading
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from owlad.compiler.api.backends import BACKENDS
from owlad.compiler.api.calls import PythonCall, finish
from owlad.compiler.api.guards.randomness import random_states
from owlad.compiler.api.guards.search import Search
from owlad.compiler.api.guards.state import Guard
from owlad.compiler.api.infinity_checks import build_with_checks
from owlad.compiler.api.recording import Recording, integer_places, name_of, record_call
from owlad.compiler.api.signatures import Arguments, quick_signature, split
from owlad.compiler.api.variants import MAX_VARIANTS, State, States, Variant, trim
from owlad.compiler.graph.nodes import GuardError
from owlad.core.effects import EFFECT_LOG, EffectLog
from owlad.core.hooks import WATCHER
from owlad.core.level import OPEN_LEVELS, running
from owlad.core.spec import Function, Value
from owlad.errors import ArgumentError, CompileError
from owlad.tracing.callers import warn
from owlad.tracing.traced import Traced
from owlad.transforms.arguments import check_callable, release
from owlad.transforms.trees import LEAF

_NO_VARIANT = object()


class _Compiler:
    """A function, and all that has been compiled for it."""

    def __init__(self, f: Function, backend: str, static: Sequence[int]) -> None:
        self.f, self.backend, self.static = f, backend, static
        self.roots = (f,)
        self.plain = States()
        """The states for calls whose arguments hold no objects. Those for other calls are `by_kinds`."""
        self.by_kinds: dict[Hashable, States] = {}
        self.has_effects = False
        self.has_warned_of_writes = False
        self.lock = threading.Lock()

    def call(self, args: tuple[Any, ...], kw: dict[str, Any], log: EffectLog | None = None) -> Any:
        # Inside a transform, its level must see each op. An outer jit compiles those too.
        if OPEN_LEVELS.get() and running():
            return self.f(*args, **kw)
        if WATCHER.get():
            return self._eagerly(split(args, kw, self.static))
        if self.has_effects and log is None:
            token = EFFECT_LOG.set(log := EffectLog())
            try:
                return self.call(args, kw, log)
            finally:
                EFFECT_LOG.reset(token)

        # The usual call: plain arrays and numbers, in the same state as last time.
        if (latest := self.plain.states) and not (kw or self.static):
            state, signature = latest[0], quick_signature(args)
            if signature in state.variants and state.guard.holds(self.roots):
                result = self._run(state, signature, args, args, kw, log)
                return self._compile(split(args, kw, ()), args, self.plain, state) if result is _NO_VARIANT else result

        arguments = split(args, kw, self.static)
        if any(isinstance(x, Traced) for x in arguments.values):
            return self.f(*args, **kw)
        states = self.by_kinds.get(arguments.kinds) if arguments.kinds else self.plain
        if states is None:
            states = self.by_kinds[arguments.kinds] = States()
            trim(self.by_kinds)
        if found := states.find((self.f, *arguments.objects)):
            result = self._run(found, arguments.signature, arguments.values, args, kw, log)
            if result is not _NO_VARIANT:
                return result
        return self._compile(arguments, () if kw else args, states, found)

    def _run(
        self, state: State, signature: Hashable, values: Sequence[Value], args: Any, kw: Any, log: EffectLog | None
    ) -> Any:
        """The result of the variant whose own guards hold for `values`, if there is one."""
        state.calls += 1
        variants = state.variants.get(signature, ())
        for variant in variants:
            try:
                results = variant.run(*values)
            except GuardError:
                if log:
                    log.rewind()
                continue
            except (ArithmeticError, ValueError, IndexError) as error:
                if log or isinstance(error, CompileError):
                    raise
                return self._eagerly(split(args, kw, self.static))  # The function may catch what its op raised.
            if variant is not variants[0]:
                others = [other for other in state.variants.get(signature, ()) if other is not variant]
                state.variants[signature] = (variant, *others)
            return results[0] if variant.results is LEAF else variant.results.build(results)
        return _NO_VARIANT

    def _eagerly(self, arguments: Arguments) -> Any:
        result = (call := PythonCall(self.f, arguments)).eagerly()
        self._warn_of_writes(call)
        return result

    def _warn_of_writes(self, call: PythonCall) -> None:
        if call.wrote and not self.has_warned_of_writes:
            self._warn(
                "writes into an argument, but it is given a copy, so the caller will not see the change. "
                "Return the new value instead, or copy the argument first."
            )
            self.has_warned_of_writes = True

    def _warn(self, predicate: str) -> None:
        warn(f"jit: {name_of(self.f)} {predicate}", RuntimeWarning)

    def _is_worth_compiling(self, arguments: Arguments, states: States, state: State | None) -> bool:
        signature = arguments.signature
        if signature in states.eager or (state and signature in state.eager):
            return False
        if state and len(state.variants.get(signature, ())) >= MAX_VARIANTS:
            state.eager.add(signature)
            self._warn(
                f"has taken more than {MAX_VARIANTS} paths through its branches, so it runs eagerly on new ones. Use "
                "np.where in place of `if`, and fixed counts for loops. A number that is printed, or that indexes "
                "a list or a captured array, makes a path for each value: pass such an array as an argument."
            )
            return False
        if state or not states.are_short_lived():
            return True
        roots, paths = self._roots(arguments)
        if not states.has_warned:
            states.has_warned = True
            changed = next(iter(states.states[0].guard.changes(roots)), "a captured value")
            self._warn(
                f"reads {changed}, which keeps changing, so it runs eagerly until that settles. "
                "Pass what changes as an argument: a number, an array, or a dict or a dataclass of them."
            )
        return states.has_settled(roots, paths)

    def _roots(self, arguments: Arguments) -> tuple[tuple[Any, ...], list[str]]:
        """The objects from which a guard starts, and their names in a message."""
        names = [f"an argument ({type(x).__name__})" for x in arguments.objects]
        return (self.f, *arguments.objects), [name_of(self.f), *names]

    def _compile(self, arguments: Arguments, args: tuple[Any, ...], states: States, state: State | None) -> Any:
        """Record the call, and build a variant if that can be trusted. The results are those of the recording."""
        if not self._is_worth_compiling(arguments, states, state):
            return self._eagerly(arguments)
        (roots, paths), signature, values = self._roots(arguments), arguments.signature, arguments.values
        search = Search(roots, paths)
        guard, generators = Guard(search), random_states(search.generators)
        state = state or State(guard)

        def has_drawn() -> bool:
            return search.makes_unseeded_generator or random_states(search.generators) != generators

        # An integer that has changed since it was last pinned may be a step counter, which need not be.
        pinned = {i for i, x in state.integers.get(signature, {}).items() if values[i] == x}
        pinned |= {i for i, x in enumerate(values) if type(x) in search.exact_types}
        call = PythonCall(self.f, arguments)
        recording = record_call(
            "jit", name_of(self.f), call, values, pinned, lambda: not (has_drawn() or guard.changes(roots))
        )
        self._warn_of_writes(call)
        if recording.pinned:
            state.integers[signature] = {i: values[i] for i in integer_places(values)}

        changes = []
        if not guard.holds(roots):
            changes = guard.changes(roots)
            state.move_on(Guard(Search(roots, paths)), bool(changes))
        states.add(state)
        if recording.faithful and self._can_trust(recording, has_drawn(), changes, search, signature, states, state):
            is_plain = not self.static and list(map(id, args)) == list(map(id, values)) and not arguments.kinds
            variant = Variant(self._build(recording, state.guard, call), recording.outputs, bool(changes))
            with self.lock:
                state.add([signature, quick_signature(args)] if is_plain else [signature], variant)
        return recording.outputs.build(finish(list(map(release, recording.results)), call.finishers))

    def _can_trust(
        self,
        recording: Recording,
        has_drawn: bool,
        changes: list[str],
        search: Search,
        signature: Hashable,
        states: States,
        state: State,
    ) -> bool:
        """Whether running the function again would give the same graph.

        If it has changed something that it reads, the next call is recorded too, and the two are compared.
        """
        earlier = state.trials.pop(signature, None)
        if not (has_drawn or changes or search.may_vary):
            return True
        digest = object() if has_drawn else recording.digest()
        if earlier is None:
            state.trials[signature] = digest
        elif earlier != digest:
            (states if changes else state).eager.add(signature)
            cause = (
                "draws random numbers, which compiled code would repeat"
                if has_drawn
                else f"depends on {changes[0] if changes else search.may_vary}, which changes each time that it runs"
            )
            self._warn(f"{cause}, so it runs eagerly. Compute such values outside it, and pass them as arguments.")
        return earlier == digest

    def _build(self, recording: Recording, guard: Guard, call: PythonCall) -> Function:
        listing, fetchers = guard.read_in_place(recording.listing, recording.originals)
        examples, finishers = [*call.arguments.values, *[fetch() for fetch in fetchers]], call.finishers
        self.has_effects |= any(node.spec.effect for node in listing.nodes)
        run = build_with_checks(BACKENDS[self.backend], listing, examples)
        if not (fetchers or finishers):
            return run
        return lambda *values: finish(run(*values, *[fetch() for fetch in fetchers]), finishers)


class Jitted:
    """The function that `jit` returns. It can be a method, and it is pickled without what it has compiled."""

    __wrapped__: Function

    def __init__(self, f: Function, backend: str, static: Sequence[int]) -> None:
        functools.update_wrapper(self, f, updated=())
        self.__name__ = name_of(f)
        self._compiler = _Compiler(f, backend, static)
        # pickle stores this function by its name, and cloudpickle by its contents. See `__reduce__`.
        self._recipe = recipe = lambda: (f, backend, static)
        inner = inspect.unwrap(f)
        recipe.__module__ = getattr(inner, "__module__", None) or ""
        recipe.__qualname__ = f"{getattr(inner, '__qualname__', '')}._recipe"

    def __call__(self, /, *args: Any, **kw: Any) -> Any:
        return self._compiler.call(args, kw)

    def __get__(self, instance: Any, owner: type | None = None) -> Function:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<jit of {self.__name__}>"

    def __reduce__(self) -> Any:
        """As a decorator, this object has taken its function's name, so pickle cannot find that function.

        The object is then stored by that name. But a worker may have another `__main__`, and cloudpickle must send it
        the code. `_recipe` serves both: pickle finds it as an attribute of this object, and cloudpickle copies it.
        """
        module, name = self._recipe.__module__, self._recipe.__qualname__.removesuffix("._recipe")
        named = functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), sys.modules.get(module))
        if named is self and module != "__main__":
            return pkgutil.resolve_name, (f"{module}:{name}",)
        recipe = self._recipe if named is self else functools.partial(tuple, self._recipe())
        return object.__new__, (Jitted,), recipe

    def __setstate__(self, recipe: Callable[[], Any]) -> None:
        Jitted.__init__(self, *recipe())


def jit(f: Function, backend: str = "auto", static_argnums: int | Sequence[int] = ()) -> Function:
    """Compile `f`, once for each combination of shapes, dtypes and static arguments.

    The first call records `f` as a graph and builds it. Later calls run only the compiled code, so
    side effects such as `print` do not happen again. Guards keep the results those of `f`: it is
    recorded again when a branch goes another way, or when a global, a closure variable or an attribute
    that it reads has changed. If that keeps happening, or if `f` draws random numbers, it runs
    uncompiled, with a warning.

    Put `jit` outermost, as in ``jit(grad(f))``. Inside another transform it is right, but no faster.

    Parameters
    ----------
    backend : {"auto", "c", "numpy", "cuda"}
        "auto" is C where there is a compiler, and NumPy elsewhere.
    static_argnums
        The positions of arguments that are not traced. They must be hashable.

    Examples
    --------
    >>> import owlad
    >>> jit(owlad.grad(lambda x: np.sum(x**2)))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    check_callable("jit", f)
    if backend not in BACKENDS:
        raise ArgumentError(f"jit: the backend must be one of {', '.join(map(repr, BACKENDS))}, not {backend!r}.")
    return Jitted(f, backend, (static_argnums,) if isinstance(static_argnums, int) else tuple(static_argnums))
