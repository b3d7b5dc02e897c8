"""Importing this registers every traced form, and so builds every op that an exported module may ask for by label."""

import pkgutil

from owlad.scipy import forms
from owlad.scipy.frame.routing import load_forms

for _module in pkgutil.iter_modules(forms.__path__):
    load_forms(_module.name)
