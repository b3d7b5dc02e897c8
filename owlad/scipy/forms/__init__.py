"""The traced forms of SciPy's functions, written with `covers`.

`forms.<part>` is a module or a package, which is imported when something from `scipy.<part>` is first met.
"""
