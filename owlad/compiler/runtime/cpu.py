"""jit's C backend: segments of compiled code, with calls to `ff` between them for ops that have no C form."""

import ctypes
import functools
import itertools
from collections.abc import Sequence
from importlib import resources
from typing import Any, Literal

import numpy as np

from owlad.compiler.emit.c_file import HEADERS
from owlad.compiler.emit.c_functions import Writer, pointer
from owlad.compiler.graph.decompose import decomposed
from owlad.compiler.graph.nodes import CONSTANT, INPUT, GuardError, Listing, Node
from owlad.compiler.lowering.ir import Buffer, Call, Program, Ref, Statement, Target
from owlad.compiler.lowering.lower import has_c_form, lower
from owlad.compiler.runtime import toolchain
from owlad.compiler.runtime.libraries import function_in, load
from owlad.compiler.runtime.statuses import error_for
from owlad.core.spec import Function, Value
from owlad.errors import CompileError
from owlad.threads import compiled_threads

TARGET = Target(largest_product=40_000, split_from=300_000, parts=128, largest_routine=32)
WORK_PER_THREAD = 1_500_000
"""A stage starts one more thread for each such number of arithmetic operations."""

# Asking NumPy for an array's address takes longer than running a small function. So C is handed a
# tuple of arrays, and finds their data itself.
_ITEMS, _ARRAY_DATA = tuple.__basicsize__, object.__basicsize__


@functools.cache
def layout_is_known() -> bool:
    """Whether this Python lays out tuples and arrays as the runtime expects."""
    probe = (np.zeros(1),)
    if ctypes.c_void_p.from_address(id(probe) + _ITEMS).value != id(probe[0]):
        return False
    return ctypes.c_void_p.from_address(id(probe[0]) + _ARRAY_DATA).value == probe[0].ctypes.data


