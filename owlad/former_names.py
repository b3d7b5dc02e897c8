"""Keep the module paths that users' stored files spell out, although the classes have moved.

A module from `Graph.source("numpy")` imports the classes of its ops' keywords by path, and so does a pickle.
"""

import importlib
import sys


def keep_former_names(package: str, homes: dict[str, str]) -> None:
    """Make each former module of `package` another name for the one that now holds its classes."""
    for former, home in homes.items():
        module = sys.modules[f"{package}.{former}"] = importlib.import_module(f"{package}.{home}")
        parent, _, name = f"{package}.{former}".rpartition(".")
        setattr(sys.modules[parent], name, module)
