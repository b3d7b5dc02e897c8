"""See how a derivative is computed: as a table, as a graph, or as a page to step through."""

from owlad.teaching.explanation import Explanation, explain
from owlad.teaching.steps import Step

__all__ = ["Explanation", "Step", "explain"]
