"""Write a transfer function as text, and as LaTeX."""

import numpy as np

from owlad.core.level import peek
from owlad.core.spec import Value

Table = list[list[Value]]


def as_text(nums: Table, dens: Table, variable: str, dt: Value) -> str:
    """Each entry as a fraction, and then the sample time."""
    parts = []
    for j, i in np.ndindex(len(nums[0]), len(nums)):
        top, bottom = (_polynomial(table[i][j], variable, latex=False) for table in (nums, dens))
        width = max(len(top), len(bottom))
        title = [f"Input {j + 1} to output {i + 1}:"] if len(nums) * len(nums[0]) > 1 else []
        parts.append("\n".join([*title, top.center(width).rstrip(), "-" * width, bottom.center(width).rstrip()]))
    return "\n\n".join(parts + ([f"dt = {peek(dt)}"] if variable == "z" else []))


def as_latex(nums: Table, dens: Table, variable: str, dt: Value) -> str:
    """A fraction, or a matrix of them."""

    def fraction(num: Value, den: Value) -> str:
        return rf"\dfrac{{{_polynomial(num, variable, latex=True)}}}{{{_polynomial(den, variable, latex=True)}}}"

    body = r" \\ ".join(" & ".join(map(fraction, *rows)) for rows in zip(nums, dens, strict=True))
    body = rf"\begin{{bmatrix}}{body}\end{{bmatrix}}" if len(nums) * len(nums[0]) > 1 else body
    return f"$${body}" + (rf"\quad dt = {peek(dt)}" if variable == "z" else "") + "$$"


def _polynomial(coefficients: Value, variable: str, latex: bool) -> str:
    plain, text = np.asarray(peek(coefficients)), ""
    for power, c in zip(reversed(range(plain.shape[-1])), plain.T, strict=True):
        if np.any(c):
            exponent = f"^{{{power}}}" if latex else f"^{power}"
            unknown = variable + exponent if power > 1 else variable * power
            size = str(c.T) if c.ndim else _number(abs(c), latex)  # Under vmap, a coefficient is a batch.
            size = "" if size == "1" and power else size
            text += (" - " if np.all(c < 0) and not c.ndim else " + ") + f"{size} {unknown}".strip()
    return ("-" if text[1] == "-" else "") + text[3:] if text else "0"


def _number(x: float, latex: bool) -> str:
    digits, _, exponent = f"{x:.4g}".partition("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}" if latex and exponent else f"{x:.4g}"
