"""Transfer functions, and the operators among systems, numbers, arrays and traced values."""

import operator
import pickle

import numpy as np
import pytest
import scipy.signal

import owlad
from owlad import control
from tests.control.helpers import check_derivatives, close, ct, random_system, same_system

POINTS = np.array([0.3j, 0.5 + 2j, -4 + 7j])
OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv]
s, z = control.tf("s"), control.tf("z", dt=0.1)


def at(sys):
    """The values at `POINTS`, by the realisation where there is one, as (points, outputs, inputs)."""
    direct = np.moveaxis(np.reshape(sys(POINTS), (*sys.shape, -1)), -1, 0)
    if sys.nstates is not None:
        close(sys.C @ np.linalg.solve(POINTS[:, None, None] * np.eye(sys.nstates) - sys.A, sys.B[None]) + sys.D, direct)
        close(control.series(control.ss([], [], [], np.eye(sys.ninputs)), sys)(POINTS), sys(POINTS))
    return direct


LEAD = (POINTS + 2) / (POINTS + 3)
OPERANDS = [
    (2.5, 2.5),
    (np.float32(2), 2),
    (np.array([[1.5]]), 1.5),
    (1 + s / 2 + 3 / s, 1 + POINTS / 2 + 3 / POINTS),
    (control.zpk([-2], [-3], 1), LEAD),
    (control.ss(-1, 1, 2, 0), 2 / (POINTS + 1)),
    (control.feedback(1 / (s * (s + 1))), 1 / (POINTS**2 + POINTS + 1)),
    (ct.tf([1, 2], [1, 3]), LEAD),
    (ct.ss(-3, 1, -1, 1), LEAD),
    (scipy.signal.lti([1, 2], [1, 3]), LEAD),
    (scipy.signal.lti([-2], [-3], 1), LEAD),
    (scipy.signal.lti(-3, 1, -1, 1), LEAD),
]


@pytest.mark.parametrize("operation", OPERATORS)
@pytest.mark.parametrize("sys", [(s + 4) / (s**2 + s + 2), s**2 + 1, control.ss([[0, 1], [-2, -1]], [0, 1], [1, 0])])
def test_operators_with_any_operand_on_either_side(sys, operation):
    for other, values in OPERANDS:
        close(at(operation(sys, other))[:, 0, 0], operation(sys(POINTS), values))
        if not (operation is operator.truediv and isinstance(other, ct.TransferFunction)):  # That class raises.
            close(at(operation(other, sys))[:, 0, 0], operation(values, sys(POINTS)))


def random_expression(rng, depth, x):
    """A system that is built at random from `x`, and its values."""
    if not depth:
        a, b, c = rng.uniform(0.2, 3, 3)
        make = [lambda x: a + 0 * x, lambda x: x, lambda x: 1 / (x + a), lambda x: (x + c) / (x * x + a * x + b)]
        return (chosen := make[rng.integers(4)])(x), chosen(POINTS)
    (G, g), (H, h) = random_expression(rng, depth - 1, x), random_expression(rng, rng.integers(depth), x)
    forms = [
        (lambda: G + H, g + h),
        (lambda: G * H, g * h),
        (lambda: G / H, g / h),
        (lambda: control.feedback(G, H), g / (1 + g * h)),
        (lambda: G / (1 + G * H), g / (1 + g * h)),
        (lambda: 1 / (G * H + 1), 1 / (1 + g * h)),
        (lambda: control.parallel(G, control.series(H, G)), g + g * h),
    ]
    make, values = forms[rng.integers(len(forms))]
    return make(), values


@pytest.mark.parametrize("x", [s, z], ids="sz")
def test_random_expressions(x):
    for seed in range(60):
        sys, values = random_expression(np.random.default_rng(seed), 3, x)
        close(at(sys)[:, 0, 0], values)
        close(np.polyval(sys.num[0][0], POINTS) / np.polyval(sys.den[0][0], POINTS), values)


TABLE = [[[1], [2, 1]], [[0], [3, 1, 1]]], [[[1, 1], [1, 2]], [[1], [1, 1, 1]]]


