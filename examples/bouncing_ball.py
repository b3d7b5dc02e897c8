"""Differentiate a bouncing ball's height through its impacts.

The simulation is the usual SciPy loop: `solve_ivp` stops at the ground, and the loop reverses the speed and starts
again. The time of each impact depends on the parameters, so the height's derivatives jump there, though it does not.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import solve_ivp

import owlad

GRAVITY = 9.81
NAMES = "drop height", "restitution", "drag"
PARAMETERS = np.array([2.0, 0.8, 0.05])
TIMES = np.linspace(0, 3.2, 641)


def flight(t, y, drag):
    return [y[1], -GRAVITY - drag * y[1]]


def ground(t, y, drag):
    return y[0]


ground.terminal, ground.direction = True, -1


def simulate(parameters):
    """The height at each of the times, and the times of the impacts."""
    drop, restitution, drag = parameters
    start, state, heights, impacts = 0.0, [drop, 0.0], [], []
    while True:
        ahead = TIMES[sum(map(len, heights)) :]
        arc = solve_ivp(flight, (start, TIMES[-1]), state, t_eval=ahead, events=ground, args=(drag,), rtol=1e-9)
        heights.append(arc.y[0])
        if arc.status == 0:
            return np.concatenate(heights), np.array(impacts)
        start, speed = arc.t_events[0][0], arc.y_events[0][0, 1]
        state = [0.0, -restitution * speed]
        impacts.append(start)


def plot(heights, impacts, slopes):
    figure, rows = plt.subplots(4, sharex=True, figsize=(6, 6.5), layout="constrained")
    curves, labels = [heights, *slopes.T], ["height (m)", *(f"∂ height / ∂ {name}" for name in NAMES)]
    arcs = np.split(np.arange(len(TIMES)), np.searchsorted(TIMES, impacts))
    for axes, curve, label in zip(rows, curves, labels, strict=True):
        for arc in arcs:
            axes.plot(TIMES[arc], curve[arc], "C0")
        for impact in impacts:
            axes.axvline(impact, color="0.8", linewidth=0.8, zorder=0)
        axes.set_title(label, loc="left", fontsize=10)
    rows[-1].set_xlabel("time (s)")
    Path("out").mkdir(exist_ok=True)
    figure.savefig("out/bouncing_ball.png", dpi=110)


def main():
    heights, impacts = simulate(PARAMETERS)
    slopes, delays = owlad.jacobian(owlad.traceable(simulate), mode="forward")(PARAMETERS)
    print("impact  time (s)  " + "  ".join(f"{'by ' + name:>14}" for name in NAMES))
    for count, (impact, row) in enumerate(zip(impacts, delays, strict=True), 1):
        print(f"{count:6}  {impact:8.4f}  " + "  ".join(f"{x:14.4f}" for x in row))
    plot(heights, impacts, slopes)
    return slopes, delays


if __name__ == "__main__":
    main()
