"""The page on a projector, on a phone and in a notebook."""

import re

import numpy as np
import pytest

import owlad
from owlad.teaching import explain
from tests.shared import ROOT
from tests.teaching.programs import MARKUP, PLANT, WEIGHTS, doubling, logistic, looped, lqr_cost, network, textbook

PROJECTOR, PHONE = (1280, 720), (375, 667)

# Goes through every frame, and lists what a reader could not read.
FAULTS = """(whole) => {
  const faults = new Set();
  const within = (item, area) => {
    const box = item.getBoundingClientRect();
    return box.left >= area.left - 1 && box.right <= area.right + 1
      && box.top >= area.top - 1 && box.bottom <= area.bottom + 1;
  };
  const screen = { left: 0, right: innerWidth, top: all("header")[0].offsetHeight, bottom: innerHeight };
  const inSight = (box) => within(box, screen) && within(box, box.closest("#canvas, #dock").getBoundingClientRect());
  for (let i = 0; i <= last; i++) {
    go(i);
    const check = (holds, what) => holds || faults.add(`${what} at ${frames[i].heading}`);
    for (const box of all("#canvas .box.current, #canvas .box.operand")) {
      const copies = all(`.box[data-step="${box.dataset.step}"]:not(.sliced)`);
      check(copies.some(inSight), `${box.title} is out of sight`);
      const lines = all(".value, .derivative", box);
      check(lines.every((line) => line.scrollWidth <= line.clientWidth), `a number of ${box.title} is cut`);
      check(box.scrollHeight <= box.clientHeight, `${box.title} is too low`);
    }
    const area = whole ? screen : { ...screen, bottom: Infinity };
    check(all("#narration .word, #prose").every((word) => within(word, area)), "the working is clipped");
    check(document.documentElement.scrollWidth <= innerWidth, "the page is too wide");
  }
  for (const item of all("body :not(script, svg, svg *)")) {
    const size = parseFloat(getComputedStyle(item).fontSize) * (item.closest("#drawing") ? zoom.now : 1);
    if (item.textContent && size < 14) faults.add(`${item.textContent} has ${size}px`);
  }
  return [...faults];
}"""

WIDE = {"質量と減衰と剛性の係数" * 4: 2.0, "a_long_name_" * 8: 3.0}

LESSONS = {
    "lqr": lambda: explain(lqr_cost, *PLANT),
    "four states": lambda: explain(lqr_cost, np.eye(4, k=1) - np.eye(4), np.ones((4, 2)), np.eye(4), np.eye(2)),
    "network": lambda: explain(network, *WEIGHTS),
    "loop": lambda: explain(logistic, 0.3, 2.5, max_steps=24),
    "nested": lambda: explain(owlad.diff(lambda x: x * np.sin(x)), 1.0, mode="forward"),
    "wide names": lambda: explain(lambda p: np.divide(*p.values()), WIDE),
}


@pytest.mark.parametrize("lesson", LESSONS)
def test_every_step_can_be_read(visit, lesson):
    page = visit(LESSONS[lesson]().to_html(), PROJECTOR)
    assert page.evaluate(FAULTS, True) == []
    page.set_viewport_size({"width": PHONE[0], "height": PHONE[1]})
    assert page.evaluate(FAULTS, False) == []


def test_a_box_has_whole_numbers_or_the_shape(visit):
    page = visit(explain(lambda x, y, z: x * y[0] * z[0, 0], -1.851e-26, np.full(2, 1.2345e-100), np.eye(3)).to_html())
    page.keyboard.press("End")
    values = page.locator(".box.input .value").all_text_contents()
    assert [re.sub(r"\s+", " ", text) for text in values] == [
        "-1.851e-26",
        "[1.2345e-100, 1.2345e-100]",
        "shape (3, 3)",
    ]


