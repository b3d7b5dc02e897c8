"""Write a graph as a CUDA file, from the same loop nests as the C file.

Each parallel stage (see lowering/parallel.py) becomes a grid-stride kernel, in which a thread runs one item at a time.
"""

import itertools
from collections.abc import Sequence

from owlad.compiler.emit.c_file import (
    HEADERS,
    arguments,
    constant_pointers,
    constant_pools,
    exportable,
    failures,
    guarded,
    header_comment,
)
from owlad.compiler.emit.c_functions import Writer
from owlad.compiler.emit.c_nests import fields
from owlad.compiler.emit.escaping import quote_source
from owlad.compiler.emit.reroll import Function
from owlad.compiler.graph.blocks import form_of
from owlad.compiler.graph.nodes import CONSTANT, Listing
from owlad.compiler.lowering import c_types
from owlad.compiler.lowering.ir import Stage, Statement, Status
from owlad.compiler.lowering.lower import lower
from owlad.compiler.lowering.program import Target
from owlad.errors import CompileError

_PRELUDE = """#include <cuda_runtime.h>

#ifndef OWLAD_LAUNCH
#define OWLAD_LAUNCH(kernel, blocks, threads, ...) kernel<<<blocks, threads>>>(__VA_ARGS__)
#endif
#define OWLAD_TRY(call) if (error == cudaSuccess) error = (call)"""

_THREADS, _MAX_BLOCKS = 256, 4096


class _KernelWriter(Writer):
    def stop(self, status: Status) -> str:
        """A kernel has no result. It sets a flag, at which the later kernels stop too."""
        return f"{{ *stopped = {status.value}; return; }}"

    def call(self, stage: Stage) -> Statement:
        if stage.parts == 1:
            return super().call(stage)
        calls, rest, parts = [], iter(fields(len(stage.operands))), stage.parts
        for nest in stage.nests:
            items, scale = nest.items, nest.extents[0] // nest.items
            ends = ["item", "(item + 1)"]
            ends = ends if parts == items else [f"({items} * {end} / {parts})" for end in ends]
            ends = ends if scale == 1 else [f"{scale} * {end}" for end in ends]
            out, *others = (next(rest) for _ in nest.parameters())
            out += f" + {nest.part_stride} * item" if nest.part_stride else ""
            calls.append(f"{self.nest(nest)}({', '.join([*ends, out, *others])});")
        return Statement("\n        ".join(calls), stage.operands, source=stage.source)


def _parts(statement: Statement) -> int:
    return statement.parts if type(statement) is Stage else 1


def _kernels(statements: Sequence[Statement]) -> list[list[Statement]]:
    """A kernel for each stage, and one with a single thread for each run of other statements."""
    groups = itertools.groupby(statements, lambda statement: statement if _parts(statement) > 1 else None)
    return [list(group) for _, group in groups]


def _refuse_loops(listing: Listing) -> None:
    if node := next(filter(form_of, listing.nodes), None):
        place = f" (at {quote_source(node.source)})" if node.source else ""
        raise CompileError(
            f"CUDA has no form for the op {node.spec.label!r}{place}, which holds a loop or a branch. "
            'Use a Python loop or np.where, or the language or backend "c".'
        )


def _is_elementwise(listing: Listing) -> bool:
    """Whether all arrays have one shape and all ops are elementwise, so that each entry can have its own thread."""
    arrays = [node for node in listing.nodes if node.size > 1]
    return len({node.shape for node in arrays}) <= 1 and all(x.spec.pointwise or x.spec is CONSTANT for x in arrays)


