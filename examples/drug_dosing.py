"""Fit a drug's absorption lag to blood samples taken over repeated doses, with error bars from the Hessian.

Each tablet starts to reach the blood a while after it is swallowed. So the model's input jumps, at times that move with
a fitted parameter. `odeint` finds those jumps from the comparison in the code, and their terms are in the gradient and
in the Hessian.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import scipy.optimize

import owlad
from owlad.solvers import odeint

DOSE = 100.0  # mg
DOSE_TIMES = np.array([0.0, 8.0, 16.0])  # h
SAMPLE_TIMES = (DOSE_TIMES[:, None] + [1.0, 1.25, 1.5, 2, 3, 4, 6, 7.9]).ravel()
NOISE = 0.08  # mg/L

NAMES = "lag (h)", "absorption (1/h)", "clearance (L/h)", "volume (L)"
TRUE = np.array([0.75, 1.3, 5.0, 30.0])
GUESS = np.array([0.4, 0.9, 4.0, 25.0])


def concentration(parameters, times):
    """One compartment, with first-order absorption and elimination."""
    lag, absorption, clearance, volume = parameters

    def rate(amount, t):
        since = t - DOSE_TIMES - lag
        inflow = np.where(since > 0, DOSE * absorption * np.exp(-absorption * since), 0.0)
        return inflow.sum() - clearance / volume * amount

    return odeint(rate, 0.0, np.append(0.0, times), rtol=1e-8, atol=1e-8)[1:, 0] / volume


def negative_log_likelihood(log_parameters, measured):
    return 0.5 * np.sum(((concentration(np.exp(log_parameters), SAMPLE_TIMES) - measured) / NOISE) ** 2)


def fit(measured):
    """The estimates and their covariance."""

    def residuals(log_parameters):
        return concentration(np.exp(log_parameters), SAMPLE_TIMES) - measured

    jacobian = owlad.jacobian(residuals, mode="forward")
    best = scipy.optimize.least_squares(residuals, np.log(GUESS), jacobian, xtol=1e-5).x
    estimates, information = np.exp(best), owlad.hessian(negative_log_likelihood)(best, measured)
    return estimates, np.outer(estimates, estimates) * np.linalg.inv(information)


def plot(measured, estimates, covariance):
    times = np.linspace(0, 24, 481)[1:]
    curve, slopes = concentration(estimates, times), owlad.jacobian(concentration, mode="forward")(estimates, times)
    spread = 2 * np.sqrt(np.sum(slopes @ covariance * slopes, axis=1))
    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(6.5, 5), height_ratios=(2, 1), layout="constrained")
    top.fill_between(times, curve - spread, curve + spread, alpha=0.3, linewidth=0, label="± 2 standard errors")
    top.plot(times, curve, linewidth=1, label="fitted model")
    top.errorbar(SAMPLE_TIMES, measured, NOISE, fmt="k.", linewidth=0.8, label="samples")
    top.plot(DOSE_TIMES, np.zeros_like(DOSE_TIMES), "C3^", label="doses")
    top.set(ylabel="concentration (mg/L)", title=f"lag = {estimates[0]:.3f} ± {np.sqrt(covariance[0, 0]):.3f} h")
    top.legend(loc="lower right", bbox_to_anchor=(1, 0.08), ncols=2, fontsize=8)
    bottom.plot(times, slopes[:, 0])
    bottom.set(xlabel="time (h)", ylabel="∂ concentration / ∂ lag")
    Path("out").mkdir(exist_ok=True)
    figure.savefig("out/drug_dosing.png", dpi=110)


def main():
    measured = concentration(TRUE, SAMPLE_TIMES) + np.random.default_rng(0).normal(0, NOISE, SAMPLE_TIMES.shape)
    estimates, covariance = fit(measured)
    for name, estimate, error, true in zip(NAMES, estimates, np.sqrt(np.diag(covariance)), TRUE, strict=True):
        print(f"{name:>16}: {estimate:.3f} ± {error:.3f} (true value {true})")
    plot(measured, estimates, covariance)
    return measured, estimates, covariance


if __name__ == "__main__":
    main()
