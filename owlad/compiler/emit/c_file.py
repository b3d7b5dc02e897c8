"""Write a graph as one C99 file that needs only the maths library."""

import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from importlib import resources

import numpy as np

from owlad.compiler.emit import reserved_names
from owlad.compiler.emit.c_functions import Writer
from owlad.compiler.emit.escaping import quote_source
from owlad.compiler.graph.blocks import form_of
from owlad.compiler.graph.decompose import decomposed
from owlad.compiler.graph.nodes import GUARD_TYPE, PICK, Listing, Node
from owlad.compiler.lowering import c_types
from owlad.compiler.lowering.ir import Buffer, Check, Status, walk
from owlad.compiler.lowering.lower import has_c_form, lower
from owlad.compiler.lowering.program import Program, Target
from owlad.core.spec import Spec
from owlad.errors import CompileError

HEADERS = "#include <math.h>\n#include <stdint.h>"

_FAILURES = {
    Status.INDEX: "an index is out of range",
    Status.ROUTINE: "a matrix is singular, not positive definite or not finite, or an argument fails a check",
    Status.STACK_FULL: "a loop has more steps to save than `work` has room for",
}

_STACK_ROWS = """/* How many steps a loop can save for its reverse sweep, where its graph gives no bound. */
#ifndef {name}_STACK_ROWS
#define {name}_STACK_ROWS 1024
#endif"""

_BESSEL = """/* POSIX's Bessel functions, which <math.h> leaves out under strict C99. */
#if defined(__STRICT_ANSI__) && !defined(__cplusplus)
double jn(int, double), yn(int, double);
#endif"""

_NOT_INLINED = """/* If it were inlined, a caller that is built for another processor could fuse its products. */
#ifdef __GNUC__
__attribute__((noinline))
#endif"""

_HIDDEN_HEADERS = """/* GNU C has a {name} of its own, which is hidden here. */
#undef {name}
#define {name} {name}_in_gnu_c
{headers}
#undef {name}"""

_REPLACING_A_BUILTIN = """#pragma GCC diagnostic push
#if defined(__clang__)
#pragma GCC diagnostic ignored "-Wincompatible-library-redeclaration"
#pragma GCC diagnostic ignored "-Wbuiltin-requires-header"
#elif defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wbuiltin-declaration-mismatch"
#endif
{function}
#pragma GCC diagnostic pop"""


def all_nodes(listing: Listing) -> Iterator[Node]:
    """The nodes of a graph and of the graphs inside it."""
    for node in listing.nodes:
        yield node
        for graph in form.graphs if (form := form_of(node)) else ():
            yield from all_nodes(graph)


def exportable(listing: Listing, language: str) -> Listing:
    """The graph with every op in a C form, or else an error, since an export cannot call back into Python."""
    for node in (*listing.inputs, *listing.outputs):
        if node.dtype not in c_types.TYPES:
            raise CompileError(
                f"{language} has no form for an input or output of dtype {node.dtype}. Use float32 or float64."
            )
    causes: dict[Spec, str] = {}
    listing = decomposed(listing, has_c_form, trace_ff=True, causes=causes)
    calls = [node for node in all_nodes(listing) if not has_c_form(node) and node.spec not in (PICK, GUARD_TYPE)]
    if calls:
        first, labels = calls[0], ", ".join(dict.fromkeys(repr(node.spec.label) for node in calls))
        types = ", ".join(x.type or "an object" for x in first.args)
        advice = "Write it with arithmetic, sums, products and indices, or use owlad.jit, which calls its ff."
        if first.spec in causes and not first.spec.builtin:
            advice = f'{causes[first.spec]} {advice} Or give the op a decomposition, or an expression: c="exp(-{{0}})".'
        raise CompileError(
            f"{language} has no form for the op {labels} (first on {types}, at {quote_source(first.source)}). {advice}"
        )
    return listing


def failures(program: Program) -> list[str]:
    """A line of documentation for each status, other than a guard's, with which `program` may stop."""
    statuses = {step.status for step in walk(program.steps) if isinstance(step, Check)}
    return [
        f"It is {status.value}, with no valid outputs either, if {cause}."
        for status, cause in _FAILURES.items()
        if status in statuses
    ]


def guarded(definitions: Sequence[str]) -> list[str]:
    """`definitions` between prologue.h, whose macros control rounding, and epilogue.h, which removes them."""
    prologue, epilogue = (
        resources.files(__package__).joinpath(file).read_text().strip() for file in ("prologue.h", "epilogue.h")
    )
    bessel = [_BESSEL] if any(re.search(r"\b[jy]n\(", text) for text in definitions) else []
    return [prologue, *bessel, *definitions, epilogue]


