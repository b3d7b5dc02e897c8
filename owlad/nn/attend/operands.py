"""What the attention ops are given: operands by name, and constant settings.

Every operand but the captured ones has four axes, (B, H, Sq, Skv) or the like, and may have length
1 on those that it does not vary along.

    q, k, v, bias, sink, mask, dropout_mask    the user's
    first, stop     query i of entry b sees the keys first ≤ j < stop; (Skv, 0) if it sees none
    stream          the random stream of each batch entry's dropout
    captured0, …    the traced values inside `score_mod`

Softmax is unchanged if a constant `shift` is subtracted from each row of scores s. With e = exp(s − shift),
the forward op gives o = (e ∘ kept) v / total, total = Σ e + exp(sink − shift), and the shift that it
chose. The user's `stats` is shift + log total. The op keeps the two apart, since adding a large shift would
lose log total in rounding.

The backward op also takes `shift`, `do`, `weight` = 1 / total (0 in a row without keys), and `delta`,
which is minus the whole adjoint of total. Then ds = e ∘ (kept ∘ (weight·do) vᵀ − delta).
"""

from typing import NamedTuple

import numpy as np

from owlad.core.spec import Function, Value

Operands = dict[str, Value]


class Settings(NamedTuple):
    """The constants. ``score_mod(scores, *captured)`` takes and gives immutable values."""

    scale: float
    alibi: bool
    dropout: float
    score_mod: Function | None

    @property
    def exported_as(self) -> str:
        """The path by which exported Python modules name this class, whatever file it is in."""
        return "owlad.nn.attend.problem.Settings"


def scores_shape(x: Operands) -> tuple[int, int, int, int]:
    """(B, Hq, Sq, Skv)."""
    batch, heads, queries, _ = x["q"].shape
    return batch, heads, queries, x["k"].shape[2]


def is_captured(name: str) -> bool:
    """Whether an operand is one of the values inside `score_mod`."""
    return name.startswith("captured")


def captured(x: Operands) -> list[Value]:
    """The values inside `score_mod`, in its order."""
    return [value for name, value in x.items() if is_captured(name)]


def alibi_slopes(heads: int, dtype: np.dtype) -> np.ndarray:
    """The slope of each head (Press, Smith and Lewis, 2021), shaped (H, 1, 1)."""
    n = 1 << (heads.bit_length() - 1)
    exponents = np.concatenate([8 * np.arange(1, n + 1), 4 * np.arange(1, 2 * (heads - n), 2)]) / n
    return np.exp2(-exponents).astype(dtype).reshape(heads, 1, 1)
