"""Convolution and attention, forward and backward."""

from functools import partial

import numpy as np

import owlad
from benchmarks.harness import Peer, Row
from owlad import nn


def ours(f, adjoint, *args):
    def run():
        y, pullback = owlad.vjp(f, *args)
        return y, *pullback(adjoint)

    return run


def with_torch(f, adjoint, *args):
    import torch

    def run():
        tensors = [torch.from_numpy(x).requires_grad_() for x in args]
        y = f(torch.nn.functional, *tensors)
        return [x.detach().numpy() for x in (y, *torch.autograd.grad(y, tensors, torch.from_numpy(adjoint)))]

    return run


def torch_conv(functional, x, kernel):
    # These are views: PyTorch reads the images as they lie, in its channels-last format.
    return functional.conv2d(x.permute(0, 3, 1, 2), kernel.permute(3, 2, 0, 1), padding=1).permute(0, 2, 3, 1)


def torch_attention(functional, q, k, v):
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def rows(tiny):
    batch, side, inputs, outputs = (2, 4, 3, 5) if tiny else (32, 32, 32, 64)
    heads, length, width = (2, 8, 4) if tiny else (8, 1024, 64)
    workloads = [
        (
            "convolution",
            f"3×3, batch {batch}, {side}×{side}, {inputs} → {outputs} channels",
            (nn.conv2d, torch_conv),
            [(batch, side, side, outputs), (batch, side, side, inputs), (3, 3, inputs, outputs)],
            (0.7, 1.5),
        ),
        (
            "attention",
            f"causal, {heads} heads, length {length:,}, width {width}",
            (partial(nn.attention, causal=True), torch_attention),
            [(1, heads, length, width)] * 4,
            (1.0, 1.25),
        ),
    ]
    rng = np.random.default_rng(0)
    for kind, name, (f, peer_f), shapes, bars in workloads:
        for dtype, bar, rtol in zip(("float64", "float32"), bars, (1e-10, 1e-4), strict=True):
            arrays = [rng.standard_normal(shape, dtype) for shape in shapes]
            peer = Peer("PyTorch", partial(with_torch, peer_f, *arrays), bar)
            yield Row(kind, f"{name}, {dtype}", partial(ours, f, *arrays), [peer], rtol)
