"""Headless Chromium, which opens only local files."""

import shutil

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens some HTML, and afterwards checks that it loaded nothing else and logged no error."""
    page, file, requests, errors = browser.new_page(offline=True), tmp_path / "page.html", [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    def visit(html, size=(1280, 720)):
        file.write_text(html, encoding="utf-8")
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.goto(file.as_uri())
        return page

    yield visit
    page.close()
    assert (set(requests), errors) == ({file.as_uri()}, [])
