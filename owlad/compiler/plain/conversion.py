"""What one recording has converted, and the way back if a conversion turns out to matter.

The result of a loop or a branch is a new array, where Python's might be an old one under another name. So such
arrays are linked, and a write to one makes the others unusable. To use one after all, or to fail in any other way
after a conversion, makes the function run again with fewer conversions.
"""

import collections
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from owlad.arrays.handles import WRITE_WATCHERS, Array
from owlad.compiler.flow.bodies import BODY, Body
from owlad.compiler.flow.stand_ins import PythonNumber
from owlad.compiler.flow.unrolling import innermost_recorder
from owlad.compiler.graph.nodes import INPUT, GuardError, Node
from owlad.compiler.graph.record import Recorded
from owlad.compiler.plain.places import Place
from owlad.core.hooks import Source
from owlad.core.level import Layer, Level, glance
from owlad.core.spec import Value
from owlad.errors import CompileError
from owlad.tracing.constants.copies import same_bits, snapshot
from owlad.transforms.capture.saved_state import SavedState

_MOST_RUNS = 4
_MOST_OPS_IN_BRANCHES = 4000
_SHARES_MEMORY = "its results may share memory with arrays that are written to afterwards"


class Misconverted(BaseException):
    """The statement at `site` must run as Python after all. It is no `Exception`, so no user's code catches it."""

    def __init__(self, site: Source, reason: str = _SHARES_MEMORY) -> None:
        super().__init__(f"The statement at line {site.line} cannot be compiled, because {reason}.")
        self.site, self.reason = site, reason


class _Unusable(Level):
    """The closed level of an array whose entries may be out of date."""

    def __init__(self, site: Source) -> None:
        super().__init__()
        self.open, self.site = False, site

    def outlived(self, x: Value) -> NoReturn:
        raise Misconverted(self.site)

    shown = outlived


def make_unusable(root: Array, site: Source) -> None:
    """Have any later read of an array undo the conversion at `site`."""
    example = np.broadcast_to(np.zeros((), root.dtype), root.shape) if is_unusable(root) else glance(root)
    root.rebind(Recorded(example, Node(INPUT, (), {}), _Unusable(site)))


def is_unusable(root: Array) -> bool:
    """Whether `make_unusable` has been applied to an array."""
    return root.version > 0 and type(getattr(root.primal, "level", None)) is _Unusable


def root_of(x: Any) -> Any:
    """What owns the entries of an array, whether it is traced or plain. For anything else, it is None."""
    if type(x) is np.ndarray:
        return x.base if type(x.base) is np.ndarray else x
    return x.root if issubclass(type(x), Array) else None