@pytest.mark.parametrize("G", [control.tf(*TABLE), control.ss(random_system(0, 3, 2, 2))], ids=["tf", "ss"])
def test_several_inputs_and_outputs(G):
    g, K, lag = at(G), np.array([[1.0, 2], [0.7, -1]]), 1 / (POINTS[:, None, None] + 1)
    close(at(K * G * K - G), K @ g @ K - g)
    close(at(2 - G / (s + 1) + 1 / (s + 1)), 2 - g * lag + lag)
    close(at(G**2 / K), g @ g @ np.linalg.inv(K))
    close(at(G / (np.eye(2) + G)), at(G.feedback(np.eye(2))))
    close(at((G + K) ** -1 * G**0), np.linalg.inv(g + K))
    close(at(G[::-1, [1]]), g[:, ::-1, [1]])
    close(
        at(control.append(G[0, -1], 3, -G)),
        at(control.ss(ct.append(G.to_control()[0, 1], ct.tf(3, 1, 0), -G.to_control()))),
    )
    close(G(1j), G.to_control()(1j))
    assert (G.noutputs, G[0, :].shape, G(np.ones((3, 4))).shape) == (2, (1, 2), (2, 2, 3, 4))


def test_a_table_of_systems_and_a_common_denominator():
    close(
        at(control.tf([[1 / (s + 1), (2 * s + 1) / (s + 2)], [0, ct.tf(TABLE[0][1][1], [1, 1, 1])]])),
        at(control.tf(*TABLE)),
    )

    def shared(a):
        sys = control.tf([[[1], [2, a]]], [1, a, -2])
        assert sys.nstates == 2
        return control.dcgain(sys)

    close(owlad.jacobian(shared)(1.0), [[0, -0.5]])
    close(owlad.jacobian(lambda k: control.dcgain(control.tf([[k, k / (s + 2)], [2 * k, 0]])))(1.0), [[1, 0.5], [2, 0]])


@pytest.mark.parametrize(("nu", "ny"), [(-1, -1), (1, 2), (2, 1)])
def test_lft(nu, ny):
    P, K = random_system(1, 3, 4, 3), random_system(2, 2, 2, 2)
    same_system(control.lft(P, K, nu, ny), P.lft(K, nu, ny))


@pytest.mark.parametrize(
    "plant", [1 / (s * s + s + 2), control.ss([[0, 1], [-2, -1]], [0, 1], [1, 0])], ids=["tf", "ss"]
)
@pytest.mark.parametrize("gains", [(2.0, 1.0, 0.5), (2.0, 0.0, 0.0), (0.0, 0.0, 0.0)])
def test_a_pid_has_its_derivatives_where_a_gain_is_zero(plant, gains):
    def loops(k):
        C = k[0] + k[1] / s + k[2] * s
        T = control.feedback(C * plant), plant * C / (1 + plant * C), 1 - 1 / (1 + C * plant)
        return np.array([control.ss(x)(0.7j).real for x in (*T, control.feedback(plant, C))])

    def exact(k):
        C, P = k[0] + k[1] / 0.7j + k[2] * 0.7j, 1 / (1.51 + 0.7j)
        return np.array([C, C, C, 1]) * P / (1 + C * P)

    k = np.array(gains)
    close(loops(k), exact(k).real)
    for mode in ("forward", "reverse"):
        close(owlad.jacobian(loops, mode=mode)(k), owlad.jacobian(lambda k: exact(k).real)(k))


def test_improper_controllers_for_a_plant_with_several_loops():
    plant = control.ss(random_system(3, 4, 2, 2, direct=False))
    C = control.tf([[2 + 1 / s + s, 1], [0, s**2 / (s + 3)]])
    close(at(C * plant), at(C) @ at(plant))
    close(at(plant * C), at(plant) @ at(C))
    close(at(control.feedback(plant, C)), np.linalg.solve(np.eye(2) + at(plant) @ at(C), at(plant)))
    sampled = control.c2d(plant, 0.1)
    close(at((z**2 - 0.5) / (z - 1) * sampled), ((POINTS**2 - 0.5) / (POINTS - 1))[:, None, None] * at(sampled))
    assert (C * plant).nstates == 6


