"""The forms of `scipy.spatial`: distances and rotations."""

from owlad.scipy.forms.spatial import distance, rotation, slerp  # noqa: F401
