"""A graph as CUDA. It has the C emitter's loop nests, with the outer loop shared out among threads.

Consecutive nests over the same items join one grid-stride kernel, as long as each item reads only
what it wrote itself. So a vmapped function and its adjoint run as one kernel, a thread to an item.
"""

from collections.abc import Sequence

from owlad.compiler import forms
from owlad.compiler.c_source import HEADERS, arguments, constant_pools, header_comment, lower_whole
from owlad.compiler.c_writer import Writer, pointer
from owlad.compiler.nodes import CONSTANT, Listing
from owlad.compiler.program import Address, Buffer, Nest, Ref, Statement, Target
from owlad.compiler.rolling import Block

_PRELUDE = """#include <cuda_runtime.h>

#ifndef OWLAD_LAUNCH
#define OWLAD_LAUNCH(kernel, blocks, threads, ...) kernel<<<blocks, threads>>>(__VA_ARGS__)
#endif
#define OWLAD_TRY(call) if (error == cudaSuccess) error = (call)"""

_THREADS, _MAX_BLOCKS = 256, 4096


class _KernelWriter(Writer):
    def call(self, nest: Nest) -> str:
        if nest.parts == 1:
            return super().call(nest)
        n, rest = nest.extents[0], "".join(f", {{{k}}}" for k in range(1, len(nest.parameters())))
        span = "item, item + 1" if nest.parts == n else f"{n} * item / {nest.parts}, {n} * (item + 1) / {nest.parts}"
        return f"{self.nest(nest)}({span}, {{0}}{f' + {nest.part_stride} * item' if nest.part_stride else ''}{rest});"


def _row(nest: Nest, ref: Ref) -> int | None:
    """The length r such that part i of `nest` touches only entries i·r … (i + 1)·r of the buffer."""
    if ref is nest.out and nest.part_stride:
        return nest.part_stride
    spans = [stride * (n - 1) for stride, n in zip(ref.strides[1:], nest.extents[1:], strict=True)]
    low, high = ref.offset + sum(min(s, 0) for s in spans), ref.offset + sum(max(s, 0) for s in spans)
    return ref.strides[0] if nest.parts == nest.extents[0] and low >= 0 and high < ref.strides[0] else None


def _stages(statements: Sequence[Statement]) -> list[tuple[int, list[Statement]]]:
    """The statements in groups that can each be one kernel, with the number of items of each."""
    stages: list[tuple[int, list[Statement]]] = []
    rows: dict[Buffer, set[int | None]] = {}
    written: set[Buffer] = set()
    for statement in statements:
        nest = statement.nest
        if nest is None or nest.parts == 1:
            if not stages or stages[-1][0] != 1:
                stages.append((1, []))
        else:
            mine: dict[Buffer, set[int | None]] = {x.buffer: {None} for x in nest.parameters() if type(x) is Address}
            for ref in nest.refs():
                mine.setdefault(ref.buffer, set()).add(_row(nest, ref))
            shared = [rows[b] | mine[b] for b in mine if b in rows and (b in written or b is nest.out.buffer)]
            if not stages or stages[-1][0] != nest.parts or any(len(r) > 1 or None in r for r in shared):
                stages.append((nest.parts, []))
                rows, written = {}, set()
            rows |= {buffer: rows.get(buffer, set()) | r for buffer, r in mine.items()}
            written.add(nest.out.buffer)
        stages[-1][1].append(statement)
    return stages


def _is_elementwise(listing: Listing) -> bool:
    """Whether every entry can be an item of its own."""
    arrays = [node for node in listing.nodes if node.size > 1]
    return len({node.shape for node in arrays}) <= 1 and all(x.spec.pointwise or x.spec is CONSTANT for x in arrays)


def standalone(listing: Listing, name: str) -> str:
    """The kernels, and the host function `name`, which copies in, launches them and copies out."""
    target = Target(unroll=1, split_from=0, parts=1 << 62, items=not _is_elementwise(listing))
    program, statements = lower_whole(listing, target, "CUDA")
    program.allocate(reuse=False)  # Threads are not in step, so one item's dead memory may be another's live memory.
    writer, stages = _KernelWriter(program, lines=True, qualifier="__device__ static"), _stages(statements)
    writer.plan([stage for _, stage in stages], roll=False)

    launches = []
    used: dict[str, Buffer] = {}
    for k, (items, stage) in enumerate(stages):
        lines, buffers = writer.block(stage, Block(0, len(stage)), depth=2)
        used |= buffers
        buffers = {key: buffer for key, buffer in buffers.items() if buffer.role != "constant"}
        parameters = "".join(f"{pointer(buffer)}{key}, " for key, buffer in buffers.items())
        body = "\n".join(lines).replace(") return 1;", ") *branched = 1;")
        first, step = "blockIdx.x * (long)blockDim.x + threadIdx.x", "(long)gridDim.x * blockDim.x"
        loop = f"    for (long item = {first}; item < {items}; item += {step}) {{\n{body}\n    }}"
        writer.definitions.append(f"__global__ void {name}_kernel{k}({parameters}int *branched)\n{{\n{loop}\n}}")
        grid = f"{min(-(-items // _THREADS), _MAX_BLOCKS)}, {min(items, _THREADS)}"
        given = "".join(f"d_{key}, " for key in buffers)
        launches.append(f"if (error == cudaSuccess) OWLAD_LAUNCH({name}_kernel{k}, {grid}, {given}d_branched);")

    names = [key for key, _, _ in arguments(listing)]
    memory = {
        key: (forms.TYPES[x.dtype], x.size) for key, x in zip(names, (*listing.inputs, *listing.outputs), strict=True)
    }
    memory |= {f"work_{dtype}": (forms.TYPES[dtype], size) for dtype, size in program.pools.items()} | {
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
    ]
    program.constants = {dtype: arrays for dtype, arrays in program.constants.items() if f"constant_{dtype}" in used}
    parts = [
        header_comment(signature, listing, notes),
        f"{HEADERS}\n{_PRELUDE}",
        *constant_pools(program, "__device__ static"),
        *writer.helpers(),
        *writer.definitions,
        "\n".join([signature, "{", *(f"    {line}" for line in host), "}"]),
    ]
    return "\n\n".join(parts) + "\n"
