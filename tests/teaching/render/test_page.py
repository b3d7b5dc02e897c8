"""The page, in headless Chromium."""

from owlad.teaching import explain
from tests.teaching.programs import MARKUP, logistic, textbook, with_markup


def column(page, kind):
    return page.locator(f".box .{kind}").all_text_contents()


def test_stepping_through_both_sweeps(visit):
    page = visit(explain(textbook, 2, 5).to_html())
    assert column(page, "value") == [""] * 7
    for _ in range(7):
        page.keyboard.press("ArrowRight")
    assert column(page, "value") == ["2", "5", "0.69315", "10", "10.693", "-0.95892", "11.652"]
    assert column(page, "derivative") == [""] * 7

    adjoints_of_x1 = []
    for _ in range(6):
        page.get_by_role("button", name="Next").click()
        adjoints_of_x1.append(column(page, "derivative")[0])
    assert adjoints_of_x1 == ["", "", "", "", "5", "5.5"]
    assert "x̄1 += v̄1 / x1" in page.inner_text("#working")
    assert "5 + 0.5 = 5.5" in page.inner_text("#working")
    assert page.locator(".edge.current").get_attribute("data-edge") == "0,2"
    assert "np.log(x1)" in page.inner_text("#source .current")

    page.keyboard.press("ArrowLeft")
    assert column(page, "derivative")[0] == "5"
    page.keyboard.press("End")
    assert page.locator("td.derivative").all_text_contents() == ["5.5", "1.7163", "1", "1", "1", "-1", "1"]
    page.keyboard.press("Home")
    assert column(page, "derivative") == [""] * 7


def test_forward_mode_has_a_sweep_for_each_input(visit):
    page = visit(explain(textbook, 2, 5, mode="forward").to_html())
    for sweep, slope in (("d/dx1", "5.5"), ("d/dx2", "1.7163")):
        page.get_by_role("button", name=sweep).click()
        page.locator(".box.result").click()
        assert column(page, "derivative")[-1] == slope


def test_a_cut_program_follows_the_current_step(visit):
    page = visit(explain(logistic, 0.3, 2.5).to_html())
    page.get_by_role("button", name="Reverse sweep").click()
    box, canvas = page.locator(".box.current").bounding_box(), page.locator("#canvas").bounding_box()
    assert canvas["y"] <= box["y"] <= canvas["y"] + canvas["height"] - box["height"]
    page.keyboard.press("End")
    assert column(page, "derivative")[1] == "0.16"


def test_names_labels_and_source_stay_text(visit, monkeypatch):
    monkeypatch.setattr(with_markup, "__name__", MARKUP)
    explanation = explain(with_markup, {MARKUP: 1.0})
    page = visit(explanation.to_html())
    page.get_by_role("button", name="Reverse sweep").click()
    page.keyboard.press("ArrowRight")
    assert page.locator("b").count() == 0
    assert page.text_content("#heading") == explanation.steps[1].title
    assert page.text_content("h1").startswith(MARKUP.strip())
    assert page.text_content("#source code") == explanation.steps[1].code


def test_two_explanations_in_one_notebook(visit):
    page = visit(explain(textbook, 2, 5)._repr_html_() + explain(with_markup, {MARKUP: 1.0})._repr_html_())
    first, second = (page.frame_locator(f"iframe >> nth={i}") for i in (0, 1))
    first.get_by_role("button", name="Next").click()
    assert [frame.locator("#position").inner_text()[0] for frame in (first, second)] == ["1", "0"]
    assert page.locator("b").count() == 0


def test_the_page_is_written_to_a_path(tmp_path):
    assert explain(textbook, 2, 5).to_html(tmp_path / "a.html") == (tmp_path / "a.html").read_text()
