"""Lay out a table: a heading, rows of text of which the first has the titles, and a note."""

import html


def as_text(heading: str, rows: list[list[str]], note: str) -> str:
    """The table in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for label, *cells in rows]
    return "\n".join([heading, *lines, note]).rstrip()


def as_html(heading: str, rows: list[list[str]], note: str) -> str:
    """The table for a notebook."""

    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    footer = f"<tfoot>{line('td', [note])}</tfoot>" if note else ""
    # The classes keep a notebook's MathJax away from names that contain dollar signs.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(heading)}</caption>'
        f"<thead>{line('th', rows[0])}</thead><tbody>{''.join(line('td', row) for row in rows[1:])}</tbody>"
        f"{footer}</table>"
    )
