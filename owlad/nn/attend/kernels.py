"""Attention and its gradient on plain arrays, one tile of scores at a time.

The method is FlashAttention's (Dao and others, 2022): an online softmax on the way forward, and the
same exponentials again on the way back.

A masked pair has weight 0, but 0·NaN is NaN. So a job that meets a NaN or an inf is run *carefully*: it
finds each tile's masked pairs, and leaves them out of every product. Other jobs pay only for the test.
"""

from collections.abc import Sequence

import numpy as np

from owlad.core.broadcasting import unbroadcast
from owlad.core.spec import Value
from owlad.modes.reverse import Pullback
from owlad.nn.attend.masked_products import are_moderate, finite_part, weighted_sums
from owlad.nn.attend.operands import Operands, Settings, captured, is_captured
from owlad.nn.attend.tiles import Job, Plan, part, plan
from owlad.nn.scratch import Box, borrowed_scratch
from owlad.threads import parallel_map, spans

TAME_RANGE = 0.25
"""Scores are *tame*, and need no shift, within this fraction of the range of `exp`: ±22 in float32."""

MIN_LANES = 2
"""With fewer blocks of heads than this, threads share a head, and each sums a dk and dv of its own."""

BIAS_LANES = 4
"""The number of threads, each with its own copy of dbias, for a bias that several heads share."""

Arrays = dict[str, np.ndarray]


def _zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros whose pages are already in memory. Adding to `np.zeros` faults twice a page, which stalls every thread."""
    array = np.empty(shape, dtype)
    flat = array.reshape(-1)
    parallel_map(lambda span: flat[span].fill(0), spans(flat.size, (1 << 20) // dtype.itemsize))
    return array


def _is_tame(job: Job) -> bool:
    """Whether |q·k| ≤ ‖q‖‖k‖ shows that exp(scores) is safe without a shift. That saves two passes."""
    if "bias" in job.x or job.settings.alibi or job.settings.score_mod:
        return False
    limit = TAME_RANGE * np.log(np.finfo(job.q.dtype).max)
    q_norm, k_norm, v_norm = (float(np.vecdot(x, x).max(initial=0)) ** 0.5 for x in (job.q, job.k, job.v))
    # Unshifted weights are far from 1, so their products with a huge or tiny v could leave the range.
    v_is_moderate = np.exp(-limit) < v_norm < np.exp(limit)
    return bool(q_norm * k_norm <= limit and v_is_moderate and np.all(np.abs(job.x.get("sink", 0)) <= limit))


def _attend(job: Job, o: np.ndarray, total: np.ndarray, shift: np.ndarray, careful: bool = False) -> None:
    """Fill in the job's rows of the three results, which start as zeros."""
    tame, ones = _is_tame(job), np.ones((job.cuts.tile_keys, 1), o.dtype)
    sink = part(job.x["sink"], job.box) if "sink" in job.x else -np.inf
    if not tame:
        shift[...] = np.maximum(sink, np.finfo(o.dtype).min)
    for tile in job.tiles():
        rows, e = np.s_[:, :, tile.rows], job.products(tile)
        if tame:
            np.exp(e, out=e)
            job.hide(tile, e, 0)
        else:
            if job.settings.score_mod:
                e[...] = job.settings.score_mod(e, *captured(job.x))
            job.add_biases(tile, e)
            job.hide(tile, e, -np.inf)
            if careful:
                job.hide_by_bias(tile, e, -np.inf)
                visible = e != -np.inf
            peak = np.maximum(shift[rows], e.max(axis=-1, keepdims=True))
            fade = np.exp(shift[rows] - peak)
            total[rows] *= fade
            o[rows] *= fade
            shift[rows] = peak
            np.exp(np.subtract(e, peak, out=e), out=e)
        total[rows] += e @ ones[: e.shape[-1]]
        if (kept := job.kept(tile)) is not None:
            e *= kept
        if careful:
            o[rows] += weighted_sums(e, job.v[:, :, tile.keys], visible if kept is None else visible & kept)
        else:
            o[rows] += job.scratch.product("product", e, job.v[:, :, tile.keys])
    if not (tame or careful or (np.isfinite(total).all() and np.isfinite(o).all())):
        o[...] = total[...] = 0
        _attend(job, o, total, shift, careful=True)
        return
    if "sink" in job.x:
        total += np.exp(sink - shift)
    if (blind := (total == 0) | (job.stop == 0)).any():
        np.copyto(o, 0, where=blind)
        shift[total == 0] = 0
    o /= np.where(blind, 1, total) * (1 - job.settings.dropout)


def forward(x: Operands, settings: Settings) -> tuple[np.ndarray, ...]:
    """o, total and shift."""
    cuts, rows, dtype = plan(x, settings), x["q"].shape[:3], x["q"].dtype
    results = tuple(_zeros((*rows, width), dtype) for width in (x["v"].shape[-1], 1, 1))

    def run(box: Box) -> None:
        with borrowed_scratch() as scratch, np.errstate(over="ignore", under="ignore", invalid="ignore"):
            o, total, shift = (result[box] for result in results)
            _attend(Job(x, settings, cuts, box, scratch), o, total, shift)

    # Under a causal mask the last queries are the most work, so they go first.
    parallel_map(run, [(*block, band) for band in reversed(cuts.bands) for block in cuts.blocks], calls_blas=True)
    return results


def _modify(job: Job, scores: np.ndarray, visible: np.ndarray, names: Sequence[str]) -> Pullback:
    """Apply `score_mod` in place, on a tape for the scores and for the captured values `names`."""
    score_mod = job.settings.score_mod
    assert score_mod is not None

    def modified(products: Value, *values: Value) -> list[Value]:
        operands = job.x | dict(zip(names, values, strict=True))
        return [np.where(visible, score_mod(products, *captured(operands)), 0)]

    pullback = Pullback(modified, [scores.copy(), *(job.x[name] for name in names)])
    scores[...] = pullback.ys[0]
    return pullback


