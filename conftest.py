"""Settings for the whole suite, the docstrings' examples included."""

import importlib.util
import os
import tempfile
from pathlib import Path

# Two workers share the machine, and no test may touch the user's compile cache.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
_cache = tempfile.TemporaryDirectory(prefix="owlad-tests-")
os.environ["OWLAD_CACHE_DIR"] = _cache.name

import hypothesis  # noqa: E402

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")

# These modules offer SciPy's functions, with SciPy's docstrings and examples.
collect_ignore = ["owlad/scipy/sparse", "owlad/scipy/spatial"]
collect_ignore += [str(path) for path in Path(__file__).parent.glob("owlad/scipy/[!_]*.py")]
collect_ignore += [] if importlib.util.find_spec("control") else ["owlad/control/scripts"]
