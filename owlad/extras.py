"""Import an optional package, or say which extra installs it."""

import importlib
from typing import Any

from owlad.errors import MissingExtraError


def require(module: str, extra: str, purpose: str) -> Any:
    """The optional `module`, which `purpose` needs and owlad's `extra` installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise MissingExtraError(
            f"{purpose} needs {package}, which is not installed. Run `pip install {package}`, "
            f'or `pip install ".[{extra}]"` in owlad\'s source folder.'
        ) from error
