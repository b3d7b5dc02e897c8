"""Write a graph as a CUDA file, from the same loop nests as the C file.

Each parallel stage (see lowering/parallel.py) becomes a grid-stride kernel, in which a thread runs one item at a time.
"""

import itertools
import re
from collections.abc import Sequence

from owlad.compiler.emit.c_file import (
    FAILURE,
    HEADERS,
    arguments,
    constant_pointers,
    constant_pools,
    exportable,
    guarded,
    header_comment,
    lower_whole,
)
from owlad.compiler.emit.c_functions import Writer, pointer
from owlad.compiler.emit.reroll import Block
from owlad.compiler.graph.nodes import CONSTANT, Listing
from owlad.compiler.lowering import c_types
from owlad.compiler.lowering.ir import Buffer, Statement, Target

_PRELUDE = """#include <cuda_runtime.h>

#ifndef OWLAD_LAUNCH
#define OWLAD_LAUNCH(kernel, blocks, threads, ...) kernel<<<blocks, threads>>>(__VA_ARGS__)
#endif
#define OWLAD_TRY(call) if (error == cudaSuccess) error = (call)"""

_THREADS, _MAX_BLOCKS = 256, 4096


class _KernelWriter(Writer):
    def call(self, statement: Statement) -> str:
        if statement.parts == 1:
            return super().call(statement)
        return "\n        ".join(self.part(statement, "item", [f"{{{k}}}" for k in range(len(statement.operands))]))


def _kernels(statements: Sequence[Statement]) -> list[list[Statement]]:
    """A kernel for each stage, and one with a single thread for each run of other statements."""
    groups = itertools.groupby(statements, lambda statement: statement if statement.parts > 1 else None)
    return [list(group) for _, group in groups]


def _is_elementwise(listing: Listing) -> bool:
    """Whether all arrays have one shape and all ops are elementwise, so that each entry can have its own thread."""
    arrays = [node for node in listing.nodes if node.size > 1]
    return len({node.shape for node in arrays}) <= 1 and all(x.spec.pointwise or x.spec is CONSTANT for x in arrays)


def standalone(listing: Listing, name: str) -> str:
    """The kernels, and the host function `name`, which copies in, launches them and copies out."""
    listing = exportable(listing, "CUDA")
    target = Target(unroll=1, split_from=0, parts=1 << 62, items=True, merged_items=_is_elementwise(listing))
    program, statements = lower_whole(listing, target._replace(prefix=f"{name}_"))
    writer, kernels = _KernelWriter(program, name, "__device__ static"), _kernels(statements)
    for statement in statements:
        if statement.is_guard:  # A kernel has no result, so it sets a flag.
            statement.form = re.sub(r"return (\d);", r"*branched = *branched ? *branched : \1;", statement.form)
    writer.plan(kernels, roll=False)

    launches = []
    used: dict[str, Buffer] = {}
    for k, stage in enumerate(kernels):
        items = stage[0].parts
        lines, buffers = writer.block(stage, Block(0, len(stage)), depth=2)
        used |= buffers
        head = "\n".join([*constant_pointers(program, name, buffers), "    (void)branched;"])
        buffers = {key: buffer for key, buffer in buffers.items() if buffer.role != "constant"}
        parameters = "".join(f"{pointer(buffer)}{key}, " for key, buffer in buffers.items())
        body = "\n".join(lines)
        first, step = "blockIdx.x * (long)blockDim.x + threadIdx.x", "(long)gridDim.x * blockDim.x"
        loop = f"    for (long item = {first}; item < {items}; item += {step}) {{\n{body}\n    }}"
        kernel = f"__global__ void {name}_kernel{k}({parameters}int *branched)"
        writer.definitions.append(f"{kernel}\n{writer.opening}{head}\n{loop}\n}}")
        grid = f"{min(-(-items // _THREADS), _MAX_BLOCKS)}, {min(items, _THREADS)}"
        given = "".join(f"d_{key}, " for key in buffers)
        launches.append(f"if (error == cudaSuccess) OWLAD_LAUNCH({name}_kernel{k}, {grid}, {given}d_branched);")

    names = [key for key, _, _ in arguments(listing)]
    memory = {
        key: (c_types.TYPES[x.dtype], x.size) for key, x in zip(names, (*listing.inputs, *listing.outputs), strict=True)
    }
    memory |= {f"work_{dtype}": (c_types.TYPES[dtype], size) for dtype, size in program.pools.items()} | {
        "branched": ("int", 1)
    }
    size = {key: f"{count} * sizeof({kind})" for key, (kind, count) in memory.items()}
    host = [
        "cudaError_t error = cudaSuccess;",
        "int branched[1] = {0};",
        *(f"{kind} *d_{key} = 0;" for key, (kind, _) in memory.items()),
        *(f"OWLAD_TRY(cudaMalloc((void **)&d_{key}, {size[key]}));" for key in memory),
        *(
            f"OWLAD_TRY(cudaMemcpy(d_{key}, {key}, {size[key]}, cudaMemcpyHostToDevice));"
            for key in memory
            if key[0] in "xb"
        ),
        *launches,
        "OWLAD_TRY(cudaGetLastError());",
        *(
            f"OWLAD_TRY(cudaMemcpy({key}, d_{key}, {size[key]}, cudaMemcpyDeviceToHost));"
            for key in memory
            if key[0] in "yb"
        ),
        *(f"cudaFree(d_{key});" for key in memory),
        "return error == cudaSuccess ? branched[0] : -(int)error;",
    ]
    signature = f'extern "C" int {name}({", ".join(text for _, text, _ in arguments(listing))})'
    notes = [
        "All pointers are to host memory. The result is 0; or 1 if the inputs take another branch than",
        "the recorded one; or a cudaError_t, negated.",
        *([FAILURE] if program.routines else []),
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
