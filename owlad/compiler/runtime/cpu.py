"""jit's C backend: one compiled function, which calls back to Python for the ops that have no C form."""

import ctypes
import functools
from collections.abc import Collection, Sequence
from importlib import resources
from typing import Any

import numpy as np

from owlad.compiler.emit.c_file import HEADERS
from owlad.compiler.emit.c_functions import PYTHON, Launch, Writer
from owlad.compiler.emit.c_nests import fields
from owlad.compiler.graph.decompose import decomposed
from owlad.compiler.graph.nodes import Listing, Node
from owlad.compiler.lowering.calls import Grow
from owlad.compiler.lowering.ir import Buffer, Literal, Nest, Stage, Statement
from owlad.compiler.lowering.lower import has_c_form, lower
from owlad.compiler.lowering.program import Program, Target
from owlad.compiler.runtime import callbacks, toolchain
from owlad.compiler.runtime.libraries import function_in, load
from owlad.compiler.runtime.maths import choice
from owlad.compiler.runtime.maths.source import with_own
from owlad.compiler.runtime.statuses import error_for
from owlad.core.spec import Function
from owlad.errors import CompileError
from owlad.threads import compiled_threads

TARGET = Target(largest_product=40_000, split_from=100_000, parts=128, largest_routine=32, hosted=True)
WORK_PER_THREAD = 1_500_000
"""A call starts one more thread for each such number of arithmetic operations."""

_SHARES_PER_START = 15
"""A thread that is already running is worth a share of a stage that is this many times smaller."""

# Asking NumPy for an array's address takes longer than running a small function. So C is handed a
# list of arrays, and finds their data itself.
_ARRAY_DATA = object.__basicsize__
_ITEMS = _ARRAY_DATA + ctypes.sizeof(ctypes.c_ssize_t)

_PYTHON_API = ("PyEval_SaveThread", "PyEval_RestoreThread", "Py_VaBuildValue", "PyObject_CallObject", "Py_DecRef")
"""The members of `owlad_api` in runtime.h."""


def _pointer_at(address: int | None) -> int | None:
    return ctypes.c_void_p.from_address(address or 0).value


@functools.cache
def layout_is_known() -> bool:
    """Whether this Python lays out lists and arrays as the runtime expects."""
    probe = [np.zeros(1)]
    if list.__basicsize__ != _ITEMS + 2 * ctypes.sizeof(ctypes.c_void_p) or not hasattr(ctypes, "pythonapi"):
        return False
    is_list = _pointer_at(_pointer_at(id(probe) + _ITEMS)) == id(probe[0])
    return is_list and _pointer_at(id(probe[0]) + _ARRAY_DATA) == probe[0].ctypes.data


