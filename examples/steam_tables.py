"""Compute water's properties from the Hessian of a published model, which is used as it was written.

IAPWS-95 gives the Helmholtz energy a(T, ρ) of water, in 56 terms. Every other property is a derivative of it. The
`chemicals` package codes the energy with `math.exp` and `math.log`, and has thousands of lines for its derivatives.
Here owlad takes them from the energy alone, and the package's own results are the check.
"""

import numpy as np
from chemicals import iapws

import owlad

STATES = [(300.0, 996.556), (500.0, 4.532), (647.0, 358.0), (900.0, 870.769)]  # In K and kg/m³.
NAMES = ["pressure (Pa)", "entropy (J/kg/K)", "cv (J/kg/K)", "cp (J/kg/K)", "speed of sound (m/s)"]


def helmholtz(state):
    """The Helmholtz energy, in J/kg."""
    temperature, density = state
    tau, delta = iapws.iapws95_Tc / temperature, density / iapws.iapws95_rhoc
    return iapws.iapws95_R * temperature * (iapws.iapws95_A0(tau, delta) + iapws.iapws95_Ar(tau, delta))


def properties(temperature, density):
    """The properties in `NAMES`, from the first and second derivatives of the energy."""
    energy, state = owlad.traceable(helmholtz), np.array([temperature, density])
    a_t, a_d = owlad.grad(energy)(state)
    (a_tt, a_td), (_, a_dd) = owlad.hessian(energy)(state)
    dp_dd, dp_dt = 2 * density * a_d + density**2 * a_dd, density**2 * a_td
    cv = -temperature * a_tt
    cp = cv + temperature * dp_dt**2 / (density**2 * dp_dd)
    return np.array([density**2 * a_d, -a_t, cv, cp, np.sqrt(dp_dd * cp / cv)])


def published(temperature, density):
    """The same, from the derivatives that the package has written out."""
    pressure = iapws.iapws95_P(temperature, density)
    _, _, entropy, _, cv, cp, sound, *_ = iapws.iapws95_properties(temperature, pressure)
    return np.array([pressure, entropy, cv, cp, sound])


def main():
    """Print the properties at each state, and return their largest relative difference from the package's."""
    ours, theirs = (np.array([f(*state) for state in STATES]) for f in (properties, published))
    print(f"{'T (K), ρ (kg/m³)':22}", *(f"{f'{t:g}, {d:g}':>14}" for t, d in STATES))
    for name, row in zip(NAMES, ours.T, strict=True):
        print(f"{name:22}", *(f"{value:14.7g}" for value in row))
    error = np.max(np.abs(ours / theirs - 1))
    print(f"\nThe package's own derivatives agree to {error:.0e}.")
    return error


if __name__ == "__main__":
    main()
