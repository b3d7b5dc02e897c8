"""A count of what jit builds."""

import pytest

from owlad.compiler.runtime.backends import BACKENDS


@pytest.fixture
def builds(monkeypatch):
    """The listings that the NumPy backend has been asked to build."""
    listings, build = [], BACKENDS["numpy"]
    monkeypatch.setitem(BACKENDS, "numpy", lambda listing: listings.append(listing) or build(listing))
    return listings
