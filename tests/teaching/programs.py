"""Functions to explain."""

import numpy as np

from owlad.builders import build_siao, build_siso

MARKUP = '</script><b id="bold">"a" \\N &amp; $title <!-- é\n'


def textbook(x1, x2):
    return np.log(x1) + x1 * x2 - np.sin(x2)


def logistic(x, r):
    for _ in range(500):
        x = r * x * (1 - x)
    return x


def doubling(label):
    return build_siso(label, lambda a: 2 * a, lambda cp, ap, at: 2 * at, lambda ap, cp, ca: 2 * ca)


def with_markup(p):
    return doubling(MARKUP)(p[MARKUP])  # </li><b id="bold">


sincos = build_siao(
    "sincos",
    lambda a: (np.sin(a), np.cos(a)),
    lambda cp, ap, at: (cp[1] * at, -cp[0] * at),
    lambda ap, cp, ca: cp[1] * ca[0] - cp[0] * ca[1],
)
