"""Scripts that were written for python-control, under `traceable`.

python-control's own code is rewritten like any other package's, and so keeps its signatures, names and results. This
folder replaces the few functions that hand numbers to compiled code, take differences, or branch on a coefficient.
It is imported when `traceable` first meets python-control.
"""