class Conversion:
    """The conversions of one recording.

    Attributes
    ----------
    barred
        The reason for each site that is not to be converted.
    done
        How often each site has been converted.
    loops, branches
        Those of these sites that are loops, and those that are branches outside any loop op.
    results
        By id, each traced value that a conversion has given, with its site.
    allowance
        How many more ops may be recorded in branches outside loops. After that they take guards, which record one path.
    open_arms
        The branches that are being recorded. One that is met again inside itself is recursive.
    """

    def __init__(self, barred: dict[Source, str]) -> None:
        self.barred = dict(barred)
        self.done: collections.Counter[Source] = collections.Counter()
        self.loops: set[Source] = set()
        self.branches: set[Source] = set()
        self.results: dict[int, tuple[Any, Source]] = {}
        self.allowance = _MOST_OPS_IN_BRANCHES
        self.open_arms: list[Any] = []
        self.has_collected = self.has_tried = False
        self._links: dict[int, list[tuple[Any, Source, Body | None]]] = collections.defaultdict(list)
        self._places: dict[Place, Source] = {}
        self._copies: dict[int, tuple[Any, Iterable[Any]]] = {}
        self._plain: list[tuple[np.ndarray, np.ndarray, Source]] = []

    def note(self, site: Source, results: Mapping[Any, Any], is_loop: bool) -> None:
        """Note that the statement at `site` has been converted, and has given `results` to variables and places."""
        self.done[site] += 1
        if is_loop:
            self.loops.add(site)
        elif BODY.get() is None:
            self.branches.add(site)
        self.results |= {id(x): (x, site) for x in results.values() if isinstance(x, Layer)}
        self._places |= {place: site for place in results if type(place) is Place}

    def partners(self, root: Any) -> dict[int, Any]:
        """By id, `root` and the usable arrays that it may stand for. For None, there are none."""
        found = [other for other, _ in self._linked(root) if type(other) is np.ndarray or not is_unusable(other)]
        found += map(root_of, self._copies[id(root)][1]) if id(root) in self._copies else ()
        return {id(x): x for x in (root, *found) if x is not None}

    def _linked(self, root: Any) -> list[tuple[Any, Source]]:
        return [(other, site) for other, site, body in self._links.get(id(root), ()) if body is None or body.open]

    def link(self, result: Any, sources: Iterable[Any], site: Source) -> None:
        """Note that in Python the array `result` might have been any of the `sources`, which are roots."""
        if (root := root_of(result)) is None:
            return
        for other in {key: x for source in sources for key, x in self.partners(source).items()}.values():
            if other is not root:
                self._links[id(root)].append((other, site, BODY.get()))
                self._links[id(other)].append((root, site, BODY.get()))
                self._plain += [(x, snapshot(x), site) for x in (root, other) if type(x) is np.ndarray]

    def before_write(self, root: Array) -> None:
        for other, site in self._linked(root):
            if type(other) is np.ndarray:
                raise Misconverted(site)
            make_unusable(other, site)

    def note_copy(self, copy: Any, originals: Iterable[Any]) -> None:
        """Note that a body has been given a read-only `copy`, where Python would give it a view of an original."""
        self._copies[id(copy)] = copy, originals

    def check(self, state: SavedState) -> None:
        """Raise if a plain array that is linked has changed, or if the caller's `state` has been left a stand-in."""
        for place, site in self._places.items():
            if state.holds(place.owner) and type(place.read()) is PythonNumber:
                raise Misconverted(site, f"it leaves a number in a {type(place.owner).__name__} that outlives the call")
        for x, kept, site in self._plain:
            if not same_bits(x, kept):
                raise Misconverted(site)


CONVERSION: ContextVar[Conversion | None] = ContextVar("owlad_conversion", default=None)


def active() -> Conversion | None:
    """The conversion in force, if a graph is being recorded here."""
    conversion = CONVERSION.get()
    return conversion if conversion is not None and innermost_recorder() is not None else None


def converting(record: Callable[[], Any], owner: Any) -> Any:
    """``record()`` with conversions. `owner` leads to the state that the function may change, to undo a failed run."""
    state, first_error = SavedState(owner), None
    barred: dict[Source, str] = {}
    loops: set[Source] = set()
    for _ in range(_MOST_RUNS):
        conversion = Conversion(barred)
        tokens = CONVERSION.set(conversion), WRITE_WATCHERS.set((conversion.before_write,))
        try:
            result = record()
            conversion.check(state)
            if result.faithful or not conversion.done:
                return result._replace(unrolled=result.unrolled | {x: barred[x] for x in barred.keys() & loops})
            barred |= _suspects(conversion, "the function catches an error afterwards")
        except Misconverted as error:
            barred[error.site] = error.reason
        except RecursionError:  # Rewritten code takes more frames.
            conversion.done.clear()
        except Exception as error:
            if first_error is not None and isinstance(error, CompileError):  # It is too long to run as Python.
                raise first_error from None
            if not conversion.has_tried or isinstance(error, (GuardError, CompileError, Warning)):
                raise
            first_error = first_error or error
            barred |= _suspects(conversion, f"the function then raised {type(error).__name__}")
        finally:
            CONVERSION.reset(tokens[0])
            WRITE_WATCHERS.reset(tokens[1])
        loops |= conversion.loops
        state.restore()
        if not conversion.done:
            break
    token = CONVERSION.set(None)
    try:
        return record()
    finally:
        CONVERSION.reset(token)


def _suspects(conversion: Conversion, reason: str) -> dict[Source, str]:
    """The sites to give up after a failure. A branch costs little to give up, so those go first."""
    return dict.fromkeys(conversion.branches or conversion.done, reason)