def test_a_product_that_is_proper_by_coincidence_has_no_derivative():
    def gain(d):
        return control.frequency_response(s * control.ss(-1, 1, 1, d), 1).real.sum()

    with pytest.warns(owlad.DerivativeWarning, match="proper only for these values"):
        assert np.isnan(owlad.grad(gain)(0.0))


def test_any_order_and_every_transform():
    def cost(k):
        return control.h2_norm(control.feedback((k + k * s) / (s * (s + 1) * (s + 2))))

    check_derivatives(cost, lambda k: (k / 4) ** 0.5, 1.5, order=3)
    gains = np.array([0.5, 2.0, 3.0])
    slopes = owlad.jit(owlad.vmap(owlad.grad(cost)), backend="numpy")
    for k in (gains, 2 * gains):
        close(slopes(k), k**-0.5 / 4)
    close(owlad.grad(owlad.jit(cost, backend="numpy"))(4.0), 0.125)


def test_a_transfer_function_passes_through_transforms():
    gradient = owlad.grad(control.dcgain)(control.tf(3, [1, 2]))
    close([gradient.A, gradient.B, gradient.C], np.reshape([0.75, 1.5, 0.5], (3, 1, 1)))
    close(owlad.vmap(lambda a: 1 / (s + a))(np.array([1.0, 2])).A, [[[-1]], [[-2]]])
    close(owlad.jit(lambda C, G: (C * G)(1j), backend="numpy")(2 + s, 1 / (s + 1)), (2 + 1j) / (1 + 1j))
    close(owlad.grad(lambda C: C(2.0).real)((s + 1) * (s + 3)).num[0][0], [4, 2, 1])
    close(control.sensitivity(lambda G, k: k * control.dcgain(G), {"G": 1 / (s + 2), "k": 3.0}).gradient["k"], 0.5)
    close(at(pickle.loads(pickle.dumps(control.feedback(2 / s)))), at(2 / (s + 2)))


def test_it_is_still_a_state_space_system():
    G, H = control.tf([1, 2], [2, 1, 3]), control.tf([4, 1], [1, 5])
    assert isinstance(G, control.StateSpace)
    for connect in (control.series, control.parallel, control.feedback):
        same_system(connect(G, H), connect(control.ss(G), control.ss(H)))
    same_system(control.ss(z**2 / (z * z - 2 * z + 1)), control.ss([[2, -1], [1, 0]], [1, 0], [2, -1], 1, 0.1))
    H.A[0, 0] = -2
    close(control.poles(2 * H), [-2])
    assert (control.tf(np.float32([1]), np.float32([1, 2])) * 2.0 + 1).A.dtype == np.float32


def test_leading_terms_that_cancel():
    S, loop = 1 / (1 + (s + 3) / (s + 1) / (s + 2) / s), (POINTS + 3) / (POINTS + 1) / (POINTS + 2) / POINTS
    close(at(s * s * (1 - S))[:, 0, 0], POINTS**2 * loop / (1 + loop))
    close(at(1 / (1 - S) / (s + 4) ** 2)[:, 0, 0], (1 + 1 / loop) / (POINTS + 4) ** 2)
    close([(1 - S).num[0][0], (S - S).num[0][0] * [1, 1]], [[1, 3], [0, 0]])
    close((1 - S).zeros(), [-3])
    difference = control.zpk([-1, -2, -3], [], 1) - control.zpk([-2, -2, -5], [], 1)
    close(at(difference / (s * s + 1))[:, 0, 0], np.polyval([-3, -13, -14], POINTS) / (POINTS**2 + 1))


def test_only_a_shared_denominator_cancels():
    L = 2 / (s * (s - 1)) * (s + 1)
    close(np.sort_complex(control.poles(L / (1 + L))), np.sort_complex(np.roots([1, 1, 2])))
    assert control.feedback((s - 1) / (s + 2) / (s - 1)).poles().real.max() == pytest.approx(1)
    assert ((s + 1) - s).nstates == (2 + 0.0 / s + 0.0 * s).nstates == 0


