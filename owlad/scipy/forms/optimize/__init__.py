"""The traced forms of `scipy.optimize`."""
