"""How the first move of a constrained model-predictive controller depends on the plant that it believes in.

A crane's trolley is to bring its load to rest at 0, with limits on its force and on the load's swing. The controller
solves a quadratic programme. The derivatives pass through its optimality conditions, and through the sampling of the
plant. They jump where a constraint becomes active, so the move is only piecewise smooth in the parameters.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import owlad
from owlad import control
from owlad.scipy.optimize import Bounds, LinearConstraint, minimize

NOMINAL = {
    "trolley mass": 1.5,
    "load mass": 1.0,
    "rope length": 1.0,
    "friction": 0.5,
    "force limit": 2.0,
    "swing limit": 0.06,
}
START = np.array([-1.0, 0.0, 0.0, 0.0])  # The trolley's position, the rope's angle, and their rates.
WEIGHTS, EFFORT = np.array([10.0, 1.0, 1.0, 1.0]), 0.3
STEP, HORIZON, GRAVITY = 0.25, 16, 9.81


def plant(p):
    """The crane for small angles, sampled with the force held over each step."""
    trolley = np.array([0, p["load mass"] * GRAVITY, -p["friction"], 0, 1]) / p["trolley mass"]
    rope = -(trolley + np.array([0, GRAVITY, 0, 0, 0])) / p["rope length"]
    rates = np.vstack([np.eye(2, 5, 2), trolley, rope])
    return control.c2d(control.ss(rates[:, :4], rates[:, 4:], np.eye(4), 0), STEP)


def predictions(p):
    """The states over the horizon are ``free + forced @ u``."""
    sampled = plant(p)
    free, forced = [START], [np.zeros((4, HORIZON))]
    for pulse in np.eye(HORIZON):
        free.append(sampled.A @ free[-1])
        forced.append(sampled.A @ forced[-1] + sampled.B * pulse)
    return np.stack(free[1:]), np.stack(forced[1:])


def plan(p):
    """SciPy's result for the forces over the horizon, and the swing that they cause."""
    free, forced = predictions(p)

    def cost(u):
        return np.sum(WEIGHTS * (free + forced @ u) ** 2) + EFFORT * u @ u

    swing = LinearConstraint(forced[:, 1], -p["swing limit"] - free[:, 1], p["swing limit"] - free[:, 1])
    result = minimize(cost, np.zeros(HORIZON), bounds=Bounds(-p["force limit"], p["force limit"]), constraints=swing)
    return result, free[:, 1] + forced[:, 1] @ result.x


def first_move(p):
    return plan(p)[0].x[0]


def sweep(name, values):
    """The first move and its slope, as one parameter takes each of `values`."""
    return owlad.vmap(owlad.value_and_grad(lambda value: first_move(NOMINAL | {name: value})))(values)


def draw_plan(force_axes, swing_axes):
    result, swing = plan(NOMINAL)
    times = STEP * np.arange(HORIZON + 1)
    force_axes.stairs(result.x, times, baseline=None, linewidth=2)
    force_axes.plot(STEP / 2, result.x[0], "o", color="C1", label="the first move")
    force_axes.set(title="The plan, within its limits", ylabel="force (N)")
    force_axes.legend(loc="lower left")
    swing_axes.plot(times, [START[1], *swing], ".-")
    swing_axes.set(xlabel="time (s)", ylabel="swing (rad)")
    for axes, limit in ((force_axes, NOMINAL["force limit"]), (swing_axes, NOMINAL["swing limit"])):
        axes.hlines([-limit, limit], 0, times[-1], "gray", "dashed")


def draw_slopes(axes, slopes):
    changes = [slopes[name] * NOMINAL[name] / 10 for name in NOMINAL]
    axes.bar_label(axes.barh(list(NOMINAL), changes), fmt="%+.3f", padding=3)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(title="If a parameter is 10% larger", xlabel="change of the first move (N)", xmargin=0.3)
    axes.use_sticky_edges = False
    axes.invert_yaxis()


def draw_sweep(move_axes, slope_axes, masses):
    moves, slopes = sweep("trolley mass", masses)
    move_axes.plot(masses, moves)
    move_axes.set(title="Each change of the active set is a kink", ylabel="first move (N)")
    slope_axes.plot(masses, slopes, ".", label="owlad")
    slope_axes.stairs(np.diff(moves) / np.diff(masses), masses, baseline=None, color="gray", label="differences")
    slope_axes.set(xlabel="trolley mass (kg)", ylabel="its slope (N/kg)")
    slope_axes.legend()


def main(points=60):
    move, slopes = owlad.value_and_grad(first_move)(NOMINAL)
    print(f"The first move is {move:.4f} N. Its derivatives are:")
    for name, slope in slopes.items():
        print(f"  {name:14}{slope:10.4f}")

    figure = Figure(figsize=(13, 5), layout="constrained")
    axes = figure.subplot_mosaic([["force", "slopes", "move"], ["swing", "slopes", "slope"]])
    draw_plan(axes["force"], axes["swing"])
    draw_slopes(axes["slopes"], slopes)
    draw_sweep(axes["move"], axes["slope"], np.linspace(0.4, 2.4, points))
    Path("out").mkdir(exist_ok=True)
    figure.savefig("out/mpc_sensitivity.png", dpi=120)
    print("\nThe plot is in out/mpc_sensitivity.png")
    return slopes


if __name__ == "__main__":
    main()
