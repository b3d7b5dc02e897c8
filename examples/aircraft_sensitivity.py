"""Which entries of an aircraft's model does the cost of its optimal regulator depend on most?

The plant is the L-1011 model of Beale and Shafai (1989), as given in example 1.3 of the CAREX
collection of Benner, Laub and Mehrmann (1995). Each derivative is printed beside a finite difference
of SciPy's Riccati solver.
"""

from pathlib import Path

import numpy as np
import scipy.linalg

from owlad import control

PLANT = {
    "A": np.array([[0, 1, 0, 0], [0, -1.89, 0.39, -5.53], [0, -0.034, -2.98, 2.43], [0.034, -0.0011, -0.99, -0.21]]),
    "B": np.array([[0, 0], [0.36, -1.6], [-0.95, -0.032], [0.03, 0]]),
}
Q = np.array(
    [
        [2.313, 2.727, 0.688, 0.023],
        [2.727, 4.271, 1.148, 0.323],
        [0.688, 1.148, 0.313, 0.102],
        [0.023, 0.323, 0.102, 0.083],
    ]
)
R = np.eye(2)
STEP = 1e-4


def cost(A, B):
    """The regulator's mean cost from a random state of unit covariance."""
    _, S, _ = control.lqr(A, B, Q, R)
    return np.trace(S)


def difference(plant, *entries):
    """The central difference of SciPy's cost in each of `entries`, which are (matrix, index) pairs."""
    if not entries:
        return np.trace(scipy.linalg.solve_continuous_are(plant["A"], plant["B"], Q, R))
    (name, index), *others = entries
    change = np.zeros_like(plant[name])
    change[index] = STEP
    above, below = (difference({**plant, name: plant[name] + sign * change}, *others) for sign in (1, -1))
    return (above - below) / (2 * STEP)


def label(entry):
    name, index = entry
    return f"{name}{list(index)}"


def compare(title, rows):
    print(f"\n{title:<34}{'owlad':>14}{'SciPy, by differences':>24}")
    for name, exact, estimate in rows:
        print(f"  {name:<32}{exact:14.6f}{estimate:24.6f}")


def main():
    K, _, E = control.lqr(PLANT["A"], PLANT["B"], Q, R)
    print(f"The L-1011's regulator, u = -Kx:\n{K.round(4)}\nClosed-loop poles: {np.sort(E).round(3)}")

    # Every coefficient is known to 5%, except that the first state's rate is the second by definition.
    std = {name: 0.05 * np.abs(matrix) for name, matrix in PLANT.items()}
    std["A"][0] = 0
    report = control.sensitivity(cost, PLANT, std)

    entries = [(name, index) for name, matrix in PLANT.items() for index in np.ndindex(matrix.shape)]
    entries.sort(key=lambda entry: -abs(report.gradient[entry[0]][entry[1]]))
    slopes = [(label((m, i)), report.gradient[m][i], difference(PLANT, (m, i))) for m, i in entries[:6]]
    compare("Largest derivatives of the cost", slopes)

    pairs = [(first, second) for k, first in enumerate(entries[:3]) for second in entries[k:3]]
    curvatures = [
        (f"{label((m, i))}, {label((n, j))}", report.hessian[m][n][i + j], difference(PLANT, (m, i), (n, j)))
        for (m, i), (n, j) in pairs
    ]
    compare("Hessian in the top three", curvatures)

    print(f"\nSensitivity report, with each coefficient known to 5%:\n{report.table(8)}")
    path = Path("out/aircraft_sensitivity.png")
    path.parent.mkdir(exist_ok=True)
    report.plot(8).savefig(path, dpi=120)
    print(f"\nThe tornado plot is in {path}")
    return report, slopes, curvatures


if __name__ == "__main__":
    main()
