"""Tune a PID controller for a plant with a delay: the least integrated error under a limit on peak sensitivity.

The error is the integral of y² after a step in the load, which is the square of an H₂ norm. The optimiser's long steps
land on unstable loops. There both norms are infinite, with `unstable="inf"`, and its line search steps back.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import scipy.optimize

import owlad
from owlad import control

s = control.tf("s")
PLANT = control.tf(*control.pade(3.0, 5)) / ((2 * s + 1) * (s + 1))
FILTER = 1 / (0.5 * s + 1) ** 2
START = np.array([0.3, 0.03, 0.1])  # kp, ki and kd.
LIMIT = 1.8


def loop(gains):
    kp, ki, kd = gains
    return (kp + ki / s + kd * s) * FILTER * PLANT


def load_response(gains):
    """The system whose impulse response is y after a step in the load: P / (1 + PC) / s, with no pole at 0."""
    kp, ki, kd = gains
    return control.feedback(PLANT / s, (ki + kp * s + kd * s**2) * FILTER)


def error(gains):
    return control.h2_norm(load_response(gains), unstable="inf") ** 2


def peak_sensitivity(gains):
    return control.hinf_norm(control.feedback(1, loop(gains)), unstable="inf")


def slack(gains):
    """1 / Ms falls to 0 as the loop becomes unstable, so this constraint is finite everywhere."""
    return 1 / peak_sensitivity(gains) - 1 / LIMIT


def tune():
    """The best gains, and the error of every loop that was tried."""
    tried = []

    def objective(gains):
        value, gradient = owlad.value_and_grad(error)(gains)
        tried.append(value)
        return value, gradient

    limit = {"type": "ineq", "fun": slack, "jac": owlad.grad(slack)}
    result = scipy.optimize.minimize(objective, START, jac=True, method="SLSQP", constraints=limit, tol=1e-9)
    if not result.success:
        raise RuntimeError(result.message)
    return result.x, np.array(tried)


def plot(gains, tried):
    figure, (time, frequency, search) = plt.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
    t, omega = np.linspace(0, 60, 400), np.geomspace(0.01, 10, 400)
    for name, point in (("start", START), ("tuned", gains)):
        time.plot(t, control.impulse_response(load_response(point), t)[0, 0], label=name)
        frequency.semilogx(omega, np.abs(1 / (1 + control.frequency_response(loop(point), omega)[0, 0])), label=name)
    time.set(title="After a step in the load", xlabel="time (s)", ylabel="y")
    frequency.axhline(LIMIT, color="grey", linestyle="--", label="limit")
    frequency.set(title="Sensitivity", xlabel="frequency (rad/s)", ylabel="|S|")
    unstable, top = np.flatnonzero(np.isinf(tried)), 1.2 * tried[np.isfinite(tried)].max()
    search.plot(tried, ".", color="black", label="stable")
    search.plot(unstable, np.full(len(unstable), top), "x", color="C3", label="unstable (∞)")
    search.set(title="Loops tried", xlabel="evaluation", ylabel="∫ y² dt", ylim=(0, None))
    for ax in (time, frequency, search):
        ax.legend(frameon=False)
    return figure


def main():
    gains, tried = tune()
    gm, pm, _, _ = control.margin(loop(gains))
    print("kp = {:.3f}, ki = {:.3f}, kd = {:.3f}".format(*gains))
    print(f"The error fell from {tried[0]:.3f} to {error(gains):.3f}.")
    print(f"Of {len(tried)} loops that were tried, {np.isinf(tried).sum()} were unstable.")
    print(f"Peak sensitivity {peak_sensitivity(gains):.3f}, gain margin {gm:.2f}, phase margin {pm:.1f}°")
    Path("out").mkdir(exist_ok=True)
    plot(gains, tried).savefig("out/pid_tuning.png", dpi=120)
    print("The plot is in out/pid_tuning.png")
    return gains, tried


if __name__ == "__main__":
    main()
