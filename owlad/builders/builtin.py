"""The builders for owlad's own ops. These ops are registered by label, and skip the checks on users' rules."""

import functools
from typing import TypeVar, cast

from owlad.builders import build, shorthands
from owlad.core.spec import Function

Builder = TypeVar("Builder", bound=Function)


def _own(builder: Builder) -> Builder:
    return cast(Builder, functools.partial(builder, builtin=True))


build_siso = _own(build.build_siso)
build_siao = _own(build.build_siao)
build_piso = _own(build.build_piso)
build_aiso = _own(build.build_aiso)
build_op = _own(build.build_op)
elementwise = _own(shorthands.elementwise)
linear = _own(shorthands.linear)
