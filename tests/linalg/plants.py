"""Riccati problems, and the residuals that judge their solutions.

The parametrised families are from CAREX and DAREX (Benner, Laub and Mehrmann, 1995).
"""

import numpy as np
from numpy.linalg import norm


def judge(x, a, b, q, r, s=None, discrete=False):
    """The relative residual of X, and the stability margin of its closed loop."""
    s = np.zeros_like(b) if s is None else s
    ah, bh = a.conj().T, b.conj().T
    cross = ah @ x @ b + s if discrete else x @ b + s
    gain = np.linalg.solve(r + bh @ x @ b if discrete else r, cross.conj().T)
    poles = np.linalg.eigvals(a - b @ gain)
    if discrete:
        return norm(ah @ x @ a - x - cross @ gain + q) / (norm(q) + norm(x) + norm(ah @ x @ a)), 1 - max(abs(poles))
    return norm(ah @ x + x @ a - cross @ gain + q) / (norm(q) + 2 * norm(ah @ x) + norm(cross @ gain)), -max(poles.real)


def random_plant(n, m, seed=0, kind=float):
    rng = np.random.default_rng(seed)

    def draw(*shape):
        return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if kind is complex else 0)

    c, d = draw(n, n), draw(m, m)
    return draw(n, n) / n**0.5, draw(n, m), c @ c.conj().T / n + np.eye(n), d @ d.conj().T / m + np.eye(m)


def _arrays(*matrices):
    return tuple(np.atleast_2d(np.array(x, float)) for x in matrices)


def _reflected(*diagonals):
    v = np.eye(3) - 2 / 3
    return [v @ np.diag(d) @ v for d in diagonals]


def weak_input(eps):
    return _arrays([[1, 0], [0, -2]], [[eps], [0]], np.ones((2, 2)), 1)


def strong_coupling(eps):
    return _arrays([[0, eps], [0, 0]], [[0], [1]], np.eye(2), 1)


def scaled_hamiltonian(eps):
    a, q = _reflected([eps, 2 * eps, 3 * eps], [1 / eps, 1, eps])
    return a, np.eye(3), (q + q.T) / 2, eps * np.eye(3)


def magnetic_tape(eps):
    a = [[0, 0.4, 0, 0], [0, 0, 0.345, 0], [0, -0.524 / eps, -0.465 / eps, 0.262 / eps], [0, 0, 0, -1 / eps]]
    return _arrays(a, [[0], [0], [0], [1 / eps]], np.diag([1, 0, 1, 0]), 1)


def vehicles(count):
    n = 2 * count - 1
    a, odd = np.diag(np.arange(n) % 2 - 1.0), np.arange(1, n, 2)
    a[odd, odd - 1], a[odd, odd + 1] = 1, -1
    return a, np.eye(n)[:, ::2], np.diag(10.0 * (np.arange(n) % 2)), np.eye(count)


def integrators(n):
    return np.eye(n, k=1), np.eye(n)[:, -1:], np.diag(np.eye(n)[0]), np.eye(1)


def springs(count):
    k = 2 * np.eye(count) - np.eye(count, k=1) - np.eye(count, k=-1)
    k[0, 0] = k[-1, -1] = 1
    b = np.zeros((2 * count, 2))
    b[count, 0], b[-1, 1] = 0.25, -0.25
    return np.block([[0 * k, np.eye(count)], [-k / 4, -np.eye(count)]]), b, np.eye(2 * count), np.eye(2)


def singular_weight_with_cross_term():
    q, r, s = np.array([[-4, -4], [-4, 7]]) / 11, [[9, 3], [3, 1]], [[3, 1], [-1, 7]]
    return _arrays([[0, 1], [0, -1]], [[1, 0], [2, 1]], q, r, s)


def uneven_weight(eps):
    return _arrays(
        np.diag([0.9512, 0.9048]),
        [[4.877, 4.877], [-1.1895, 3.569]],
        np.diag([0.005, 0.02]),
        np.diag([1 / (3 * eps), 3 * eps]),
    )


def scaled_discrete(eps):
    return _reflected([0, 1, 3])[0], np.eye(3), eps * np.eye(3), eps * np.eye(3)


def undetectable(n, pole):
    """No weight on any state, so that doubling alone would find the wrong solution, 0."""
    return pole * np.eye(n) + 0.1 * np.eye(n, k=1), np.eye(n), np.zeros((n, n)), np.eye(n)


def cheap_control(n, m):
    a, b, q, r = random_plant(n, m)
    return a, b, q, 0 * r


CONTINUOUS = {
    "weak input": weak_input(1e-8),
    "strong coupling": strong_coupling(1e7),
    "scaled Hamiltonian": scaled_hamiltonian(1e8),
    "magnetic tape": magnetic_tape(1e-6),
    "vehicles": vehicles(20),
    "integrators": integrators(21),
    "springs": springs(30),
    "undetectable": undetectable(14, 1.0),
    "random": random_plant(60, 15),
    "complex": random_plant(14, 5, kind=complex),
}
DISCRETE = {
    "singular R with S": singular_weight_with_cross_term(),
    "uneven R": uneven_weight(1e6),
    "scaled": scaled_discrete(1e6),
    "strong coupling": strong_coupling(1e7),
    "shift register": integrators(40),
    "undetectable": undetectable(14, 2.0),
    "cheap control": cheap_control(15, 3),
    "random": random_plant(60, 15),
    "complex": random_plant(14, 5, kind=complex),
}