class _ThreadedWriter(Writer):
    def __init__(self, program: Program, own_maths: Collection[str]) -> None:
        super().__init__(program)
        self.spell = functools.partial(with_own, names=own_maths)
        self.uses_threads = False
        self._launchers: dict[str, str] = {}

    def body(self, nest: Nest) -> str:
        """A vector loop cannot branch to the C library for a huge angle. So a first pass looks for any."""
        if nest.serial:
            return self.loops(nest)
        quick = self.loops(nest, self.spell)
        if "&huge" not in quick:
            return quick
        search, careful = self.loops(nest, self.spell, stores=False), self.loops(nest)
        return "\n".join(["    int huge = 0;", search, "    if (huge) {", careful, "    } else {", quick, "    }"])

    def call(self, stage: Stage) -> Statement:
        """A stage's sizes are arguments, like those of its nests, so that one launcher serves many."""
        if stage.parts == 1:
            return super().call(stage)
        work = int(sum(nest.work for nest in stage.nests))
        threads = min(stage.parts, 1 + _SHARES_PER_START * work // WORK_PER_THREAD)
        self.uses_threads |= threads > 1
        sizes = {"parts": stage.parts, "threads": threads, "work": work, "items": stage.nests[0].items}
        members, calls = (f"a->p{k}" for k in range(len(stage.operands))), []
        for k, nest in enumerate(stage.nests):
            sizes |= {f"scale{k}": nest.extents[0] // nest.items, f"apart{k}": nest.part_stride}
            out, *others = (next(members) for _ in nest.parameters())
            operands = [f"a->scale{k} * low", f"a->scale{k} * high", f"{out} + a->apart{k} * i", *others]
            calls.append(f"    {self.nest(nest)}({', '.join(operands)});\n")
        name = self._launcher([*self.parameters(*stage.nests), *(f"long {key}" for key in sizes)], "".join(calls))
        arguments = [*stage.operands, *map(Literal, sizes.values())]
        return Launch(f"{name}(python->team, {', '.join(fields(len(arguments)))});", arguments)

    def _launcher(self, declarations: Sequence[str], calls: str) -> str:
        if calls not in self._launchers:
            name = self._launchers[calls] = f"stage{len(self._launchers)}"
            names = ", ".join(text.split()[-1].lstrip("*") for text in declarations)
            self.definitions.append(
                f"struct {name} {{ {'; '.join(declarations)}; }};\n"
                f"static void {name}_part(void *shared, long i)\n{{\n    struct {name} *a = shared;\n"
                f"    long low = a->items * i / a->parts, high = a->items * (i + 1) / a->parts;\n{calls}}}\n"
                f"static void {name}(struct owlad_team *team, {', '.join(declarations)})\n"
                f"{{\n    struct {name} a = {{{names}}};\n"
                f"    owlad_in_parallel(team, {name}_part, &a, parts, threads, work);\n}}"
            )
        return self._launchers[calls]


def _compile(listing: Listing, program: Program) -> tuple[Function, dict[str, int]]:
    """The C function of the memory and the callbacks, and the position in that memory of each array with a name."""
    if not layout_is_known():
        raise CompileError('jit: backend="c" needs CPython. Use backend="numpy".')
    compiler = toolchain.required()
    writer = _ThreadedWriter(program, choice.own(compiler))
    call, pointers = writer.whole()
    names = [*(f"x{i}" for i in range(len(listing.inputs))), *(x.name for x in program.outputs if _is_output(x))]
    names += [*(f"constant_{dtype}" for dtype in program.constants), *(f"work_{dtype}" for dtype in program.pools)]
    positions = {name: k for k, name in enumerate(names, program.counts["held"])}
    lines = [
        f"    {kind}{name} = OWLAD_DATA(python->memory, {positions[name]});"
        for name, kind in pointers.items()
        if name not in PYTHON
    ]
    main = ["static int owlad_main(struct owlad_python *python)", "{", *lines, f"    return {call};", "}"]
    code = "\n\n".join([*writer.definitions, "\n".join(main)])
    declarations, links = choice.preamble(code, compiler)
    hot, cold = toolchain.levels(code.count("\n") - writer.cold_lines, writer.cold_lines)
    settings = {"ITEMS": _ITEMS, "ARRAY_DATA": _ARRAY_DATA, "COLD_LEVEL": cold, "WORK_PER_THREAD": WORK_PER_THREAD}
    runtime = [resources.files(__package__).joinpath(name).read_text() for name in ("threads.h", "runtime.h")]
    macros = [f"#define OWLAD_{key} {value}" for key, value in settings.items()]
    source = "\n".join([HEADERS, *macros, *runtime, *declarations, code, ""])
    library = load(source, [*compiler.command, *toolchain.flags(hot)], links)
    api: list[Any] = [ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value for name in _PYTHON_API]
    (ctypes.c_void_p * len(api)).in_dll(library, "owlad_api")[:] = api
    # C lets go of the GIL itself. With this kind of prototype, ctypes raises the error that a callback has left.
    entry = function_in(library, "owlad_run", ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.py_object))
    if writer.uses_threads:
        entry = functools.partial(_with_threads, entry, ctypes.c_long.in_dll(library, "owlad_threads"))
    return entry, positions


def _is_output(x: Buffer | Node) -> bool:
    return type(x) is Buffer and x.role == "output"


def _with_threads(entry: Function, threads: ctypes.c_long, *args: Any) -> int:
    """Run code that is large enough for threads. The user's limit may change between calls."""
    threads.value = compiled_threads()
    return entry(*args)


def function(listing: Listing, varying: int | None = None) -> Function:
    """The graph as a function from plain values to a list of new ones.

    If only the first `varying` inputs change from call to call, it takes the others, and gives a function of those.
    That one keeps its work arrays, so it serves one call at a time.
    """
    # When a routine fails, the graph runs again with LAPACK. No effect may happen twice, so those graphs start there.
    target = TARGET._replace(largest_routine=-1) if any(node.spec.effect for node in listing.nodes) else TARGET
    listing = decomposed(listing, lambda node: has_c_form(node, target), trace_ff=False)
    program = lower(listing, target)
    entry, positions = _compile(listing, program)
    scope: dict[str, Any] = {"np": np, "entry": entry, "error_for": error_for, "spare": []}

    def bind(thing: Any) -> str:
        scope[name := f"_{len(scope)}"] = thing
        return name

    def position(buffer: Buffer) -> int:
        return buffer.number if buffer.role == "held" else positions.get(buffer.name, 0)

    scope["callbacks"] = [callbacks.callback(action, position) for action in program.actions]
    head, outer_head, results = list[str](), list[str](), []
    names = [f"x{i}" for i in range(len(listing.inputs))]
    for i, node in enumerate(listing.inputs):
        place = head if varying is None or i < varying else outer_head
        place.append(f"x{i} = np.asarray(x{i}, {bind(node.dtype)}, 'C')")
        place += [f"if not x{i}.flags.aligned: x{i} = x{i}.copy()"] if node.shape else []
    for node, x in zip(listing.outputs, program.outputs, strict=True):
        if _is_output(x):
            head.append(f"{(array := x.name)} = np.empty({node.shape}, {bind(node.dtype)})")
        else:
            array = f"np.array({bind(x.value) if type(x) is Node else f'memory[{position(x)}]'}, order='C')"
        results.append(array if node.shape else f"{array}[()]")
    for dtype, arrays in program.constants.items():
        scope[f"constant_{dtype}"] = np.concatenate([x.ravel() for x in arrays])

    # Each running call takes a set of work arrays and stacks from `spare`, so threads never share one.
    stacks = {x.number: x for action in program.actions if type(action) is Grow for x in action.buffers}
    kept = {f"work_{dtype}": (size, dtype) for dtype, size in program.pools.items()}
    kept |= {f"stack{k}": (0, x.dtype) for k, x in stacks.items()}
    scope["new_work"] = lambda: [callbacks.aligned(*sizes) for sizes in kept.values()]
    held = [f"stack{k}" if k in stacks else "None" for k in range(program.counts["held"])]
    grown = [*(f"work_{dtype}" for dtype in program.pools), *(f"memory[{k}]" for k in stacks)]
    memory = f"memory = [{', '.join([*held, *positions])}]"
    call = ["if status := entry(memory, callbacks): raise error_for(status)", f"return [{', '.join(results)}]"]
    if varying is None:
        lines = [
            f"def run({', '.join(names)}):",
            *head,
            "try: work = spare.pop()",
            "except IndexError: work = new_work()",
            f"[{', '.join(kept)}] = work",
            memory,
            "try:",
            *[f" {line}" for line in call],
            f"finally: spare.append([{', '.join(grown)}])",
        ]
    else:
        fresh = [*names[:varying], *(x.name for x in program.outputs if _is_output(x))]
        lines = [
            f"def run({', '.join(names[varying:])}):",
            *outer_head,
            f"[{', '.join(kept)}] = new_work()",
            " = ".join([*fresh, "None"]),
            memory,
            f"def again({', '.join(names[:varying])}):",
            *[f" {line}" for line in [*head, *(f"memory[{positions[name]}] = {name}" for name in fresh), *call]],
            "return again",
        ]
    exec(compile("\n ".join(lines), "<owlad.jit>", "exec"), scope)
    return scope.pop("run")  # Left in its own globals, it would keep the library alive in a cycle.