def constant_pointers(program: Program, name: str, used: Collection[str]) -> list[str]:
    """Local pointers to the file's arrays of constants, under the names that statements use."""
    return [
        f"    const {c_types.TYPES[dtype]} *constant_{dtype} = {name}_constant_{dtype};"
        for dtype in program.constants
        if f"constant_{dtype}" in used
    ]


def constant_pools(program: Program, name: str, used: Collection[str], qualifier: str) -> list[str]:
    """The definition of each pool of constants that is `used`."""
    pools = []
    for dtype, arrays in program.constants.items():
        if f"constant_{dtype}" not in used:
            continue
        items = ", ".join(c_types.literal(x, dtype) for array in arrays for x in np.ravel(array).tolist()) or "0"
        table = textwrap.fill(items, 116, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
        pools.append(f"{qualifier} const {c_types.TYPES[dtype]} {name}_constant_{dtype}[] = {{\n{table}\n}};")
    return pools


def arguments(listing: Listing) -> list[tuple[str, str, str]]:
    """The name, the declaration and the type of each input, and then of each output."""
    sides = (("x", "const ", listing.inputs), ("y", "", listing.outputs))
    return [
        (f"{letter}{i}", f"{const}{c_types.TYPES[node.dtype]} *{letter}{i}", node.type)
        for letter, const, nodes in sides
        for i, node in enumerate(nodes)
    ]


def header_comment(signature: str, listing: Listing, notes: Sequence[str]) -> str:
    """The comment that documents a generated function."""
    table = [f"  {name:<5} {'input ' if name[0] == 'x' else 'output'}  {kind}" for name, _, kind in arguments(listing)]
    lines = [
        "Generated by owlad.",
        "",
        f"  {signature};",
        "",
        *table,
        "",
        "Arrays are contiguous and row-major, a scalar is passed by its address, and outputs must not overlap inputs.",
        *notes,
    ]
    return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + "\n */"


def standalone(listing: Listing, name: str) -> str:
    """The source of the function `name`. It allocates nothing, and keeps no state."""
    listing = exportable(listing, "C")
    program = lower(listing, Target(prefix=f"{name}_"))
    used = [x for step in walk(program.steps) for x in step.uses() if type(x) is Buffer]
    statuses, writer = failures(program), Writer(program, name)
    run, buffers = writer.whole()

    pools = {dtype: size for dtype, size in program.pools.items() if f"work_{dtype}" in buffers}
    stacks = {x: None for x in used if x.role == "stack"}
    fields = [f"    {c_types.TYPES[dtype]} {dtype}_[{max(size, 1)}];" for dtype, size in pools.items()]
    fields += [f"    {c_types.TYPES[x.dtype]} {x.name}[{x.size} * (int64_t)({name}_STACK_ROWS)];" for x in stacks]
    signature = f"int {name}({', '.join([*(text for _, text, _ in arguments(listing)), f'{name}_work *work'])})"
    scratch = f"{sum(dtype.itemsize * size for dtype, size in pools.items())} bytes"
    if stacks:
        scratch += f", and {sum(x.dtype.itemsize * x.size for x in stacks)} for each of {name}_STACK_ROWS"
    notes = [
        f"`work` is scratch memory ({scratch if fields else 'unused here, so it may be NULL'}); "
        "calls that run at once need one each.",
        "The result is 0, or 1 if the inputs take another branch than the recorded one, and the outputs are not valid.",
        *statuses,
    ]
    body = [f"    {c_types.TYPES[dtype]} *work_{dtype} = work->{dtype}_;" for dtype in pools]
    body += [f"    {c_types.TYPES[x.dtype]} *{x.name} = work->{x.name};" for x in stacks]
    body += constant_pointers(program, name, buffers)
    unused = [key for key, _, _ in arguments(listing) if key not in buffers] + ([] if fields else ["work"])
    body += [f"    (void){key};" for key in unused]
    headers, function = (
        HEADERS,
        "\n".join([_NOT_INLINED, signature, "{", *body, f"    return {run};", "}"]),
    )
    if reserved_names.GNU_C.fullmatch(name):
        headers = _HIDDEN_HEADERS.format(name=name, headers=headers)
        function = _REPLACING_A_BUILTIN.format(function=function)
    parts = [
        header_comment(signature, listing, notes),
        headers,
        *([_STACK_ROWS.format(name=name)] if program.counts["stack"] else []),
        "\n".join(["typedef struct {", *(fields or ["    char unused;"]), f"}} {name}_work;"]),
        *constant_pools(program, name, buffers, "static"),
        *guarded(writer.definitions),
        function,
    ]
    return "\n\n".join(parts) + "\n"
