"""The ufuncs of `scipy.special`."""

import scipy.special

from owlad.builders.elementwise import elementwise

dawsn = elementwise("dawsn", scipy.special.dawsn, lambda t, c, a: t * (1 - 2 * a * c))
