"""What drivers and `owlad.distributed` tell each other, so that a local choice cannot put ranks out of step."""

import weakref
from contextvars import ContextVar

from owlad.core.level import Level

IN_STEP: "weakref.WeakSet[Level]" = weakref.WeakSet()
"""The levels under which ranks have communicated. There, no choice may depend on one rank's sizes."""

SOLVING: ContextVar[bool] = ContextVar("owlad_solving", default=False)
"""Whether a solver is running. Its steps and its linear systems are one rank's own, so it bars collectives."""
