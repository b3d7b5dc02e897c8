"""How a cart-pole's controller, designed for the nominal plant, fares when the plant differs.

The nonlinear model is linearised about the upright position, and the derivatives pass through that.
"""

from pathlib import Path

import numpy as np

from owlad import control

NOMINAL = {"cart mass": 1.0, "pole mass": 0.2, "length": 0.5, "friction": 0.1, "motor lag": 0.05}
STD = {"cart mass": 0.05, "pole mass": 0.02, "length": 0.02, "friction": 0.05, "motor lag": 0.01}
GRAVITY = 9.81


def dynamics(state, command, p):
    """A point mass on a light pole, on a cart whose motor's force lags behind its command."""
    _, angle, speed, spin, force = state
    sin, cos = np.sin(angle), np.cos(angle)
    push = force - p["friction"] * speed + p["pole mass"] * sin * (p["length"] * spin**2 - GRAVITY * cos)
    acceleration = push / (p["cart mass"] + p["pole mass"] * sin**2)
    angular = (GRAVITY * sin - acceleration * cos) / p["length"]
    return [speed, spin, acceleration, angular, (command - force) / p["motor lag"]]


def upright(p):
    return control.linearize(dynamics, np.zeros(5), 0.0, p)


def design():
    return control.lqr(*upright(NOMINAL), np.diag([10, 10, 1, 1, 0]), 0.1)[0]


def closed_loop(p, K):
    """From a disturbance of the command to the cart's position and the pole's angle."""
    A, B = upright(p)
    return control.ss(A - B @ K, B, np.eye(2, 5), 0)


def metrics(p, K):
    loop = control.ss(*upright(p), K, 0)
    return {
        "phase margin": control.margin(loop)[1],
        "resonant peak": control.hinf_norm(control.feedback(loop)),
        "noise gain": control.h2_norm(closed_loop(p, K)),
    }


def main():
    K = design()
    reports = control.sensitivity(lambda p: metrics(p, K), NOMINAL, STD)
    print(reports)
    Path("out").mkdir(exist_ok=True)
    reports.plot().savefig("out/cartpole_sensitivity.png", dpi=120)
    control.plot_poles(lambda p: closed_loop(p, K), NOMINAL, STD).savefig("out/cartpole_poles.png", dpi=120)
    print("\nThe plots are in out/cartpole_sensitivity.png and out/cartpole_poles.png")
    return reports


if __name__ == "__main__":
    main()
