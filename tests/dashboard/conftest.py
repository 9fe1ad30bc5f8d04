import shutil
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, a blocked style, or a request to anywhere else."""
    errors, addresses, visited = [], [], set()
    with closing(browser.new_page()) as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console", lambda line: "Content Security" in line.text and errors.append(line.text)
        )
        page.on("request", lambda request: addresses.append(request.url))
        page.on("framenavigated", lambda frame: visited.add(urlsplit(frame.url).netloc))
        yield page
    assert not errors
    assert {urlsplit(address).netloc for address in addresses} == visited
