"""Quote the source in the manual, as it stands when the manual is built.

A line that holds only a link such as [`Tape.apply`](../owlad/modes/reverse.py) becomes that
definition's code. Other links out of the manual become plain text. Both still work as links in
the repository, and both fail the build if their target is gone.
"""

import ast
import re
import textwrap
from pathlib import Path

from mkdocs.exceptions import PluginError

DOCS = Path(__file__).resolve().parent.parent
QUOTE = re.compile(r"^\[`([\w.]+)`\]\((\.\./\S+\.py)\)$", re.MULTILINE)
UPWARD_LINK = re.compile(r"\[([^\]]+)\]\((\.\./[^)#\s]*)[^)]*\)")


def on_page_markdown(markdown, page, **context):
    folder = Path(page.file.abs_src_path).parent

    def existing(link):
        path = (folder / link).resolve()
        if not (path.is_relative_to(DOCS) or path.exists()):
            raise PluginError(f"{page.file.src_uri} links to {link}, which does not exist.")
        return path

    markdown = QUOTE.sub(lambda found: quote(existing(found[2]), found[1]), markdown)
    return UPWARD_LINK.sub(lambda found: found[0] if existing(found[2]).is_relative_to(DOCS) else found[1], markdown)


def quote(path, name):
    """The definition or assignment of a dotted `name`, as a code block with its own line numbers."""
    text = path.read_text(encoding="utf-8")
    node = ast.parse(text)
    for part in name.split("."):
        node = next((child for child in node.body if part in _names(child)), None)
        if node is None:
            raise PluginError(f"The manual quotes {name}, which {path.name} no longer defines.")
    code = textwrap.dedent("\n".join(text.split("\n")[node.lineno - 1 : node.end_lineno]))
    return f'````py title="{path.relative_to(DOCS.parent).as_posix()}" linenums="{node.lineno}"\n{code}\n````'


def _names(node):
    targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
    return [getattr(node, "name", None), *(getattr(target, "id", None) for target in targets)]
