"""Headless Chromium, kept to one origin."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.server import PATIENCE

WIDE, NARROW = {"width": 1280, "height": 900}, {"width": 360, "height": 740}
_NAMES = "chromium", "chromium-browser", "google-chrome"
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=1000 * PATIENCE)


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, _NAMES)), None)
    if path is None:
        pytest.skip(f"the page's tests need one of {', '.join(_NAMES)} on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_OFFLINE)
        yield browser
        browser.close()


@contextmanager
def visiting(browser, url, viewport=WIDE, **options):
    """A tab at `url`. A script error, a blocked resource or a request elsewhere fails the test."""
    own = url.partition("#")[0], "data:", "blob:"
    troubles = []

    def note_message(message):
        # A refusal's status is logged as an error too.
        if message.type == "error" and "status of 4" not in message.text:
            troubles.append(message.text)

    with browser.new_context(viewport=viewport, **options) as context:
        context.set_default_timeout(1000 * PATIENCE)
        page = context.new_page()
        page.on("pageerror", lambda error: troubles.append(error.stack))
        page.on("console", note_message)
        page.on("request", lambda sent: sent.url.startswith(own) or troubles.append(sent.url))
        page.goto(url)
        try:
            yield page
        finally:
            assert not troubles


def settle(page):
    page.wait_for_selector("[aria-busy]", state="detached")


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def heat_map(scope):
    """The numbers of each plane that is shown, as text."""
    return scope.locator("table.heat").evaluate_all(
        "tables => tables.map(t => [...t.rows].map(r => [...r.cells].map(c => c.textContent)))"
    )


def pick(page, button, files):
    """Choose files, reaching the chooser by keyboard."""
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).press("Enter")
    chooser.value.set_files(files)


def drag(page, zone, path):
    """Drop a file or a folder from the disk, as a file manager does."""
    target = page.get_by_role("group", name=zone)
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for type in "dragEnter", "dragOver", "drop":
        event = {"type": type, "x": box["x"] + 20, "y": box["y"] + 20, "data": data}
        session.send("Input.dispatchDragEvent", event)


def drop(page, zone, files):
    """`files` are contents by name."""
    transfer = page.evaluate_handle(
        """files => {
          const transfer = new DataTransfer();
          for (const [name, bytes] of files)
            transfer.items.add(new File([new Uint8Array(bytes)], name));
          return transfer;
        }""",
        [[name, list(content)] for name, content in files.items()],
    )
    target = page.get_by_role("group", name=zone, exact=True)
    target.dispatch_event("drop", {"dataTransfer": transfer})


def saved(page, button):
    """The file that a button gives."""
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_bytes()


def uploads(page):
    """Gives a function that lists the fields of each form that the page has sent since."""
    page.evaluate("""() => {
      const send = fetch;
      window.sent = [];
      window.fetch = (url, options) => {
        if (options.body) sent.push([...options.body.keys()]);
        return send(url, options);
      };
    }""")
    return lambda: page.evaluate("sent")
