"""Fixtures that open a report in Chromium."""

import pytest
from playwright.sync_api import sync_playwright

from tests.workflows.reporting.common import require_program

OFFLINE_FLAGS = (
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        executable_path = require_program("chromium")
        with playwright.chromium.launch(
            executable_path=executable_path, args=OFFLINE_FLAGS
        ) as chromium:
            yield chromium


@pytest.fixture
def page(browser):
    """A browser tab. An exception in the report's script fails the test."""
    errors = []
    with browser.new_context() as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error.stack))
        yield tab
    assert not errors
