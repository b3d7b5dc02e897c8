"""jit's CUDA backend: build a graph's kernels with nvcc, and call their host function."""

import ctypes
import functools
import shutil
from collections.abc import Sequence

import numpy as np

from owlad.compiler.emit import cuda_file
from owlad.compiler.graph.nodes import Listing
from owlad.compiler.runtime.libraries import load
from owlad.compiler.runtime.statuses import error_for
from owlad.core.spec import Function, Value
from owlad.errors import CompileError


@functools.cache
def _compute_capability() -> str | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    major, minor = ctypes.c_int(), ctypes.c_int()
    # 75 and 76 are CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.
    if driver.cuInit(0) or any(
        driver.cuDeviceGetAttribute(ctypes.byref(x), key, 0) for x, key in ((major, 75), (minor, 76))
    ):
        return None
    return f"{major.value}{minor.value}"


def toolchain() -> list[str]:
    """The command that builds a library for this machine's GPU."""
    capability, nvcc = _compute_capability(), shutil.which("nvcc")
    if capability is None:
        raise CompileError(
            'jit: backend="cuda" needs an NVIDIA GPU and its driver, and none was found. Use backend="c", '
            'or take the kernels elsewhere with owlad.trace(f, x).source("cuda").'
        )
    if nvcc is None:
        raise CompileError('jit: backend="cuda" needs nvcc on the PATH. Install the CUDA toolkit, or use backend="c".')
    return [nvcc, "-O3", "-shared", "-Xcompiler", "-fPIC", "--fmad=false", f"-arch=sm_{capability}"]


def function(listing: Listing) -> Function:
    """The graph as a function from plain values to a list of them, run on the GPU."""
    # The library contains CUDA's runtime, which keeps state in the driver. So it is never unloaded.
    entry = load(cuda_file.standalone(listing, "owlad_run"), toolchain(), suffix=".cu", permanent=True).owlad_run

    def run(*values: Value) -> Sequence[Value]:
        inputs = [np.require(x, node.dtype, ["C", "A"]) for x, node in zip(values, listing.inputs, strict=True)]
        outputs = [np.empty(node.shape, node.dtype) for node in listing.outputs]
        status = entry(*[ctypes.c_void_p(x.ctypes.data) for x in inputs + outputs])
        if status < 0:
            raise CompileError(f"jit: CUDA failed with cudaError_t {-status} (2 is a lack of GPU memory).")
        if status:
            raise error_for(status)
        return [y if y.shape else y[()] for y in outputs]

    return run
