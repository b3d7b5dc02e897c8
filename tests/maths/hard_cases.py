"""Derivatives that AD libraries commonly get wrong, with their true values.

`f(np, x)` gives a real number from a float64 array. Order 1 is the gradient, order 2 the Hessian, and a higher
order the derivative in a scalar x. `why` is the closed form behind `expected`. A case whose `need` is
"right or loud" may also give NaN, an error or a DerivativeWarning, but never a wrong number in silence.
"""

from collections import namedtuple

Case = namedtuple("Case", "name kind f x order expected why rtol atol need", defaults=(1e-9, 1e-11, "right"))

INF, NAN = float("inf"), float("nan")
W3 = [[1.0, 2.0, -1.0], [4.0, -2.0, 3.0], [0.5, 1.0, 2.0]]
W2 = [[1.0, 3.0], [-2.0, 0.5]]
D113 = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 3.0]]
SWAP = [[0.0, 1.0], [1.0, 0.0]]
RANK3 = [[2.0, 1.0, 0.0, 1.0], [0.0, 1.0, 3.0, 1.0], [1.0, 0.0, 1.0, 2.0], [2.0, 1.0, 0.0, 1.0]]


def sym(a):
    return (a + a.T) / 2


def _missing_targets(np, x):
    y = np.array([1.0, NAN, -3.0])
    return np.sum(np.where(np.isnan(y), 0.0, (x - y) ** 2))


def _attention_dead_row(np, x):
    s = x @ x.T + np.array([[0.0, 0.0], [-INF, -INF]])
    e = np.exp(s - np.max(s, axis=1, keepdims=True))
    return (e / np.sum(e, axis=1, keepdims=True) @ x)[0, 0]


def _eigh_exp(np, x):
    w, v = np.linalg.eigh(sym(x))
    return np.sum(np.array(W3) * (v * np.exp(w) @ v.T))


def _eigh_projector(np, x):
    v = np.linalg.eigh(sym(x))[1][:, :2]
    return np.sum(np.array(W3) * (v @ v.T))


def _mixing(scale):

    def f(np, x):
        v = np.linalg.eigh(scale * (np.array([[2.0, 0.0], [0.0, 5.0]]) + x * np.array(SWAP)))[1]
        return v[0, 1] * v[1, 1]

    return f


def _svd_rebuild(np, x):
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return np.sum(np.array(W3) * (u * s @ vh))


def _svd_rank1(np, x):
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return np.sum(np.array(W3) * (s[0] * u[:, :1] @ vh[:1, :]))


def _lse(np, x):
    m = np.max(x)
    return m + np.log(np.sum(np.exp(x - m)))


def _long_chain(np, x):
    y = x
    for _ in range(2500):
        y = y * (1 + 2.0 ** (-12))
    return y


