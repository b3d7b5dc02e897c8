"""Every example in the README and the manual runs, and prints what its page says it prints.

A page's `python` blocks run in order, in one namespace and an empty folder. A `text` block right
after one is what it must print, with `...` for anything. A `py` block is a fragment, and is not run.
"""

import contextlib
import doctest
import io
import re
import sys
import textwrap
import types
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^(?P<fence> *```+)(?P<language>\w*)[^\n]*\n(?P<body>.*?)^(?P=fence) *$", re.MULTILINE | re.DOTALL)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def examples(text):
    """Each `python` block's first line number, its code, and what it must print (None if unstated)."""
    blocks = list(FENCE.finditer(text))
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        if block["language"] == "python":
            checked = following and following["language"] == "text" and text[block.end() : following.start()].isspace()
            line = text.count("\n", 0, block.start("body")) + 1
            yield line, textwrap.dedent(block["body"]), following["body"] if checked else None


def run(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    with np.printoptions(), np.errstate():
        for line, code, expected in examples(page.read_text(encoding="utf-8")):
            # A real file, so that tracebacks and `explain` can quote it.
            script = folder / f"{page.stem}_line_{line}.py"
            script.write_text(code, encoding="utf-8")
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(compile(code, script, "exec"), vars(module))
            printed = output.getvalue()
            assert expected is None or doctest.OutputChecker().check_output(expected, printed, LOOSELY), (
                f"{page.name}, line {line}: the page says\n{expected}\nbut the block printed\n{printed}"
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page(page, tmp_path, monkeypatch):
    run(page, tmp_path, monkeypatch)


@pytest.mark.parametrize(("claim", "holds"), [("6 and more", True), ("6 ...", True), ("7 ...", False), ("6", False)])
def test_a_page_is_held_to_its_output(claim, holds, tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    blocks = [("python", "x = 2"), ("py", "not code"), ("python", "print(3 * x, 'and more')"), ("text", claim)]
    page.write_text("\n".join(f"```{language}\n{body}\n```\n" for language, body in blocks))
    with contextlib.nullcontext() if holds else pytest.raises(AssertionError, match="line 10"):
        run(page, tmp_path, monkeypatch)
