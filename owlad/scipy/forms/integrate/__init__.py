"""The traced forms of `scipy.integrate`."""

from owlad.scipy.forms.integrate import integrals, ivp, odeint, samples

__all__ = ["integrals", "ivp", "odeint", "samples"]
