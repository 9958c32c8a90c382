"""Every page of the built book in Chromium, with the local MathJax that .ci/run installs."""

import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
SITE, MATHJAX = ROOT / "_build/html", ROOT / "_build/node_modules/mathjax"
TOC = yaml.safe_load((ROOT / "_toc.yml").read_text())
PAGES = [TOC["root"], *(chapter["file"] for part in TOC["parts"] for chapter in part["chapters"])]

FAULTS = r"""() => {
    const article = document.querySelector("article.bd-article");
    const all = (selector) => [...article.querySelectorAll(selector)];
    const faults = [];
    const name = (node) => node.src || node.textContent.slice(0, 60);
    const report = (kind, nodes) => nodes.forEach((node) => faults.push(`${kind}: ${name(node)}`));

    report("unrendered maths", all(".math").filter((node) => !node.querySelector("mjx-container")));
    report("bad maths", all("mjx-merror, mjx-container [style*='red']"));
    report("raw maths", all("p, li, th, td").filter((node) => /\$\S[^$]*\$/.test(node.innerText)));
    report("broken image", all("img").filter((image) => !image.naturalWidth));
    report("error output", all(".output.traceback, .output.stderr"));
    if (window.innerWidth > 1000) {
        const edge = article.getBoundingClientRect().right + 1;
        const wide = (node) => node.getBoundingClientRect().right > edge ||
            node.parentElement.scrollWidth > node.parentElement.clientWidth + 1;
        report("wider than its column", all("table, div.math mjx-container").filter(wide));
    }
    if (document.documentElement.scrollWidth > innerWidth) faults.push("sideways scroll");
    return faults;
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def visit():
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=SITE))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    home = f"http://127.0.0.1:{server.server_port}/"

    def answer(route):
        url = route.request.url
        if url.startswith(home):
            route.continue_()
        elif "mathjax" in url:
            route.fulfill(path=MATHJAX / "es5" / url.partition("/es5/")[2])
        else:
            route.abort()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route("**/*", answer)

        def open_page(name, width=1280):
            page.set_viewport_size({"width": width, "height": 900})
            assert page.goto(f"{home}{name}.html").ok
            page.evaluate("() => window.MathJax?.startup?.promise")
            return page

        yield open_page
    server.shutdown()


@pytest.mark.parametrize("width", [1280, 390])
@pytest.mark.parametrize("name", PAGES)
def test_page_is_sound(visit, name, width):
    assert visit(name, width).evaluate(FAULTS) == []


@pytest.mark.parametrize(
    ("fault", "html"),
    [
        ("unrendered maths", '<span class="math">x</span>'),
        ("raw maths", "<p>$x$</p>"),
        ("broken image", '<img src="absent.png">'),
        ("error output", '<div class="output traceback">Error</div>'),
        ("wider than its column", f"<div><table><tr><td><pre>{'x' * 300}</pre></table></div>"),
        ("bad maths", r'<div id="bad">\(\nosuchmacro\)</div>'),
    ],
)
def test_faults_are_noticed(visit, fault, html):
    page = visit("book/reference/method")
    page.locator("article.bd-article").evaluate("(node, html) => node.innerHTML = html", html)
    page.evaluate("() => MathJax.typesetPromise(document.querySelectorAll('#bad'))")
    assert any(found.startswith(fault) for found in page.evaluate(FAULTS))


def code_of(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return [cell["source"] for cell in cells if cell["cell_type"] == "code"]


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(visit, name):
    page = visit(name)
    links = map(urlsplit, page.evaluate("() => [...document.links].map((link) => link.href)"))
    targets = {
        (SITE / unquote(link.path[1:]), link.fragment)
        for link in links
        if link.hostname == "127.0.0.1"
    }
    for path, fragment in targets:
        assert path.is_file(), path
        assert not fragment or f'id="{unquote(fragment)}"' in path.read_text("utf-8"), (
            path,
            fragment,
        )
    if (source := ROOT / f"{name}.ipynb").exists():
        (download,) = {path for path, _ in targets if path.suffix == ".ipynb"}
        assert code_of(download) == code_of(source)