def _useful_threads(statement: Statement) -> int:
    return min(statement.parts, 1 + int(sum(nest.work for nest in statement.nests) // WORK_PER_THREAD))


class _ThreadedWriter(Writer):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._launchers: dict[Any, str] = {}

    def call(self, statement: Statement) -> str:
        if statement.parts == 1:
            return super().call(statement)
        declarations = self.parameters(*statement.nests)
        fields = [f"p{k}" for k in range(len(declarations))]
        body = "\n    ".join(self.part(statement, "i", [f"a->{field}" for field in fields]))
        threads = _useful_threads(statement)
        if (key := (body, threads)) not in self._launchers:
            name = self._launchers[key] = f"stage{len(self._launchers)}"
            self.definitions.append(
                f"struct {name} {{ {'; '.join(declarations)}; }};\n"
                f"static void {name}_part(void *shared, long i)\n{{\n    struct {name} *a = shared;\n    {body}\n}}\n"
                f"static void {name}({', '.join(declarations)})\n{{\n    struct {name} a = {{{', '.join(fields)}}};\n"
                f"    owlad_in_parallel({name}_part, &a, {statement.parts}, {threads});\n}}"
            )
        return f"{self._launchers[key]}({', '.join(f'{{{k}}}' for k in range(len(fields)))});"


def _compile(program: Program, segments: Sequence[Sequence[Statement]]) -> list[tuple[Function, list[str]]]:
    """For each segment, its C function and the names of the arrays that it takes."""
    command = toolchain.compiler()
    if command is None or not layout_is_known():
        raise CompileError(
            'jit: backend="c" needs CPython and a C compiler. Install gcc or set CC, or use backend="numpy".'
        )
    writer, entries = _ThreadedWriter(program), []
    functions = writer.functions(segments)
    for k, (run, buffers) in enumerate(functions):
        lines = [
            f"    {pointer(buffer)}{name} = OWLAD_DATA(arrays, {i});"
            for i, (name, buffer) in enumerate(buffers.items())
        ]
        entries.append(
            "\n".join([f"int segment{k}(void *arrays)", "{", *lines, "    int status;", f"    return {run};", "}"])
        )
    code = "\n\n".join([*writer.definitions, *entries])
    declarations, links = toolchain.vector_maths(code)
    runtime = resources.files(__package__).joinpath("runtime.h").read_text()
    offsets = f"#define OWLAD_ITEMS {_ITEMS}\n#define OWLAD_ARRAY_DATA {_ARRAY_DATA}"
    source = "\n".join([HEADERS, offsets, runtime, *declarations, code, ""])
    library = load(source, [*command, *toolchain.flags(code.count("\n"))], links)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object)
    compiled = []
    for k, (statements, (_, buffers)) in enumerate(zip(segments, functions, strict=True)):
        entry = function_in(library, f"segment{k}", prototype)
        if any(_useful_threads(statement) > 1 for statement in statements):
            entry = functools.partial(_with_threads, entry, ctypes.c_long.in_dll(library, "owlad_threads"))
        compiled.append((entry, list(buffers)))
    return compiled


def _with_threads(entry: Function, threads: ctypes.c_long, arrays: tuple[np.ndarray, ...]) -> int:
    """Run a segment that is large enough for threads. The user's limit may change between calls."""
    threads.value = compiled_threads()
    return entry(arrays)


def _for_c(x: Value, node: Node, order: Literal["C", "F"]) -> np.ndarray:
    """A call's result as C expects it. Any other type would make C read the wrong memory."""
    x = np.asarray(x, order=order)
    if x.shape != node.shape or x.dtype != node.dtype:
        raise GuardError
    return x if x.flags.aligned else x.copy(order)


def _detached(result: Value, work: Sequence[np.ndarray]) -> Value:
    """A call's result, copied if it is a view of scratch memory that will be used again."""
    if type(result) is tuple:
        return tuple(_detached(x, work) for x in result)
    return result.copy() if type(result) is np.ndarray and any(np.may_share_memory(result, w) for w in work) else result


def _aligned(size: int, dtype: np.dtype) -> np.ndarray:
    spare = np.empty(size + 64, dtype)
    return spare[-spare.ctypes.data % 64 // dtype.itemsize :]


class _Driver:
    """Writes the Python function that allocates outputs and runs segments and calls in turn."""

    def __init__(self, listing: Listing, program: Program) -> None:
        self.program, self.names = program, listing.names()
        self.scope: dict[str, Any] = {"np": np, "GuardError": GuardError, "_for_c": _for_c, "_detached": _detached}
        self.lines: list[tuple[str, list[str]]] = []

    def bind(self, thing: Any) -> str:
        self.scope[name := f"_{len(self.scope)}"] = thing
        return name

    def held(self, node: Node) -> str:
        return self.bind(node.value) if node.spec is CONSTANT else self.names[node]

    def operand(self, x: Node | Ref, node: Node) -> tuple[str, str]:
        """An expression for a call's operand, and the variable that it reads."""
        if isinstance(x, Node):
            name = self.held(x)
            return f"{name}[()]" if x.spec is INPUT and not x.shape else name, name
        size, memory = x.buffer.dtype.itemsize, x.buffer.name
        if not node.size:
            return self.bind(np.empty(node.shape, node.dtype)), memory
        layout = f"{(x.buffer.offset + x.offset) * size}, {tuple(stride * size for stride in x.strides)}"
        view = f"np.ndarray({node.shape}, {self.bind(node.dtype)}, {memory}.ravel('K'), {layout})"
        return view if node.shape else f"{view}[()]", memory

    def call(self, call: Call) -> None:
        node, name = call.node, self.names[call.node]
        operands = list(map(self.operand, call.operands, node.args))
        text = f"{self.bind(node.spec.ff)}({''.join(f'{text}, ' for text, _ in operands)}**{self.bind(node.kw)})"
        if any(isinstance(x, Ref) for x in call.operands):
            text = f"_detached({text}, work)"
        self.lines.append((f"{name} = {text}", [name, *(variable for _, variable in operands)]))
        if node in self.program.held:
            memory = self.program.held[node].buffer.name
            self.lines.append(
                (f"{memory} = _for_c({name}, {self.bind(node)}, '{'F' if node.fortran else 'C'}')", [name, memory])
            )

    def body(self, kept: set[str]) -> list[str]:
        """The lines, with each result of a call dropped after its last use."""
        lines = []
        for text, variables in reversed(self.lines):
            dead = [name for name in dict.fromkeys(variables) if name[0] in "vr" and name not in kept]
            kept.update(dead)
            lines += [f"del {', '.join(dead)}", text] if dead else [text]
        return lines[::-1]


def function(listing: Listing) -> Function:
    """The graph as a function from plain values to a list of new ones."""
    # When a routine fails, the graph runs again with LAPACK. No effect may happen twice, so those graphs start there.
    target = TARGET._replace(largest_routine=-1) if any(node.spec.effect for node in listing.nodes) else TARGET
    listing = decomposed(listing, lambda node: has_c_form(node, target), trace_ff=False)
    program = lower(listing, target)
    groups: list[Any] = [
        (is_call, list(steps)) for is_call, steps in itertools.groupby(program.steps, lambda s: isinstance(s, Call))
    ]
    segments = [steps for is_call, steps in groups if not is_call]
    compiled = iter(_compile(program, segments) if segments else ())

    driver = _Driver(listing, program)
    for is_call, steps in groups:
        if is_call:
            for step in steps:
                driver.call(step)
        else:
            entry, arrays = next(compiled)
            call = f"{driver.bind(entry)}(({''.join(f'{a}, ' for a in arrays)}))"
            driver.lines.append((f"if status := {call}: raise {driver.bind(error_for)}(status)", arrays))

    head, results = [], []
    for i, node in enumerate(listing.inputs):
        head.append(f"x{i} = np.asarray(x{i}, {driver.bind(node.dtype)}, 'C')")
        head += [f"if not x{i}.flags.aligned: x{i} = x{i}.copy()"] if node.shape else []
    for node, output in zip(listing.outputs, program.outputs, strict=True):
        if isinstance(output, Buffer):
            head.append(f"{output.name} = np.empty({node.shape}, {driver.bind(node.dtype)})")
        array = output.name if isinstance(output, Buffer) else f"np.array({driver.held(node)}, order='C')"
        results.append(array if node.shape else f"{array}[()]")

    # Each running call takes a set of scratch arrays from `spare`, so threads never share one.
    pools = dict(program.pools)
    driver.scope |= {
        f"constant_{dtype}": np.concatenate([x.ravel() for x in arrays]) for dtype, arrays in program.constants.items()
    }
    driver.scope |= {"spare": [], "new_work": lambda: [_aligned(size, dtype) for dtype, size in pools.items()]}
    take = [
        "try: work = spare.pop()",
        "except IndexError: work = new_work()",
        f"[{', '.join(f'work_{dtype}' for dtype in pools)}] = work",
    ]
    body = driver.body({driver.names[x] for x in listing.outputs if x in driver.names})
    run = ["try:", *(f" {line}" for line in body), f" return [{', '.join(results)}]", "finally: spare.append(work)"]
    lines = [f"def run({', '.join(f'x{i}' for i in range(len(listing.inputs)))}):", *head, *take, *run]
    exec(compile("\n ".join(lines), "<owlad.jit>", "exec"), driver.scope)
    return driver.scope.pop("run")  # Left in its own globals, it would keep the library alive in a cycle.
