"""`traceable` reaches the code behind each of Python's constructs."""

import pytest

from tests.rewriting.programs import PROGRAMS
from tests.rewriting.support import check


@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)
def test_a_program_is_differentiated_as_written(f):
    check(f)