def standalone(listing: Listing, name: str) -> str:
    """The kernels, and the host function `name`, which copies in, launches them and copies out."""
    listing = exportable(listing, "CUDA")
    _refuse_loops(listing)
    target = Target(unroll=1, split_from=0, parts=1 << 62, items=True, merged_items=_is_elementwise(listing))
    program = lower(listing, target._replace(prefix=f"{name}_"))
    writer, kernels = _KernelWriter(program, name, "__device__ static"), _kernels(program.steps)
    functions = [Function(rounds=[writer.without_stages(steps)]) for steps in kernels]
    for function in functions:
        writer.survey(function)

    launches = []
    used: dict[str, str] = {}
    for k, (steps, function) in enumerate(zip(kernels, functions, strict=True)):
        items = _parts(steps[0])
        lines, buffers = writer.code(function, depth=2)
        used |= buffers
        head = "\n".join([*constant_pointers(program, name, buffers), "    if (*stopped) return;"])
        buffers = {key: kind for key, kind in buffers.items() if not key.startswith("constant")}
        parameters = "".join(f"{kind}{key}, " for key, kind in buffers.items())
        body = "\n".join(lines)
        first, step = "blockIdx.x * (long)blockDim.x + threadIdx.x", "(long)gridDim.x * blockDim.x"
        loop = f"    for (long item = {first}; item < {items}; item += {step}) {{\n{body}\n    }}"
        kernel = f"__global__ void {name}_kernel{k}({parameters}int *stopped)"
        writer.definitions.append(f"{kernel}\n{writer.opening}{head}\n{loop}\n}}")
        grid = f"{min(-(-items // _THREADS), _MAX_BLOCKS)}, {min(items, _THREADS)}"
        given = "".join(f"d_{key}, " for key in buffers)
        launches.append(f"if (error == cudaSuccess) OWLAD_LAUNCH({name}_kernel{k}, {grid}, {given}d_stopped);")

    names = [key for key, _, _ in arguments(listing)]
    memory = {
        key: (c_types.TYPES[x.dtype], x.size) for key, x in zip(names, (*listing.inputs, *listing.outputs), strict=True)
    }
    memory |= {f"work_{dtype}": (c_types.TYPES[dtype], size) for dtype, size in program.pools.items()} | {
        "stopped": ("int", 1)
    }
    size = {key: f"{count} * sizeof({kind})" for key, (kind, count) in memory.items()}
    host = [
        "cudaError_t error = cudaSuccess;",
        "int stopped[1] = {0};",
        *(f"{kind} *d_{key} = 0;" for key, (kind, _) in memory.items()),
        *(f"OWLAD_TRY(cudaMalloc((void **)&d_{key}, {size[key]}));" for key in memory),
        *(
            f"OWLAD_TRY(cudaMemcpy(d_{key}, {key}, {size[key]}, cudaMemcpyHostToDevice));"
            for key in memory
            if key[0] in "xs"
        ),
        *launches,
        "OWLAD_TRY(cudaGetLastError());",
        *(
            f"OWLAD_TRY(cudaMemcpy({key}, d_{key}, {size[key]}, cudaMemcpyDeviceToHost));"
            for key in memory
            if key[0] in "ys"
        ),
        *(f"cudaFree(d_{key});" for key in memory),
        "/* CUDA keeps a failure until it is asked for. It would be blamed on the next launch, ours or another's. */",
        "if (error != cudaSuccess) (void)cudaGetLastError();",
        "return error == cudaSuccess ? stopped[0] : -(int)error;",
    ]
    signature = f'extern "C" int {name}({", ".join(text for _, text, _ in arguments(listing))})'
    notes = [
        "All pointers are to host memory. The result is 0; or 1 if the inputs take another branch than",
        "the recorded one; or a cudaError_t, negated.",
        *failures(program),
    ]
    parts = [
        header_comment(signature, listing, notes),
        f"{HEADERS}\n{_PRELUDE}",
        *constant_pools(program, name, used, "__device__ static"),
        *guarded(writer.definitions),
        "\n".join([signature, "{", *(f"    {line}" for line in host), "}"]),
        "#undef OWLAD_TRY",
    ]
    return "\n\n".join(parts) + "\n"
