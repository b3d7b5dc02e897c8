"""Keep the module paths that users' stored files spell out, although the definitions have moved.

A pickle names each class and function by the module that defined it, and so does a module from
`Graph.source("numpy")`. These are the paths of release 0.1.0.
"""

import sys
from types import ModuleType

# For each package: former modules that held the classes of results and of ops' keywords, with their present names.
_RENAMED = {
    "owlad.linalg": {
        "determinants": "direct.determinants",
        "factors": "direct.qr_lu",
        "eigen": "spectral.eig",
        "hermitian": "spectral.eigh",
        "singular": "spectral.svd",
    },
    "owlad.nn": {"windows": "conv.windows", "attend.problem": "attend.operands", "attend.interface": "attend.api"},
    "owlad.control": {"reports": "report.tables"},
}

# For each package: the other former modules that defined some of its public names.
_DISSOLVED = {
    "owlad": (
        "builders.forward builders.manual builders.reverse transforms.batching transforms.checkpoints "
        "transforms.checks transforms.debugging transforms.gradients transforms.jacobians transforms.series "
        "transforms.tensors"
    ),
    "owlad.maths": "diagonals dtypes joining logic piecewise products reductions shapes",
    "owlad.compiler": "graph jitting numpy_source",
    "owlad.linalg": (
        "definite functions inputs leastsquares lyapunov_equations products riccati solves sylvester_equation"
    ),
    "owlad.nn": "convolution layers losses pooling resizing",
    "owlad.solvers": "odes roots",
    "owlad.control": "analysis connections design gramians margins models peaks plots responses stability systems",
    "owlad.distributed": "parallel world",
}


def keep_former_names(package: str) -> None:
    """Make the former modules of `package` importable. The package calls this after its own imports."""
    for former, present in _RENAMED.get(package, {}).items():
        module = sys.modules[f"{package}.{former}"] = sys.modules[f"{package}.{present}"]
        parent, _, name = f"{package}.{former}".rpartition(".")
        setattr(sys.modules[parent], name, module)
    names = vars(sys.modules[package])
    public = {name: names[name] for name in names["__all__"]}
    for former in _DISSOLVED[package].split():
        path = f"{package}.{former}"
        vars(sys.modules.setdefault(path, ModuleType(path))).update(public)  # A folder may have that name now.
