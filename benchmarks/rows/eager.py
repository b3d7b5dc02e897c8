"""Gradients and Hessians, run op by op."""

import math
from functools import partial

import numpy as np

import owlad
from benchmarks import workloads
from benchmarks.harness import Peer, Row


def ours(workload, transform=owlad.grad):
    return partial(transform(workload.objective(np, np.asarray)), workload.x)


def as_written(workload):
    return partial(owlad.grad(owlad.traceable(workload.objective(math, np.asarray))), workload.x)


def with_autograd(workload):
    import autograd
    import autograd.numpy as anp

    return partial(autograd.grad(workload.objective(anp, np.asarray)), workload.x)


def with_torch(workload):
    import torch

    f = workload.objective(torch, torch.from_numpy)

    def run():
        x = torch.from_numpy(workload.x).requires_grad_()
        return torch.autograd.grad(f(x), x)[0].numpy()

    return run


def torch_hessian(workload):
    import torch

    hessian = torch.func.hessian(workload.objective(torch, torch.from_numpy))
    return lambda: hessian(torch.from_numpy(workload.x)).numpy()


def sized(tiny):
    """Each eager workload with its kind."""
    yield "scalar", workloads.pendulum(5 if tiny else 500)
    yield "small", workloads.rosenbrock(100)
    yield "large", workloads.rosenbrock(300 if tiny else 10**6)
    yield "large", workloads.logistic(*((30, 3) if tiny else (50_000, 100)))
    yield "large", workloads.gaussian_process(8 if tiny else 500)


def rows(tiny):
    bars = {"scalar": (0.2, 0.5, None), "small": (0.4, 1.0, None), "large": (1.1, 2.0, 1.0)}
    for kind, workload in sized(tiny):
        autograd_bar, torch_bar, memory_bar = bars[kind]
        if workload.name.startswith("logistic"):
            autograd_bar = 1.3  # owlad checks all of the data matrix for changes, in both sweeps.
        peers = [
            Peer("autograd", partial(with_autograd, workload), autograd_bar, memory_bar),
            Peer("PyTorch", partial(with_torch, workload), torch_bar),
        ]
        yield Row(f"eager, {kind}", workload.name, partial(ours, workload), peers)
    workload = workloads.pendulum(5 if tiny else 500)
    peer = Peer("the same loop with `np.`", partial(ours, workload), 1.3)
    yield Row("traceable", f"{workload.name}, with `math`", partial(as_written, workload), [peer])
    workload = workloads.rosenbrock(5 if tiny else 200)
    peer = Peer("torch.func.hessian", partial(torch_hessian, workload), 1.0)
    yield Row("Hessian", workload.name, partial(ours, workload, owlad.hessian), [peer])