def test_opening_a_loop_zooming_and_clicking(visit):
    page = visit(explain(looped, 0.3, 2.5, max_steps=12).to_html())
    page.get_by_role("button", name="Reverse sweep").click()
    page.locator(".box.input").nth(1).click()
    assert page.inner_text("#sweeps [aria-current=true]") == "Reverse sweep"
    assert "r̄ is now 0 + 0.192 = 0.192" in page.inner_text("#working")

    page.get_by_role("button", name="Open the loop").click()
    assert page.inner_text("#working").strip() == "v̄1 = 1.2"
    assert page.evaluate(FAULTS, True) == []
    page.get_by_role("button", name="Reverse sweep").click()
    widths = []
    for key in ("ArrowRight", "+", "-", "0"):
        page.keyboard.press(key)
        widths.append(page.locator("#canvas .box.current").bounding_box()["width"])
    assert widths[1] == pytest.approx(1.25 * widths[0]) and widths[2] == pytest.approx(widths[0])
    assert page.evaluate("canvas.scrollHeight <= canvas.clientHeight")

    page.keyboard.press("Escape")
    assert page.inner_text("#heading") == "v1 = fori_loop(0, 200, <lambda>, x) with r"
    assert page.locator("#canvas .box").count() == 4


def test_on_a_phone_arrows_scroll_the_table_and_next_comes_back_to_the_graph(visit):
    page = visit(explain(textbook, 2, 5).to_html(), PHONE)
    page.focus("#table")
    page.keyboard.press("ArrowRight")
    for _ in range(100):  # The scrolling is animated.
        if page.evaluate("byId('table').scrollLeft"):
            break
        page.wait_for_timeout(50)
    assert page.evaluate("[byId('table').scrollLeft > 0, scrollY > 0, position]") == [True, True, 0]
    page.get_by_role("button", name="Next").click()
    assert page.evaluate("[scrollY, position]") == [0, 1]


def test_markup_inside_a_loop_stays_text(visit):
    def body(i, x):
        return doubling(f"</template>{MARKUP}")(x)

    body.__name__ = MARKUP
    page = visit(explain(lambda x: owlad.fori_loop(0, 1, body, x), 1.0).to_html())
    page.locator(".box.result").dblclick()
    assert MARKUP.strip() in page.text_content("h1") and MARKUP.strip() in page.text_content("#table")
    assert page.locator("b").count() == 0


def test_right_to_left_names_keep_their_places(visit):
    page = visit(explain(eval("lambda \u05d0, \u05d1: \u05d0**\u05d1"), 2.0, 3.0).to_html())
    page.locator(".box.result").click()
    lefts = """(item) => ["\\u05d0", "\\u05d1"].map((letter) => {
      const range = new Range(), text = item.firstChild, at = text.data.indexOf(letter);
      range.setStart(text, at);
      range.setEnd(text, at + 1);
      return range.getBoundingClientRect().left;
    })"""
    for place in (".box.result .name", "#heading .word:last-child", "tr.current .expression"):
        base, exponent = page.locator(place).evaluate(lefts)
        assert base < exponent


def test_a_notebook_run_by_a_kernel_shows_the_page_with_the_cells_lines(visit, tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    pytest.importorskip("ipykernel")
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    cells = [
        "import numpy as np\nimport owlad",
        "def cost(a):\n    X = owlad.linalg.care(a, 1, 1, 1)\n    return np.trace(X)",
        "owlad.explain(cost, 0.0)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, timeout=120, kernel_name="python3").execute(cwd=str(ROOT))
    (output,) = notebook.cells[-1].outputs
    assert re.search(r"care\(a, 1, 1, 1\) .* X = owlad.linalg.care", output.data["text/plain"])

    frame = visit(output.data["text/html"]).frame_locator("iframe")
    frame.get_by_role("button", name="End").click()
    # X = a + √(a² + 1), whose slope at 0 is 1.
    assert frame.locator("#working").inner_text().strip() == "a\u0304 = 1"
    assert frame.locator("#source code").all_text_contents()[-1] == "return np.trace(X)"
