"""Outside test data, which lives beside the repository and is skipped where it is absent."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT.parent / "shared"


def path(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is outside data, and is not beside this checkout")
    return FOLDER / name
