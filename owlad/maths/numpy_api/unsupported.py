"""The functions of NumPy that take floats and have no derivative, each with what to do instead."""

import numpy as np

from owlad.tracing.registry import REMEDIES

for _function in (np.save, np.savez, np.savez_compressed, np.savetxt):
    REMEDIES[_function] = "A file cannot hold one. Save owlad.stop_gradient(x), or return x and save it afterwards."

for _packing in (np.packbits, np.unpackbits):
    REMEDIES[_packing] = "It cannot be batched or compiled either. Return the integers, and call it afterwards."
