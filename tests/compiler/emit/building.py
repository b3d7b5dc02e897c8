"""Build several exports in one file, under strict warnings, and call them."""

import ctypes
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from owlad.transforms.trees import flatten
from tests.compiler.support import CUDA_ON_CPU

WARNINGS = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
MOCK = " ".join(CUDA_ON_CPU)


def require(program):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")


def run_compiler(command, folder, text, *options, suffix=".c"):
    """Compile `text` with a `command` such as "gcc -O2". Gives the finished process and the path of its product."""
    compiler, *flags = command.split()
    require(compiler)
    code = Path(tempfile.mkdtemp(dir=folder), "exports" + suffix)
    code.write_text(text)
    product = code.with_suffix(".out")
    return subprocess.run([compiler, *flags, code, "-o", product, *options], capture_output=True, text=True), product


def build(sources, command, folder):
    """By name, a function ``call(args, like)`` for each of the `sources`, which gives its outputs."""
    text = "\n".join(sources.values())
    if "-x c++" in command and MOCK not in command:
        text = f'#include <math.h>\nextern "C" {{\n{text}}}\n'
    done, product = run_compiler(command, folder, text, *WARNINGS, "-shared", "-fPIC", "-lm")
    assert done.returncode == 0, done.stderr[:3000]
    library = ctypes.CDLL(str(product))
    return {name: _caller(library[name], source) for name, source in sources.items()}


def _caller(function, source):
    size = re.search(r"\((\d+) bytes\)", source)

    def call(args, like, status=0):
        inputs = [np.array(x, order="C") for x in flatten(args)[0]]
        outputs = [np.empty_like(y, order="C") for y in flatten(like)[0]]
        work = np.full(int(size[1]) // 8 + 9 if size else 0, np.nan)
        assert function(*[ctypes.c_void_p(x.ctypes.data) for x in (*inputs, *outputs, work)]) == status
        return outputs

    return call


def check_with_nvcc(sources, folder):
    strict = "nvcc -c -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror"
    done, _ = run_compiler(strict, folder, "\n".join(sources.values()), suffix=".cu")
    assert done.returncode == 0, done.stderr[:3000]
