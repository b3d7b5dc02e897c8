"""Export an extended Kalman filter's step as stand-alone C, with its Jacobians and its linear algebra.

A wheeled robot measures its distances to three beacons. The step is written once, in NumPy. A C program then runs
it over a drive, and its numbers are compared with Python's.
"""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

import owlad
from owlad import linalg

DT = 0.1
BEACONS = np.array([[-2.0, -3.0], [12.0, 1.0], [4.0, 14.0]])
DRIFT = np.array([0.01, 0.01, 0.01, 0.02])  # The standard deviation of each step's noise, for each state.
RANGE_ERROR = 0.2

MAIN = r"""
#include <stdio.h>
#include <string.h>
#include "ekf_step.c"

static int get(double *x, int n) { return fread(x, sizeof *x, n, stdin) == (size_t)n; }
static void put(const double *x, int n) { fwrite(x, sizeof *x, n, stdout); }

int main(void)
{
    static ekf_step_work work;
    double x[4], p[16], u[2], z[3], next_x[4], next_p[16], f[16], h[12];
    if (!get(x, 4) || !get(p, 16)) return 2;
    while (get(u, 2) && get(z, 3)) {
        int status = ekf_step(x, p, u, z, next_x, next_p, f, h, &work);
        if (status) return status;
        memcpy(x, next_x, sizeof x);
        memcpy(p, next_p, sizeof p);
        put(x, 4), put(p, 16), put(f, 16), put(h, 12);
    }
    return 0;
}
"""


def move(state, command):
    """The next (east, north, heading, speed), for a command of (rate of turn, acceleration)."""
    _, _, heading, speed = state
    return state + DT * np.array([speed * np.cos(heading), speed * np.sin(heading), command[0], command[1]])


def ranges(state):
    return np.linalg.norm(BEACONS - state[:2], axis=1)


def step(state, covariance, command, measured):
    """The next estimate and its covariance, with the Jacobians of the motion and of the measurement."""
    F = owlad.jacobian(move)(state, command)
    state, covariance = move(state, command), F @ covariance @ F.T + np.diag(DRIFT**2)

    H = owlad.jacobian(ranges)(state)
    spread = H @ covariance @ H.T + RANGE_ERROR**2 * np.eye(3)
    gain = linalg.solve(spread, H @ covariance, assume_a="pos").T
    kept = np.eye(4) - gain @ H  # Joseph's form keeps the covariance positive definite.
    covariance = kept @ covariance @ kept.T + RANGE_ERROR**2 * gain @ gain.T
    return state + gain @ (measured - ranges(state)), covariance, F, H


def drive(steps, rng):
    """The true final state, and each step's command and measurement."""
    state, log = np.array([0.0, 0.0, 0.3, 1.0]), []
    for time in DT * np.arange(steps):
        command = np.array([0.2 + 0.2 * np.sin(0.5 * time), 0.1 * np.cos(0.3 * time)])
        state = move(state, command) + DRIFT * rng.standard_normal(4)
        log.append((command, ranges(state) + RANGE_ERROR * rng.standard_normal(3)))
    return state, log


def build(*example):
    """Write the step and a main program to out/, and compile them."""
    compiler, out = os.environ.get("CC", "cc").split(), Path("out")
    if not shutil.which(compiler[0]):
        raise SystemExit("This example needs a C compiler: install one, or set CC.")
    out.mkdir(exist_ok=True)
    (out / "ekf_step.c").write_text(owlad.trace(step, *example).source("c", name="ekf_step"))
    (out / "ekf_main.c").write_text(MAIN)
    flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([*compiler, *flags, "ekf_main.c", "-o", "ekf", "-lm"], cwd=out, check=True)
    return out / "ekf"


def run(program, state, covariance, log):
    """The program's exit status, and a row of numbers for each step."""
    numbers = np.concatenate([state, covariance, *(x for entry in log for x in entry)], axis=None)
    done = subprocess.run([program], input=numbers.tobytes(), capture_output=True, check=False)
    return done.returncode, np.frombuffer(done.stdout).reshape(-1, 48)


def main(steps=200):
    truth, log = drive(steps, np.random.default_rng(0))
    state, covariance = np.array([0.5, -0.5, 0.0, 0.8]), np.eye(4)
    program = build(state, covariance, *log[0])
    _, from_c = run(program, state, covariance, log)
    status, _ = run(program, state, -covariance, log)

    from_python = []
    for command, measured in log:
        state, covariance, F, H = step(state, covariance, command, measured)
        from_python.append(np.concatenate([state, covariance, F, H], axis=None))
    difference = np.max(np.abs(from_c - from_python))

    estimate, errors = from_c[-1, :4], np.sqrt(np.diag(covariance))
    print(f"After {steps} steps of {program}:")
    for name, value, error, true in zip(("east", "north", "heading", "speed"), estimate, errors, truth, strict=True):
        print(f"{name:>8}: {value:6.3f} ± {error:.3f} (true value {true:.3f})")
    print(f"Largest difference from Python, Jacobians included: {difference:.1e}")
    print(f"With a covariance that is not positive definite, the step returns {status}.")
    return difference, (estimate - truth) / errors, status


if __name__ == "__main__":
    main()
