"""Export a plant's Jacobian as C99, build it with no Python in sight, and compare the numbers."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np

import owlad

MAIN = r"""
#include <stdio.h>
#include "cart_pole.c"

int main(void)
{
    static cart_pole_work work;
    double state[4], force, a[16], b[4];
    if (scanf("%lf %lf %lf %lf %lf", state, state + 1, state + 2, state + 3, &force) != 5) return 2;
    if (cart_pole(state, &force, a, b, &work)) return 1;
    for (int i = 0; i < 16; i++) printf("%.17g\n", a[i]);
    for (int i = 0; i < 4; i++) printf("%.17g\n", b[i]);
    return 0;
}
"""


def cart_pole(state, force, cart=1.0, pole=0.1, length=0.5, gravity=9.81):
    """The rate of change of (position, angle from upright, speed, angular speed)."""
    _, angle, speed, spin = state
    sin, cos = np.sin(angle), np.cos(angle)
    acceleration = (force + pole * sin * (length * spin**2 - gravity * cos)) / (cart + pole * sin**2)
    return np.array([speed, spin, acceleration, (gravity * sin - acceleration * cos) / length])


def main():
    compiler = os.environ.get("CC", "cc").split()
    if not shutil.which(compiler[0]):
        raise SystemExit("This example needs a C compiler: install one, or set CC.")
    linearise = owlad.jacobian(cart_pole, argnums=(0, 1))
    out = Path("out")
    out.mkdir(exist_ok=True)
    (out / "cart_pole.c").write_text(owlad.trace(linearise, np.zeros(4), 0.0).source("c", name="cart_pole"))
    (out / "main.c").write_text(MAIN)
    subprocess.run([*compiler, "-std=c99", "-O2", "main.c", "-o", "cart_pole", "-lm"], cwd=out, check=True)

    state, force = np.array([0.2, 0.4, -0.1, 1.5]), 2.0
    text = " ".join(map(str, [*state, force]))
    printed = subprocess.run([out / "cart_pole"], input=text, capture_output=True, text=True, check=True).stdout
    from_c = np.array(printed.split(), float)
    difference = np.max(np.abs(from_c - np.concatenate(linearise(state, force), axis=None)))
    print(f"A, from the C program in {out}/:\n{from_c[:16].reshape(4, 4).round(4)}")
    print(f"Largest difference from owlad.jacobian: {difference:.1e}")
    return difference


if __name__ == "__main__":
    main()
