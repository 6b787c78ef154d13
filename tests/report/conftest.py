import shutil

import pytest


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        yield launched
        launched.close()


@pytest.fixture(scope="session")
def awkward_labels():
    """Text that HTML, JavaScript, Plotly, Markdown, Mermaid or DOT would read as syntax."""
    return [
        "<b>bold</b>", "</script><i>x", '<img src=x onerror="window.ran=1">', 'say "hi"', "it's", "a]b[c", "(x)",
        "{y}", "a|b", "end", "graph", "subgraph", "click s0", "direction TB", "a --> b", "%% note", "%%{init: {}}%%",
        "&amp; &lt;", "#35;", "style a:#f;", "back\\slash\\", "\\N \\n", "**strong** _em_", "`code`", "1. first",
        "- item", "---", "# head", "$$x^2$$", "fa:fa-car", "www.example.org", "ﬂ°°60¶ß", "é 状態", "%{y}", "<!--",
        "{{ 7 * 7 }}", "(1, 2)", "-3",
    ]  # fmt: skip
