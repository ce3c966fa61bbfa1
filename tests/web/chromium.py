"""Chromium, kept to loopback."""

from contextlib import contextmanager

from playwright.sync_api import expect

expect.set_options(timeout=60_000)

# Left alone, Chromium asks Google for updates and about every form. With these, no name resolves.
LOOPBACK_ONLY = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def signed_in(browser, server, **options):
    """A page. Any error in its console fails the test, a breach of the content security policy included."""
    errors = []
    with browser.new_context(base_url=server.url, **options) as context:
        context.request.get(server.link, max_redirects=0)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        yield page
    assert errors == []
