"""How a car's cruise control copes with a hill, and which of its parameters that depends on.

The model and its analysis are written wholly in python-control, and owlad is only asked for the report. The car is
that of Åström and Murray, Feedback Systems, section 4.1. On this hill the throttle saturates for a while.
"""

import math
from pathlib import Path

import control as ct
import numpy as np

from owlad.control import sensitivity

NOMINAL = {"mass": 1600.0, "torque": 190.0, "drag": 0.32, "rolling": 0.01, "lag": 0.3, "kp": 0.5, "ki": 0.1}
STD = {"mass": 80.0, "torque": 8.0, "drag": 0.03, "rolling": 0.003, "lag": 0.08, "kp": 0.025, "ki": 0.005}
SPEED, SLOPE = 20.0, math.radians(5.5)
TIMES = np.linspace(0, 30, 121)
GRAVITY, GEAR, AIR = 9.8, 12.0, 1.3 * 2.4 / 2  # GEAR is the engine's rad/s for each m/s, and AIR is ρA / 2.


def car_update(t, x, u, p):
    (speed, opening), (command, slope) = x, u
    pull = GEAR * opening * p["torque"] * (1 - 0.4 * (GEAR * speed / 420 - 1) ** 2)
    load = p["mass"] * GRAVITY * (math.sin(slope) + p["rolling"]) + AIR * p["drag"] * speed**2
    return [(pull - load) / p["mass"], (np.clip(command, 0, 1) - opening) / p["lag"]]


def pi_output(t, x, u, p):
    return p["kp"] * u[0] + x[0]


def pi_update(t, x, u, p):
    """The integral of the error, which is drained while the throttle is saturated."""
    command = pi_output(t, x, u, p)
    return p["ki"] * u[0] + 2 * (np.clip(command, 0, 1) - command)


car = ct.nlsys(car_update, None, inputs=["command", "slope"], states=["speed", "opening"], outputs=["speed", "opening"])
controller = ct.nlsys(pi_update, pi_output, inputs="error", outputs="command", states=1)
error = ct.summing_junction(["setpoint", "-speed"], "error")
cruise = ct.interconnect([car, controller, error], inputs=["setpoint", "slope"], outputs=["speed", "opening"])


def metrics(p):
    level = ct.find_operating_point(cruise, [SPEED, 0.2, 0.2], [SPEED, 0], params=p)
    hill = np.interp(TIMES, [2, 3], [0, SLOPE])
    climb = ct.input_output_response(cruise, TIMES, [SPEED, hill], level.states, params=p)
    shortfall = SPEED - climb.outputs["speed"]

    plant = ct.linearize(car, level.states[:2], [level.states[1], 0], params=p)[0, 0]
    _, phase_margin, _, _ = ct.margin(plant * ct.tf([p["kp"], p["ki"]], [1, 0]))
    return {
        "speed lost (m/s)": shortfall.max(),
        "distance lost (m)": np.trapezoid(shortfall, TIMES),
        "phase margin (degrees)": phase_margin,
    }


def main():
    reports = sensitivity(metrics, NOMINAL, STD)
    print(reports)
    Path("out").mkdir(exist_ok=True)
    reports.plot().savefig("out/cruise_sensitivity.png", dpi=120)
    print("\nThe plot is in out/cruise_sensitivity.png")
    return reports


if __name__ == "__main__":
    main()
