"""Write a program's routines and loop nests as C functions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from owlad.compiler.emit.escaping import c_string
from owlad.compiler.lowering import c_expressions, c_types
from owlad.compiler.lowering.ir import PLACES, Buffer, Literal, Nest, Ref, Stage, Statement, Varying
from owlad.compiler.lowering.program import Program
from owlad.maths.ops.arithmetic import add


def pointer(buffer: Buffer, writable: bool = True) -> str:
    """The C type of a pointer into `buffer`."""
    return f"{'' if writable and buffer.role not in ('input', 'constant') else 'const '}{c_types.TYPES[buffer.dtype]} *"


class NestWriter:
    """Writes C functions, and collects them in `definitions`.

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

    def line(self, statement: Statement, text: str) -> str:
        """The text of a statement, in an export with the user's line that it came from."""
        if self.export and statement.source:
            return f"#line {max(statement.source.line or 1, 1)} {c_string(statement.source.file)}\n{text}"
        return text

    def variable(self, dtype: np.dtype) -> str:
        """The type of a local variable."""
        kind = c_types.TYPES[dtype]
        return f"OWLAD_{kind.upper()}" if self.export and dtype.kind == "f" else kind

    def parameters(self, *nests: Nest) -> list[str]:
        """The declarations of the nests' parameters, p0, p1…"""
        types = [_type(x, writable=k == 0) for nest in nests for k, x in enumerate(nest.parameters())]
        return [f"{kind}p{k}" for k, kind in enumerate(types)]

    def nest(self, nest: Nest) -> str:
        """The name of the function ``(low, high, p0, p1…)`` that runs part of a nest's outer loop."""
        # Constants are parameters too, so that the steps of a simulation share one function.
        text = f"(long low, long high, {', '.join(self.parameters(nest))})\n{self.opening}{self.body(nest)}\n}}"
        if text not in self._nests:
            self._nests[text] = f"{self.prefix}loop{len(self._nests)}"
            self.definitions.append(f"{self.qualifier} void {self._nests[text]}{text}")
        return self._nests[text]

    def body(self, nest: Nest) -> str:
        """The body of a nest's function."""
        return self.loops(nest)

    def loops(self, nest: Nest, spell: Callable[[str], str] = str, stores: bool = True) -> str:
        """A nest's loops, with ``spell(form)`` for each form. Unless it `stores`, they only compute the values."""
        names = {id(x): f"p{k}" for k, x in enumerate(nest.parameters())}
        names |= {id(statement): f"t{k}" for k, statement in enumerate(nest.body)}

        def size(n: int) -> str:
            return names[id(n)] if type(n) is Varying else str(n)

        def header(k: int) -> str:
            low, high = ("low", "high") if k == 0 else (0, size(nest.extents[k]))
            return f"for (long i{k} = {low}; i{k} < {high}; i{k}++)"

        def show(x: Any, extra: Sequence[str] = ()) -> str:
            if type(x) is not Ref:
                return names[id(x)]
            terms = [
                f"i{k}" if stride == 1 else f"{size(stride)} * i{k}" for k, stride in enumerate(x.strides) if stride
            ]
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
            (s, f"{self.variable(s.dtype)} {show(s)} = {spell(s.form).format(*map(show, s.operands))};")
            for s in nest.body
        ]
        target = out if outer == count else "total"
        body = [self.line(statement, "    " * (count + 1) + text) for statement, text in lines]
        if not stores:
            return "\n".join([f"    {' '.join(map(header, range(count)))} {{", *body, "    }"])
        body.append("    " * (count + 1) + f"{target} = {form.format(target, show(nest.value))};")

        # A very short inner loop is left to be unrolled, and the one around it is vectorised.
        vector = count - 2 if count > 1 and nest.extents[-1] < 4 and nest.out.strides[-2] else count - 1
        for k in reversed(range(count)):
            indent = "    " * (k + 1)
            head = [f"{indent}{header(k)} {{"]
            if not self.export and k == vector and not nest.serial:
                if k < outer:
                    head.insert(0, "#pragma omp simd")
                elif nest.combine is add and dtype != c_types.BOOL:
                    head.insert(0, "#pragma omp simd reduction(+ : total)")
            body = [*head, *body, indent + "}"]
            if k == outer:
                kind = self.variable(c_types.F64 if dtype == c_types.F32 else dtype)
                first = start if once else out
                body = [f"{indent}{kind} total = {first};", *body, f"{indent}{out} = ({c_types.TYPES[dtype]})total;"]
        if start and not once:
            heads = "".join(f"{header(k)} " for k in range(count) if nest.out.strides[k])
            body.insert(0, f"    {heads}{out} = {start};")
        return "\n".join(body)

    def call(self, stage: Stage) -> Statement:
        """The plain statement that runs a stage."""
        (nest,), count = stage.nests, len(stage.operands)
        form = f"{self.nest(nest)}(0, {{{count}}}, {', '.join(fields(count))});"
        return Statement(form, [*stage.operands, Literal(nest.extents[0])], source=stage.source)


def fields(count: int) -> list[str]:
    """{0}, {1}…"""
    return [f"{{{k}}}" for k in range(count)]


def _type(x: Any, writable: bool) -> str:
    if type(x) in PLACES:
        return pointer(x.buffer, writable)
    return "long " if type(x) is Varying else f"{c_types.TYPES[x.dtype]} "