def _with_column(job: Job, name: str, x: np.ndarray, factor: Value, column: Value) -> np.ndarray:
    """[factor·x, column], in scratch memory."""
    wide = job.scratch.empty(name, (*x.shape[:-1], x.shape[-1] + 1), x.dtype)
    np.multiply(x, factor, out=wide[..., :-1])
    wide[..., -1:] = column
    return wide


def _add_gradients(job: Job, sums: Arrays) -> None:
    """Add the job's terms to `sums`, in which k and v have a head for each query head."""
    shift, do, weight, delta = (job.x[name][job.box] for name in ("shift", "do", "weight", "delta"))
    if not weight.all():
        do = np.where(weight == 0, 0, do)
    # [do, delta] [v, −1]ᵀ = do vᵀ − delta, which saves a pass.
    do_wide = _with_column(job, "do", do, weight / (1 - job.settings.dropout), delta)
    q, k, v = job.q, job.k, job.v
    if careful := not (are_moderate(q, k, v, delta) and np.isfinite(shift).all()):
        # A NaN or an inf that a row can see is already in its `delta`, and so in its ds.
        q, k, v = map(finite_part, (q, k, v))
    v_wide, do = _with_column(job, "v", v, 1, -1), do_wide[..., :-1]
    shifted, parameters, product = shift.any(), list(filter(is_captured, sums)), job.scratch.product

    for tile in job.tiles():
        rows, keys, e = np.s_[:, :, tile.rows], np.s_[:, :, tile.keys], job.products(tile)
        at_queries, at_keys = tile.box[:3], (*tile.box[:2], tile.box[3])
        if careful:
            visible = job.visible(tile) & (weight[rows] != 0)
            job.hide_by_bias(tile, visible, False)
            e[~visible] = 1  # `score_mod` is differentiated at these scores too, so they must be ordinary numbers.
        pullback = job.settings.score_mod and _modify(job, e, visible if careful else job.visible(tile), parameters)
        job.add_biases(tile, e)
        if careful:
            visible = visible & (e != -np.inf)
        if shifted:
            e -= shift[rows]
        np.exp(e, out=e)
        job.hide(tile, e, 0)

        if (kept := job.kept(tile)) is None:
            ds = product("ds", do_wide[rows], v_wide[keys].mT)
            ds *= e
        else:
            ds = product("ds", do[rows], v[keys].mT)
            ds *= kept
            ds -= delta[rows]
            ds *= e
            e *= kept
        if careful:
            ds[~visible] = e[~visible] = 0
        if "v" in sums:
            term = weighted_sums(e.mT, do[rows], visible.mT) if careful else product("product", e.mT, do[rows])
            sums["v"][at_keys] += term
        if "bias" in sums:
            dbias = part(sums["bias"], tile.box)
            dbias += ds if ds.shape == dbias.shape else unbroadcast(ds, dbias.shape)
        if pullback:
            ds[...], *terms = pullback([ds], last=True)
            for name, term in zip(parameters, terms, strict=True):
                sums[name] += term
        if "q" in sums:
            sums["q"][at_queries] += product("product", ds, k[keys])
        if "k" in sums:
            sums["k"][at_keys] += product("product", ds.mT, q[rows])
    if "q" in sums:
        sums["q"][job.box] *= job.settings.scale


def _lanes(x: Operands, cuts: Plan, wanted: Sequence[str]) -> tuple[list[list[Box]], dict[str, int]]:
    """The jobs in *lanes*, lists that one thread runs in order; and how many copies each gradient needs.

    Lane i adds to copy i mod that number, and no two lanes add to the same entry of a copy. So the
    order of every sum is fixed.
    """
    shares = max(min(len(cuts.bands), -(-MIN_LANES // max(len(cuts.blocks), 1))), 1)
    lanes = [[(*block, band) for band in cuts.bands[i::shares]] for block in cuts.blocks for i in range(shares)]
    copies = {name: 1 if name == "q" else shares for name in wanted}
    if "bias" in wanted and x["bias"].shape[:2] != x["q"].shape[:2]:
        count = copies["bias"] = max(min(len(lanes), BIAS_LANES) // shares, 1) * shares
        lanes = [[box for lane in lanes[i::count] for box in lane] for i in range(count)]
    return lanes, copies


def backward(x: Operands, settings: Settings, wanted: Sequence[str]) -> tuple[np.ndarray, ...]:
    """The gradient in each of the operands `wanted`."""
    cuts = plan(x, settings)
    lanes, copies = _lanes(x, cuts, wanted)
    shapes = {name: (*x["q"].shape[:2], *x[name].shape[2:]) if name in ("k", "v") else x[name].shape for name in wanted}
    sums = {name: [_zeros(shapes[name], x[name].dtype) for _ in range(copies[name])] for name in wanted}

    def run(lane: int) -> None:
        own = {name: sums[name][lane % copies[name]] for name in wanted}
        with borrowed_scratch() as scratch, np.errstate(over="ignore", under="ignore", invalid="ignore"):
            for box in lanes[lane]:
                _add_gradients(Job(x, settings, cuts, box, scratch), own)

    def gradient(name: str) -> np.ndarray:
        total, *others = sums.pop(name)
        for other in others:
            total += other
        if total.shape == x[name].shape:
            return total[()]
        batch, heads, *rest = x[name].shape
        return total.reshape(batch, heads, total.shape[1] // heads, *rest).sum(axis=2)

    parallel_map(run, range(len(lanes)), calls_blas=True)
    return tuple(map(gradient, wanted))
