"""Frequency responses and peaks of large systems, and the sensitivity of the J-100 jet engine's LQR cost."""

from functools import partial
from pathlib import Path

import numpy as np

import owlad
from benchmarks.harness import Peer, Row
from owlad.control import frequency_response, hinf_norm, lqr, sensitivity, ss

PLANT = Path(__file__).resolve().parents[3] / "shared/data/riccati/carex_1_6.npz"
STEP = 1e-4


def ours(A, B, Q, R, places, hessian=False):
    def cost(entries):
        changed = np.zeros_like(entries, shape=A.shape) + A
        changed[places] = entries
        return np.trace(lqr(changed, B, Q, R)[1])

    def run():
        report = sensitivity(cost, {"entries": A[places]}, std={"entries": 0.01 * np.abs(A[places])})
        return report.elasticity["entries"], len(report.table()), np.asarray(report.hessian) if hessian else None

    return run


def by_differences(A, B, Q, R, places, method):
    import control

    if method == "slycot":
        import slycot  # noqa: F401

    def cost(place=(0, 0), factor=1.0):
        changed = A.copy()
        changed[place] *= factor
        return np.trace(control.lqr(changed, B, Q, R, method=method)[1])

    def run():
        changes = [cost(place, 1 + STEP) - cost(place, 1 - STEP) for place in zip(*places, strict=True)]
        return np.array(changes) / (2 * STEP * cost())

    return run


def random_plant(states, channels):
    """A dense stable system, whose slowest pole is at about −0.1."""
    rng = np.random.default_rng(0)
    A = rng.standard_normal((states, states)) / np.sqrt(states)
    A -= (np.linalg.eigvals(A).real.max() + 0.1) * np.eye(states)
    return A, rng.standard_normal((states, channels)), rng.standard_normal((channels, states))


def with_gradient(metric, A, B, C):
    both = owlad.value_and_grad(lambda matrices: metric(ss(*matrices, 0)))
    return lambda: both((A, B, C))


def by_slycot(metric, A, B, C):
    import control
    import slycot  # noqa: F401

    sys = control.ss(A, B, C, 0)
    return lambda: metric(control, sys)


def frequency_rows(states, channels, frequencies):
    plant, omega = random_plant(states, channels), np.geomspace(1e-2, 1e2, frequencies)

    def row(workload, metric, theirs, bar):
        peer = Peer("python-control (slycot), value alone", partial(by_slycot, theirs, *plant), bar)
        size = f"{states} states, {channels} × {channels}"
        return Row("control", f"{workload}, {size}", partial(with_gradient, metric, *plant), [peer], rounds=3)

    yield row("hinf_norm with its gradient", hinf_norm, lambda control, sys: control.linfnorm(sys)[0], 2.0)
    yield row(
        f"frequency_response with its gradient, {frequencies} frequencies",
        lambda sys: np.sum(np.abs(frequency_response(sys, omega)) ** 2),
        lambda control, sys: np.sum(np.abs(sys(1j * omega)) ** 2),
        5.0,
    )


def rows(tiny):
    for channels in (1, 2):
        yield from frequency_rows(4, channels, 3) if tiny else frequency_rows(200, channels, 200)
    if not PLANT.exists():
        print("J-100 report: skipped, since the plant's file, carex_1_6.npz, is not beside this checkout")
        return
    with np.load(PLANT) as data:
        A, B, Q, R = (data[name] for name in "ABQR")
    places = tuple(index[:3] if tiny else index for index in np.nonzero(A))
    problem, size = (A, B, Q, R, places), f"{len(places[0])} entries"

    def peer(method, bar):
        return Peer(
            f"gradient by differences, python-control ({method})", partial(by_differences, *problem, method), bar
        )

    peers = [peer("scipy", 0.01), peer("slycot", 0.01)]
    yield Row("control", f"J-100 report, {size}", partial(ours, *problem), peers, rtol=1e-3, rounds=3)
    with_hessian = partial(ours, *problem, hessian=True)
    yield Row("control", f"J-100 report with its Hessian, {size}", with_hessian, [peer("scipy", None)], 1e-3, 3)