@pytest.mark.parametrize("args", [(0.2, 3), (1e-4, 5, 2), (3.0, 4, -1), (0, 2), (0.5,)])
def test_pade(args):
    for got, expected in zip(control.pade(*args), ct.pade(*args), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-13)


def test_the_phase_of_a_delay():
    close(owlad.taylor(lambda T: np.angle(control.tf(*control.pade(T, 8))(2j)), 0.2, 2), [-0.4, -2, 0])


def test_printing():
    assert str(-(s**2) / (2e6 * s - 1)) == "    -s^2\n-----------\n2e+06 s - 1"
    assert repr(0.5 / z) == "0.5\n---\n z\n\ndt = 0.1"
    assert (1e-9 / s**2)._repr_latex_() == r"$$\dfrac{1 \times 10^{-9}}{s^{2}}$$"
    assert "Input 2 to output 1:\n2 s + 1" in str(control.tf(*TABLE)) and "bmatrix" in control.tf(*TABLE)._repr_latex_()
    shown = []
    owlad.grad(lambda k: shown.append(str(k / (s + k))) or k)(3.0)
    owlad.vmap(lambda k: shown.append(str(k * s)) or k)(np.ones(2))
    assert shown[0] == "  3\n-----\ns + 3" and shown[1].startswith("[1. 1.] s")


def test_to_control():
    G, H = ((z + 1) / (z - 0.5)).to_control(), control.ss(-1, 2, 3, 4).to_control()
    assert (type(G), G.dt, type(H), H.dt) == (ct.TransferFunction, 0.1, ct.StateSpace, 0)
    close([G(2), H(1)], [2, 7])
    assert control.tf("z").dt is True


WIDE = control.ss(-1, [1, 1], 1, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: control.step_response(1 + s, [0, 1]), "step_response: .*improper"),
        (lambda: (s * control.ss(-1, 1, 1, 1)).A, "improper"),
        (lambda: control.feedback(s * WIDE * s, np.ones((2, 1))), "feedback: .*improper"),
        (lambda: control.feedback(s / (s + 1), 1, 1), "algebraic loop"),
        (lambda: control.lft(np.ones((2, 2)), 1), "lft: .*algebraic loop"),
        (lambda: control.lft(WIDE, 1, 2), "nu from 0 to 1"),
        (lambda: s + z, r"a \+ b: .*sample times"),
        (lambda: z / control.tf("z", dt=0.2), "sample times: dt = 0.1 and dt = 0.2"),
        (lambda: control.tf([[s, z]]), "sample times"),
        (lambda: WIDE * WIDE, "1 output.*2 input"),
        (lambda: WIDE + np.eye(2), "must be the same"),
        (lambda: 1 / WIDE, "square"),
        (lambda: 1 / control.append(1 / s, 1), "D is singular"),
        (lambda: s / 0, "divisor is zero"),
        (lambda: s**0.5, "whole number"),
        (lambda: 1j * s, "real number"),
        (lambda: WIDE[1, 0], "does not pick"),
        (lambda: WIDE[0], "does not pick"),
        (lambda: WIDE(-1), "is a pole"),
        (lambda: s("x"), "must be a number"),
        (lambda: control.tf("s", dt=0.1), "tf\\('z'"),
        (lambda: control.tf([1, 2]), "call it as"),
        (lambda: control.tf([[[1], [1]]], [[[1, 1]]]), "num has"),
        (lambda: control.zpk([1j], [], 1), "no conjugate"),
        (lambda: control.pade(-1), "not negative"),
        (lambda: control.pade(1, 2, 3), "degrees"),
        (lambda: owlad.grad(lambda T: control.pade(T)[0][0])(0.0), "must be positive"),
        (lambda: owlad.grad(lambda a: control.dcgain(1 / (a * s + 1)))(0.0), "leading coefficient is zero"),
        (lambda: owlad.grad(lambda k: (k * s).to_control())(1.0), "cannot hold a traced value"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(owlad.OwladError, match=message):
        call()
