"""A real browser, which may ask for nothing but the file."""

import os
import shutil

import pytest

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
]


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("RLTAB_TEST_BROWSER") or shutil.which("chromium")
    if path is None:
        pytest.skip("install chromium, or name a browser in RLTAB_TEST_BROWSER")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Open a file, and fail if it asks for anything else or raises an error."""
    trouble, pages = [], []

    def opened(file, **settings):
        page = browser.new_context(offline=True, **settings).new_page()
        page.on(
            "request",
            lambda asked: (
                (asked.url.startswith(file.parent.as_uri()) and asked.is_navigation_request())
                or trouble.append(asked.url)
            ),
        )
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.goto(file.as_uri())
        pages.append(page)
        return page

    yield opened
    for page in pages:
        page.context.close()
    assert not trouble
