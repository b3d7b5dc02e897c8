"""Write a program's loop nests and scalar statements as C functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from owlad.compiler.emit.escaping import c_string
from owlad.compiler.emit.reroll import Block, find_blocks
from owlad.compiler.lowering import c_expressions, c_types
from owlad.compiler.lowering.ir import Address, Buffer, Literal, Nest, Program, Ref, Statement
from owlad.maths.ops.arithmetic import add


def pointer(buffer: Buffer, writable: bool = True) -> str:
    """The C type of a pointer into `buffer`."""
    return f"{'' if writable and buffer.role in ('work', 'output') else 'const '}{c_types.TYPES[buffer.dtype]} *"


class Writer:
    """Writes C functions, and collects them in `definitions`.

    A scalar that one function computes and another reads is passed through a slot in the work memory.

    `export` is the name of the exported function, or empty for `jit`. Exported code has #line directives, uses
    the macros of prologue.h, and starts its functions' names with that name, so that one file can include
    several exports. Code for `jit` has OpenMP's simd pragmas instead. `qualifier` opens each function.
    """

    def __init__(self, program: Program, export: str = "", qualifier: str = "static") -> None:
        self.program, self.export, self.qualifier = program, export, qualifier
        self.prefix, self.opening = (f"{export}_", "{\n    OWLAD_BEGIN\n") if export else ("", "{\n")
        self.definitions = [
            f"{qualifier} int {name}({parameters})\n{self.opening}{body}\n}}"
            for (parameters, body), name in program.routines.items()
        ]
        self._nests: dict[str, str] = {}
        self._nest_names: dict[Nest, str] = {}
        self._slots: dict[Statement, Ref] = {}
        self._needs_slot: set[Statement] = set()

    def _line(self, statement: Statement, text: str) -> str:
        if self.export and statement.source:
            return f"#line {max(statement.source.line or 1, 1)} {c_string(statement.source.file)}\n{text}"
        return text

    def _variable(self, dtype: np.dtype) -> str:
        """The type of a local variable."""
        kind = c_types.TYPES[dtype]
        return f"OWLAD_{kind.upper()}" if self.export and dtype.kind == "f" else kind

    def parameters(self, *nests: Nest) -> list[str]:
        """The declarations of the nests' parameters, p0, p1…"""
        types = [
            pointer(x.buffer, writable=k == 0) if type(x) in (Ref, Address) else f"{c_types.TYPES[x.dtype]} "
            for nest in nests
            for k, x in enumerate(nest.parameters())
        ]
        return [f"{kind}p{k}" for k, kind in enumerate(types)]

    def nest(self, nest: Nest) -> str:
        """The name of the function ``(low, high, p0, p1…)`` that runs part of a nest's outer loop."""
        if nest not in self._nest_names:
            # Constants are parameters too, so that the steps of a simulation share one function.
            text = f"(long low, long high, {', '.join(self.parameters(nest))})\n{self.opening}{self._loops(nest)}\n}}"
            if text not in self._nests:
                self._nests[text] = f"{self.prefix}loop{len(self._nests)}"
                self.definitions.append(f"{self.qualifier} void {self._nests[text]}{text}")
            self._nest_names[nest] = self._nests[text]
        return self._nest_names[nest]

    def _loops(self, nest: Nest) -> str:
        names = {id(x): f"p{k}" for k, x in enumerate(nest.parameters())}
        names |= {id(statement): f"t{k}" for k, statement in enumerate(nest.body)}

        def show(x: Any, extra: Sequence[str] = ()) -> str:
            if type(x) is not Ref:
                return names[id(x)]
            terms = [f"i{k}" if stride == 1 else f"{stride} * i{k}" for k, stride in enumerate(x.strides) if stride]
            return f"{names[id(x)]}[{' + '.join([*terms, *extra]) or 0}]"

        dtype, count = nest.out.buffer.dtype, len(nest.extents)
        out = show(nest.out, [] if nest.at is None else [show(nest.at)])
        form = c_expressions.combiner(nest.combine, dtype) if nest.combine else "{1}"
        # Inner loops that stay on one entry of `out` add up in a register, and in double precision.
        outer = count
        while nest.combine and not nest.serial and outer and not nest.out.strides[outer - 1]:
            outer -= 1
        start = nest.start and c_types.literal(*nest.start)
        once = outer < count and all(nest.out.strides[:outer])
        lines = [
            (s, f"{self._variable(s.dtype)} {show(s)} = {s.form.format(*map(show, s.operands))};") for s in nest.body
        ]
        target = out if outer == count else "total"
        body = [self._line(statement, "    " * (count + 1) + text) for statement, text in lines]
        body.append("    " * (count + 1) + f"{target} = {form.format(target, show(nest.value))};")

        # A very short inner loop is left to be unrolled, and the one around it is vectorised.
        vector = count - 2 if count > 1 and nest.extents[-1] < 4 and nest.out.strides[-2] else count - 1
        for k in reversed(range(count)):
            indent = "    " * (k + 1)
            head = [f"{indent}{_for(k, nest)} {{"]
            if not self.export and k == vector and not nest.serial:
                if k < outer:
                    head.insert(0, "#pragma omp simd")
                elif nest.combine is add and dtype != c_types.BOOL:
                    head.insert(0, "#pragma omp simd reduction(+ : total)")
            body = [*head, *body, indent + "}"]
            if k == outer:
                kind = self._variable(c_types.F64 if dtype == c_types.F32 else dtype)
                first = start if once else out
                body = [f"{indent}{kind} total = {first};", *body, f"{indent}{out} = ({c_types.TYPES[dtype]})total;"]
        if start and not once:
            heads = "".join(f"{_for(k, nest)} " for k in range(count) if nest.out.strides[k])
            body.insert(0, f"    {heads}{out} = {start};")
        return "\n".join(body)

    def call(self, statement: Statement) -> str:
        """The C call for a statement that runs a nest, with {0}, {1}… for its operands."""
        (nest,), fields = statement.nests, [f"{{{k}}}" for k in range(len(statement.operands))]
        return f"{self.nest(nest)}(0, {nest.extents[0]}, {', '.join(fields)});"

    def part(self, stage: Statement, number: str, operands: Sequence[str]) -> list[str]:
        """The calls that run one part of a stage, given expressions for its `number` and the operands."""
        calls, rest, parts = [], iter(operands), stage.parts
        for nest in stage.nests:
            items, scale = nest.items, nest.extents[0] // nest.items
            ends = [number, f"({number} + 1)"]
            ends = ends if parts == items else [f"({items} * {end} / {parts})" for end in ends]
            ends = ends if scale == 1 else [f"{scale} * {end}" for end in ends]
            out, *others = (next(rest) for _ in nest.parameters())
            out += f" + {nest.part_stride} * {number}" if nest.part_stride else ""
            calls.append(f"{self.nest(nest)}({', '.join([*ends, out, *others])});")
        return calls

    def plan(self, segments: Sequence[Sequence[Statement]], roll: bool = True) -> list[list[Block]]:
        """Cut each list of statements into blocks, and note the scalars that are read outside their own block."""
        plans = []
        for statements in segments:
            for statement in statements:
                statement.form = statement.form or self.call(statement)
            plans.append(find_blocks(list(map(_token, statements))) if roll else [Block(0, len(statements))])
        for statements, blocks in zip(segments, plans, strict=True):
            for block in blocks:
                rounds = _rounds(statements, block)
                for column in zip(*rounds, strict=True):
                    for operands in zip(*[statement.operands for statement in column], strict=True):
                        if type(operands[0]) is Statement and _local(operands, rounds) is None:
                            self._needs_slot.update(operands)
        return plans

    def _slot(self, statement: Statement) -> Ref:
        if statement not in self._slots:
            self._slots[statement] = Ref(Buffer("work", statement.dtype, 1), self.program.reserve(statement.dtype, 1))
        return self._slots[statement]

    def block(
        self, statements: Sequence[Statement], block: Block, depth: int = 1
    ) -> tuple[list[str], dict[str, Buffer]]:
        """The lines of a block, and the buffers that they name."""
        rounds, lines = _rounds(statements, block), []
        tables: list[str] = []
        buffers: dict[str, Buffer] = {}

        def by_round(items: Sequence[Any], kind: str) -> str:
            """An expression for ``items[step]``: a constant, a linear function of the step, or a table's entry."""
            if len(set(items)) == 1:
                return str(items[0])
            if kind == "long" and len(set(np.diff(items))) == 1:
                return f"{items[0]} + {items[1] - items[0]} * step"
            tables.append(f"    static const {kind} table{len(tables)}[] = {{{', '.join(map(str, items))}}};")
            return f"table{len(tables) - 1}[step]"

        def show(operands: Sequence[Any]) -> str:
            first = operands[0]
            if type(first) is Literal:
                return by_round([c_types.operand(x.value, x.dtype) for x in operands], c_types.TYPES[first.dtype])
            if type(first) is Statement:
                local = _local(operands, rounds)
                return f"s{block.start + local}" if local is not None else show([self._slot(x) for x in operands])
            buffers[first.buffer.name] = first.buffer
            offset = by_round([x.buffer.offset + x.offset for x in operands], "long")
            if type(first) is Ref:
                return f"{first.buffer.name}[{offset}]"
            return first.buffer.name if offset == "0" else f"&{first.buffer.name}[{offset}]"

        indent = "    " * (depth + (block.rounds > 1))
        for j, column in enumerate(zip(*rounds, strict=True)):
            statement, name = column[0], f"s{block.start + j}"
            text = statement.form.format(*map(show, zip(*[s.operands for s in column], strict=True)))
            if statement.dtype is not None:
                text = f"{self._variable(statement.dtype)} {name} = {text};"
                if not self._needs_slot.isdisjoint(column):
                    text += f" {show([self._slot(s) for s in column])} = {name};"
            lines.append(self._line(statement, indent + text))
        if block.rounds > 1:
            lines = [*tables, f"    for (long step = 0; step < {block.rounds}; step++) {{", *lines, "    }"]
        return lines, buffers

    def functions(self, segments: Sequence[Sequence[Statement]]) -> list[tuple[str, dict[str, Buffer]]]:
        """Define a function for each block. For each list of statements: the C that runs it, and its buffers.

        That C is an expression for the first status that is not 0, and needs a variable `status`.
        """
        results = []
        for statements, blocks in zip(segments, self.plan(segments), strict=True):
            calls = []
            used: dict[str, Buffer] = {}
            for block in blocks:
                lines, buffers = self.block(statements, block)
                name = f"{self.prefix}block{len(self.definitions)}"
                parameters = ", ".join(f"{pointer(buffer)}{key}" for key, buffer in buffers.items()) or "void"
                apart = "__attribute__((noinline)) " if not self.export and len(blocks) > 1 else ""
                body = "\n".join([*lines, "    return 0;"])
                self.definitions.append(f"{apart}{self.qualifier} int {name}({parameters})\n{self.opening}{body}\n}}")
                calls.append(f"(status = {name}({', '.join(buffers)})) ? status")
                used |= buffers
            results.append(("\n        : ".join([*calls, "0"]), used))
        return results


def _for(k: int, nest: Nest) -> str:
    low, high = ("low", "high") if k == 0 else (0, nest.extents[k])
    return f"for (long i{k} = {low}; i{k} < {high}; i{k}++)"


def _token(statement: Statement) -> tuple[Any, ...]:
    """What two statements must have in common to become one line of a loop."""
    kinds = [x.buffer.name if type(x) in (Ref, Address) else (type(x), x.dtype) for x in statement.operands]
    return statement.form, statement.dtype, *kinds


class _Rounds(list[Sequence[Statement]]):
    """The statements of a block, by round. `places` gives the position of each statement in the first round."""

    places: dict[Statement, int]


def _rounds(statements: Sequence[Statement], block: Block) -> _Rounds:
    starts = [block.start + r * block.period for r in range(block.rounds)]
    rounds = _Rounds(statements[start : start + block.period] for start in starts)
    rounds.places = {statement: j for j, statement in enumerate(rounds[0])}
    return rounds


def _local(operands: Sequence[Statement], rounds: _Rounds) -> int | None:
    """j, if in every round the operand is that round's statement j, and so can be a local variable."""
    j = rounds.places.get(operands[0])
    return j if j is not None and all(x is row[j] for x, row in zip(operands, rounds, strict=True)) else None
