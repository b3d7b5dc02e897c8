"""Write the coverage page's list of SciPy's functions, from the table that routes their calls."""

from owlad.scipy.frame.coverage import covered_names

MARK = "<!-- The table of SciPy's functions is written here when the manual is built. -->"


def on_page_markdown(markdown, **context):
    return markdown.replace(MARK, table()) if MARK in markdown else markdown


def table():
    rows = [f"| `{module}` | {' '.join(f'`{name}`' for name in names)} |" for module, names in covered_names().items()]
    return "\n".join(["| Module | Takes traced values |", "|---|---|", *rows])
