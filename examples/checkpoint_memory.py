"""The gradient of a long simulation, with and without `owlad.checkpoint`.

A ring of pendulums is stepped n times. The plain tape keeps every step. Cut into √n stretches of
√n steps, it keeps one state for each stretch, and the steps of one stretch at a time.
"""

import math
import tracemalloc

import numpy as np

import owlad


def final_energy(stiffness, steps, wrap):
    """The kinetic energy after `steps` steps, where `wrap` is applied to each stretch of them."""
    length, dt = math.isqrt(steps), 0.01

    def stretch(angle, speed, count):
        for _ in range(count):
            twist = np.roll(angle, 1) - 2 * angle + np.roll(angle, -1)
            speed = speed + dt * (stiffness * twist - np.sin(angle))
            angle = angle + dt * speed
        return angle, speed

    angle = np.exp(-(np.linspace(-8, 8, len(stiffness)) ** 2))
    speed = np.zeros_like(angle)
    for done in range(0, steps, length):
        angle, speed = wrap(stretch)(angle, speed, min(length, steps - done))
    return np.sum(speed**2) / 2


def gradient_and_peak(stiffness, steps, wrap):
    """The gradient in each spring's stiffness, and the most bytes that were in use."""
    tracemalloc.start()
    try:
        return owlad.grad(final_energy)(stiffness, steps, wrap), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def main(steps=2500, pendulums=2000):
    stiffness = np.linspace(1.0, 2.0, pendulums)
    plain, plain_peak = gradient_and_peak(stiffness, steps, lambda f: f)
    saved, saved_peak = gradient_and_peak(stiffness, steps, owlad.checkpoint)
    difference = np.max(np.abs(saved - plain)) / np.max(np.abs(plain))
    print(f"{steps} steps of {pendulums} pendulums")
    print(f"peak memory, plain:        {plain_peak / 1e6:7.1f} MB")
    print(f"peak memory, checkpointed: {saved_peak / 1e6:7.1f} MB")
    print(f"the gradients differ by {difference:.1e}")
    return plain_peak / saved_peak, difference


if __name__ == "__main__":
    main()
