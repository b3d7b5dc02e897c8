"""The forms of `scipy.spatial`: distances and rotations."""

from owlad.scipy.forms.spatial import distance, rotation  # noqa: F401