CASES = [
    Case(
        "pow_polynomial_3rd_at_0",
        "power",
        lambda np, x: np.sum(np.array([7.0, -1.0, 4.0, 0.5, 2.0]) * x ** np.array([0.0, 1.0, 2.0, 3.0, 4.0])),
        0.0,
        3,
        3.0,
        "3! times the cubic coefficient",
    ),
    Case(
        "pow_array_exponent_hess_at_0",
        "power",
        lambda np, x: np.sum(x ** np.array([1, 2, 3])),
        [0.0, 0.0, 0.0],
        2,
        [[0.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 0.0]],
        "a + b^2 + c^3",
    ),
    Case(
        "pow_zero_base_grad",
        "power",
        lambda np, x: np.sum(np.array([0.0, 3.0]) ** x),
        1.5,
        1,
        5.708556905378075,
        "0^t = 0 for t > 0, so 3^t",
    ),
    Case(
        "pow_zero_exponent_mixed_hess",
        "power",
        lambda np, x: x[0] ** x[1],
        [5.0, 0.0],
        2,
        [[0.0, 0.2], [0.2, 2.590290393980235]],
        "exp(b log a): mixed term 1/a",
    ),
    Case(
        "norm_squared_grad_at_0",
        "norm_at_0",
        lambda np, x: np.linalg.norm(x - np.array([1.0, -2.0, 0.5])) ** 2 + np.sum(x),
        [1.0, -2.0, 0.5],
        1,
        [1.0, 1.0, 1.0],
        "2 (x - c) + 1",
    ),
    Case(
        "hypot_squared_grad_at_0",
        "norm_at_0",
        lambda np, x: np.hypot(x[0], x[1]) ** 2 + x[1],
        [0.0, 0.0],
        1,
        [0.0, 1.0],
        "a^2 + b^2 + b",
    ),
    Case(
        "hypot_hess_equal_args",
        "norm_at_0",
        lambda np, x: np.hypot(x[0], x[1]),
        [2.0, -2.0],
        2,
        [[0.1767766952966369, 0.1767766952966369], [0.1767766952966369, 0.1767766952966369]],
        "sqrt(a^2 + b^2)",
    ),
    Case("trap_cbrt_cubed", "norm_at_0", lambda np, x: np.cbrt(x) ** 3, 0.0, 1, 1.0, "f(x) = x", need="right or loud"),
    Case(
        "trap_sqrt_of_quartic_2nd",
        "norm_at_0",
        lambda np, x: np.sqrt(x**4),
        0.0,
        2,
        2.0,
        "f(x) = x^2",
        need="right or loud",
    ),
    Case(
        "where_sqrt_of_negative",
        "masked_nan",
        lambda np, x: np.sum(np.where(x > 1, np.sqrt(x), 3 * x)),
        [-4.0, 0.0, 16.0],
        1,
        [3.0, 3.0, 0.125],
        "branch by branch",
    ),
    Case(
        "where_nan_targets",
        "masked_nan",
        _missing_targets,
        [2.0, 5.0, 1.0],
        1,
        [2.0, 0.0, 8.0],
        "2 (x - y) on the observed entries",
    ),
    Case(
        "nansum_nan_data", "masked_nan", lambda np, x: np.nansum(x * np.array([4.0, NAN, -1.5])), 2.0, 1, 2.5, "2.5 x"
    ),
    Case(
        "unused_nan_row_matmul",
        "masked_nan",
        lambda np, x: (np.array([[2.0, -3.0], [NAN, 1.0]]) @ x)[0],
        [0.5, 0.25],
        1,
        [2.0, -3.0],
        "2 a - 3 b",
        need="right or loud",
    ),
    Case(
        "unused_log_of_zero",
        "masked_nan",
        lambda np, x: np.log(x)[1],
        [0.0, 8.0],
        1,
        [0.0, 0.125],
        "log b",
        need="right or loud",
    ),
    Case(
        "attention_fully_masked_row_dropped",
        "masked_nan",
        _attention_dead_row,
        [[1.0], [0.5]],
        1,
        [[0.7987121153530504], [0.2600388126973482]],
        "(a e^(aa) + b e^(ab)) / (e^(aa) + e^(ab))",
        need="right or loud",
    ),
    Case(
        "prod_one_zero_grad",
        "prod_zeros",
        lambda np, x: np.sum(np.prod(x, axis=1)),
        [[3.0, 0.0, -2.0], [0.0, 5.0, 0.0]],
        1,
        [[0.0, -6.0, 0.0], [0.0, 0.0, 0.0]],
        "product of the others",
    ),
    Case(
        "prod_two_zeros_hess",
        "prod_zeros",
        lambda np, x: np.prod(x),
        [0.0, 7.0, 0.0],
        2,
        [[0.0, 0.0, 7.0], [0.0, 0.0, 0.0], [7.0, 0.0, 0.0]],
        "a b c",
    ),
    Case(
        "cumprod_zero_grad",
        "prod_zeros",
        lambda np, x: np.sum(np.cumprod(x)),
        [5.0, 0.0, -2.0, 3.0],
        1,
        [1.0, -35.0, 0.0, 0.0],
        "a + ab + abc + abcd",
    ),
    Case(
        "det_corank1_grad",
        "det_solve",
        lambda np, x: np.linalg.det(x),
        RANK3,
        1,
        [[6.0, -7.0, 4.0, -5.0], [0.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0], [-6.0, 7.0, -4.0, 5.0]],
        "cofactor matrix",
    ),
    Case("det_1x1_zero", "det_solve", lambda np, x: 3 * np.linalg.det(x), [[0.0]], 1, [[3.0]], "3 a"),
    Case(
        "det_corank1_2nd",
        "det_solve",
        lambda np, x: np.linalg.det(np.array(RANK3) + x * np.eye(4)),
        0.0,
        2,
        12.0,
        "characteristic polynomial",
    ),
    Case(
        "det_2nd_at_identity",
        "det_solve",
        lambda np, x: np.linalg.det(np.eye(4) + x * np.array(RANK3)),
        0.0,
        2,
        12.0,
        "tr(B)^2 - tr(B^2)",
    ),
    Case(
        "slogdet_2nd",
        "det_solve",
        lambda np, x: np.linalg.slogdet(np.array(W3) + x * np.eye(3))[1],
        0.25,
        2,
        -0.35671939097566185,
        "-tr(A^-2)",
    ),
    Case(
        "solve_at_diagonal_matrix",
        "det_solve",
        lambda np, x: np.sum(np.linalg.solve(x, np.array([2.0, 8.0]))),
        [[2.0, 0.0], [0.0, 4.0]],
        1,
        [[-0.5, -1.0], [-0.25, -0.5]],
        "-(A^-T 1)(A^-1 b)^T",
    ),
    Case(
        "eigvalsh_repeated_grad",
        "spectral",
        lambda np, x: np.sum(np.linalg.eigvalsh(sym(x)) ** 3),
        D113,
        1,
        [[3.0, 0.0, 0.0], [0.0, 3.0, 0.0], [0.0, 0.0, 27.0]],
        "3 A^2",
    ),
    Case(
        "eigh_matrix_exp_repeated",
        "spectral",
        _eigh_exp,
        D113,
        1,
        [
            [2.718281828459045, 8.154845485377136, -2.170906886841078],
            [8.154845485377136, -5.43656365691809, 17.367255094728623],
            [-2.170906886841078, 17.367255094728623, 40.171073846375336],
        ],
        "sym(W) times the divided differences of exp",
        need="right or loud",
    ),
    Case(
        "eigh_matrix_exp_repeated_dense",
        "spectral",
        _eigh_exp,
        [[2.0, 1.0, 1.0], [1.0, 2.0, 1.0], [1.0, 1.0, 2.0]],
        1,
        [
            [65.67396266277555, 67.46677442641797, 62.276110377201746],
            [67.46677442641797, 50.23161339084707, 64.74849259795893],
            [62.276110377201746, 64.74849259795893, 68.39224449123459],
        ],
        "as above in the eigenbasis; eigenvalues 1, 1, 4, split only by rounding",
        need="right or loud",
    ),
    Case(
        "eigh_projector_on_repeated_pair",
        "spectral",
        _eigh_projector,
        D113,
        1,
        [[0.0, 0.0, 0.125], [0.0, 0.0, -1.0], [0.125, -1.0, 0.0]],
        "I - v3 v3^T",
        need="right, and may warn",
    ),
    Case("eigh_huge_eigenvalues", "spectral", _mixing(1e18), 2.0, 1, 0.072, "t / sqrt(9 + 4 t^2)"),
    Case("svd_rebuild_repeated", "spectral", _svd_rebuild, D113, 1, W3, "U S Vh = X", need="right or loud"),
    Case(
        "svd_rank1_with_repeated_zeros",
        "spectral",
        _svd_rank1,
        [[2.0, 0.0, 0.0], [0.0, 0.0, 0.0], [0.0, 0.0, 0.0]],
        1,
        [[1.0, 2.0, -1.0], [4.0, 0.0, 0.0], [0.5, 0.0, 0.0]],
        "W projected on the tangent space of rank-1 matrices",
    ),
    Case(
        "svd_default_full_matrices",
        "spectral",
        lambda np, x: np.sum(np.linalg.svd(x)[1] ** 4),
        [[1.0, 2.0], [0.0, 1.0], [3.0, -1.0]],
        1,
        [[32.0, 44.0], [-4.0, 24.0], [124.0, -36.0]],
        "4 X X^T X",
    ),
    Case(
        "svd_values_2nd_huge_scale",
        "spectral",
        lambda np, x: (
            np.sum(
                np.linalg.svd(
                    1e160 * (np.array([[3.0, 0.0], [0.0, 1.0]]) + x * np.array([[0.0, 1.0], [0.0, 0.0]])),
                    compute_uv=False,
                )
            )
            * 1e-160
        ),
        3.0,
        2,
        0.128,
        "sqrt(16 + t^2)",
    ),
    Case(
        "eigvals_at_symmetric_matrix",
        "spectral",
        lambda np, x: np.max(np.real(np.linalg.eigvals(x))),
        [[5.0, 2.0], [2.0, 2.0]],
        1,
        [[0.8, 0.4], [0.4, 0.2]],
        "v v^T with v = (2, 1) / sqrt 5",
    ),
    Case(
        "eigvals_complex_2nd",
        "spectral",
        lambda np, x: np.real(np.sum(np.linalg.eigvals(np.array(W2) + x * np.array([[1.0, 1.0], [0.0, 2.0]])) ** 3)),
        0.0,
        2,
        -18.0,
        "tr A^3",
    ),
    Case(
        "qr_wide",
        "qr_cholesky",
        lambda np, x: np.sum(np.array([[1.0, 2.0, 3.0], [0.0, -1.0, 0.5]]) * np.linalg.qr(x)[1] ** 2),
        [[3.0, 1.0, -2.0], [4.0, 2.0, 1.0]],
        1,
        [[5.8592, 5.92, -3.2], [8.1056, 6.56, -0.6]],
        "R^2 entries are (dot with column 0)^2 and (cross with column 0)^2 over |column 0|^2",
    ),
    Case(
        "cholesky_raw_input",
        "qr_cholesky",
        lambda np, x: np.sum(np.array(W2) * np.linalg.cholesky(x)),
        [[4.0, 2.0], [2.0, 10.0]],
        1,
        [[0.5208333333333334, -0.5416666666666666], [-0.5416666666666666, 0.08333333333333333]],
        "the symmetric gradient; finite differences put both off-diagonal halves in [1, 0], which NumPy reads",
    ),
    Case(
        "cholesky_upper",
        "qr_cholesky",
        lambda np, x: np.sum(np.array(W2).T * np.linalg.cholesky(sym(x), upper=True)),
        [[4.0, 2.0], [2.0, 10.0]],
        1,
        [[0.5208333333333334, -0.5416666666666666], [-0.5416666666666666, 0.08333333333333333]],
        "transpose of the lower factor",
    ),
    Case(
        "repeated_index_grad",
        "index_broadcast",
        lambda np, x: np.sum(x[np.array([2, 0, 2, -1])] * np.array([1.0, 10.0, 100.0, 1000.0])),
        [0.5, 1.5, 2.5],
        1,
        [10.0, 0.0, 1101.0],
        "weights add up",
    ),
    Case(
        "broadcast_to_new_axes",
        "index_broadcast",
        lambda np, x: np.sum(np.broadcast_to(x, (2, 3, 2)) ** 2),
        [1.0, -2.0],
        1,
        [12.0, -24.0],
        "6 x.x",
    ),
    Case(
        "broadcast_all_unit_axes",
        "index_broadcast",
        lambda np, x: np.sum((np.array([[[3.0]]]) + x) ** 2),
        [1.0],
        1,
        [8.0],
        "(3 + a)^2",
    ),
    Case(
        "einsum_diagonal_operand",
        "index_broadcast",
        lambda np, x: np.einsum("kk,k->", x, np.array([3.0, -7.0])),
        W2,
        1,
        [[3.0, 0.0], [0.0, -7.0]],
        "weighted trace",
    ),
    Case(
        "einsum_trace_squared",
        "index_broadcast",
        lambda np, x: np.einsum("kk", x) ** 2,
        W2,
        1,
        [[3.0, 0.0], [0.0, 3.0]],
        "2 tr(X) I",
    ),
    Case(
        "convolve_same_even_kernel",
        "index_broadcast",
        lambda np, x: np.sum(np.convolve(x, np.array([2.0, -1.0]), mode="same") * np.array([1.0, 10.0, 100.0])),
        [1.0, 4.0, 9.0],
        1,
        [-8.0, -80.0, 200.0],
        "output is (2a, 2b - a, 2c - b)",
    ),
    Case(
        "max_three_way_tie",
        "ties",
        lambda np, x: 6 * np.max(x),
        [2.0, -1.0, 2.0, 2.0],
        1,
        [2.0, 0.0, 2.0, 2.0],
        "even split",
    ),
    Case(
        "sort_tie_weighted",
        "ties",
        lambda np, x: np.sum(np.sort(x) * np.array([1.0, 10.0, 100.0])),
        [4.0, 1.0, 4.0],
        1,
        [10.0, 1.0, 100.0],
        "stable order (torch with stable=True)",
    ),
    Case(
        "sort_tie_symmetric_loss",
        "ties",
        lambda np, x: np.sum(np.sort(x) ** 3),
        [2.0, -1.0, 2.0],
        2,
        [[12.0, 0.0, 0.0], [0.0, -6.0, 0.0], [0.0, 0.0, 12.0]],
        "sum x^3",
    ),
    Case(
        "clip_edges_smooth_loss",
        "ties",
        lambda np, x: np.sum((np.clip(x, -1.0, 1.0) ** 2 - 1) ** 2),
        [-1.0, 0.5, 1.0, 3.0],
        1,
        [0.0, -1.5, 0.0, 0.0],
        "4 x (x^2 - 1) inside, flat at both edges",
    ),
    Case(
        "clip_traced_bounds",
        "ties",
        lambda np, x: np.sum(np.clip(np.array([-5.0, 0.0, 7.0, 9.0]), x[0], x[1])),
        [-1.0, 2.0],
        1,
        [1.0, 2.0],
        "count clipped at each bound",
    ),
    Case(
        "logsumexp_shifted_tie_hess", "ties", _lse, [900.0, 900.0], 2, [[0.25, -0.25], [-0.25, 0.25]], "diag(p) - p p^T"
    ),
    Case(
        "maxpool_overlapping_hess",
        "ties",
        lambda np, x: np.sum(np.max(np.stack([x[:-1], x[1:]]), axis=0) ** 2),
        [1.0, 6.0, 2.0],
        2,
        [[0.0, 0.0, 0.0], [0.0, 4.0, 0.0], [0.0, 0.0, 0.0]],
        "2 b^2",
    ),
    Case(
        "sigmoid_by_hand_overflow",
        "extremes",
        lambda np, x: np.sum(1 / (1 + np.exp(-x))),
        [-900.0, 0.0, 900.0],
        1,
        [0.0, 0.25, 0.0],
        "s (1 - s), below 1e-390 at the ends",
        need="right or loud",
    ),
    Case("tanh_2nd_tiny", "extremes", lambda np, x: np.tanh(x), 3e-20, 2, -6e-20, "-2 tanh sech^2", atol=0.0),
    Case("tanh_2nd_saturated", "extremes", lambda np, x: np.tanh(x), 800.0, 2, 0.0, "below 1e-690"),
    Case("arcsinh_of_exp", "extremes", lambda np, x: np.arcsinh(np.exp(x)), 400.0, 1, 1.0, "1 / sqrt(1 + e^-2x)"),
    Case(
        "arctan2_tiny_args",
        "extremes",
        lambda np, x: np.arctan2(x[0], x[1]),
        [3e-180, 4e-180],
        1,
        [1.6e179, -1.2e179],
        "(b, -a) / (a^2 + b^2)",
        atol=0.0,
    ),
    Case(
        "norm_underflow",
        "extremes",
        lambda np, x: np.linalg.norm(x),
        [3e-190, -4e-190],
        1,
        [0.6, -0.8],
        "x / |x|; NumPy's own value underflows to 0 here",
    ),
    Case(
        "logaddexp_2nd_far_apart",
        "extremes",
        lambda np, x: np.logaddexp(x, 1.0) + x**2,
        -1000.0,
        2,
        2.0,
        "2 + s (1 - s)",
    ),
    Case(
        "logaddexp_equal_hess",
        "extremes",
        lambda np, x: np.logaddexp(x[0], x[1]),
        [2.5, 2.5],
        2,
        [[0.25, -0.25], [-0.25, 0.25]],
        "diag(p) - p p^T",
    ),
    Case(
        "logaddexp_equal_huge",
        "extremes",
        lambda np, x: np.logaddexp(x[0], x[1]),
        [-1e18, -1e18],
        1,
        [0.5, 0.5],
        "symmetry",
    ),
    Case(
        "logaddexp_dead_path",
        "extremes",
        lambda np, x: np.logaddexp(np.logaddexp(x[0] - INF, x[1] - INF), 3 * x[1]),
        [0.5, 2.0],
        1,
        [0.0, 3.0],
        "3 b",
        need="right or loud",
    ),
    Case("sinc_grad_at_0", "sinc", lambda np, x: np.sinc(x) + 2 * x, 0.0, 1, 2.0, "even function"),
    Case("sinc_2nd_near_0", "sinc", lambda np, x: np.sinc(x), 3e-09, 2, -3.289868133696453, "Taylor series"),
    Case("sinc_4th_near_0", "sinc", lambda np, x: np.sinc(x), 0.0002, 4, 19.48181545997429, "Taylor series"),
    Case(
        "std_squared_constant_input",
        "std_var",
        lambda np, x: np.std(x) ** 2 + x[0],
        [2.0, 2.0, 2.0, 2.0],
        1,
        [1.0, 0.0, 0.0, 0.0],
        "var + a",
    ),
    Case(
        "var_hess_constant_input",
        "std_var",
        lambda np, x: np.var(x),
        [3.0, 3.0],
        2,
        [[0.5, -0.5], [-0.5, 0.5]],
        "(a - b)^2 / 4",
    ),
    Case(
        "complex_abs_of_product",
        "complex",
        lambda np, x: np.abs((x[0] + 1j * x[1]) * (1 + 2j)) ** 2 + np.imag((x[0] + 1j * x[1]) ** 2),
        [3.0, -1.0],
        1,
        [28.0, -4.0],
        "5 (a^2 + b^2) + 2 a b",
    ),
    Case(
        "fft_single_bin",
        "complex",
        lambda np, x: np.imag(np.fft.fft(x)[1]) + 2 * np.real(np.fft.fft(x)[1]),
        [1.0, 5.0, -2.0, 0.5],
        1,
        [2.0, -1.0, -2.0, 1.0],
        "bin 1 is (a - c) + i (d - b)",
    ),
    Case("empty_prod", "empty", lambda np, x: np.prod(x[:0]) * x[1], [2.0, 3.0], 1, [0.0, 1.0], "empty product is 1"),
    Case("empty_tile", "empty", lambda np, x: np.sum(np.tile(x, (0,))) + x[0], [2.0, 3.0], 1, [1.0, 0.0], "a"),
    Case(
        "empty_broadcast",
        "empty",
        lambda np, x: np.sum(x[:, None] * np.ones((2, 0))) + x[1],
        [2.0, 3.0],
        1,
        [0.0, 1.0],
        "b",
    ),
    Case("chain_2500_deep", "graph", _long_chain, 1.0, 1, 1.8409413955834997, "(1 + 2^-12)^2500"),
    Case(
        "hessian_of_linear", "graph", lambda np, x: 2 * x[0] - x[1], [1.0, 2.0], 2, [[0.0, 0.0], [0.0, 0.0]], "linear"
    ),
    Case(
        "matmul_both_traced_3rd",
        "graph",
        lambda np, x: np.sum(x * np.array(W2) @ (x**2 * np.array(SWAP))),
        0.7,
        3,
        15.0,
        "2.5 x^3",
    ),
]
