"""The HTML report's links, filter and layout, tested in Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from relook.application import stored_run
from relook.engine.run_directory import RunDirectory
from relook.engine.values import replace_fields
from relook.workflows.findings.model import Severity
from relook.workflows.reporting.formats import render_report
from relook.workflows.reporting.model import Section
from tests.workflows.modes.fix.common import ADD, FIX, SOUND
from tests.workflows.reporting.common import (
    INJECTION_FILE_NAME,
    build_injection_script,
    open_report,
    run_panel,
)

pytestmark = pytest.mark.slow

PHONE_VIEWPORT = frozendict(width=360, height=740)
FILE_PATHS = ("shop/cart.py", "tools/shop/cart.py", "a b&c#.py", "other.py")
SHOWN_FINDINGS = ".finding:not([hidden])"
# Whether the element's first line is in the viewport, with nothing drawn over it.
IS_UNCOVERED = """(element) => {
    const {left, top} = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(left + 20, top + 10));
}"""


@pytest.fixture
def large_report(project, tmp_path):
    """The path of a report with 2,000 findings, each of which mentions `shop/cart.py`."""
    run_panel(project)
    run_directory = RunDirectory(Path(project.get_status()["rundir"]))
    report, status = stored_run.read_report(run_directory)
    (template,) = report.findings
    findings = [
        replace_fields(
            template,
            id=f"D{index}",
            file=FILE_PATHS[index % 4],
            severity=Severity.MINOR if index % 5 else Severity.BLOCKER,
            failure="It calls shop/cart.py",
        )
        for index in range(2000)
    ]
    sections = [Section(title="Many", blocks=findings)]
    report = replace_fields(report, findings=findings, sections=sections)
    with stored_run.open_run(run_directory) as (_, run):
        (path := tmp_path / "report.html").write_text(render_report("html", report, status, run))
    return path


@pytest.fixture(params=["file", "http"])
def large_report_url(request, large_report):
    if request.param == "file":
        yield large_report.as_uri()
        return
    handler = partial(SimpleHTTPRequestHandler, directory=large_report.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{large_report.name}"
        server.shutdown()


def assert_finding_is_revealed(page, finding_id):
    finding = page.locator(f"#finding-{finding_id}")
    expect(finding.locator("pre")).to_be_in_viewport()
    assert finding.evaluate(IS_UNCOVERED)


def assert_filter_state(page, count_text, **values):
    expect(page.locator("output")).to_have_text(count_text)
    for name, value in values.items():
        expect(page.locator(f"#filter [name={name}]")).to_have_value(value)


def test_url_holds_target_and_filter_across_back_and_reload(page, large_report_url):
    page.goto(f"{large_report_url}#finding-D1501")
    assert_finding_is_revealed(page, "D1501")
    expect(page.locator(SHOWN_FINDINGS)).to_have_count(201)
    expect(page.locator(".finding > summary > a[href^='#finding-D']")).to_have_count(2000)

    page.select_option("[name=severity]", "blocker")
    page.select_option("[name=file]", "a b&c#.py")
    page.click("#finding-D30 .permalink")
    assert_finding_is_revealed(page, "D30")
    page.reload()
    assert_finding_is_revealed(page, "D30")
    assert_filter_state(page, "100 of 2000", severity="blocker", file="a b&c#.py")

    page.click("header a[href='#finding-D5']")  # The filter excludes it.
    assert_finding_is_revealed(page, "D5")
    page.click("[name=clear]")
    assert_filter_state(page, "", severity="", file="")
    page.goto("about:blank")
    page.go_back()
    page.go_back()
    assert_filter_state(page, "100 of 2000", severity="blocker", file="a b&c#.py")
    assert_finding_is_revealed(page, "D5")


def test_filter_selects_exact_file_and_expands_all(page, large_report):
    page.goto(large_report.as_uri())
    page.fill("[name=text]", "shop/cart.py")
    assert_filter_state(page, "500 of 2000")
    expect(page.locator(SHOWN_FINDINGS)).to_have_count(200)
    page.click("[name=showAll]")
    expect(page.locator(f"{SHOWN_FINDINGS}[data-file='shop/cart.py']")).to_have_count(500)
    for text, count in [("TOOLS/", 500), ("no such words", 0), ("blocker other.py", 100)]:
        page.fill("[name=text]", text)
        assert_filter_state(page, f"{count} of 2000")
    page.click("[name=expand]")
    expect(page.locator("details:not([open])")).to_have_count(0)
    page.click("[name=expand]")
    expect(page.locator("details[open]")).to_have_count(0)

    page.set_viewport_size(dict(PHONE_VIEWPORT))
    page.goto(f"{large_report.as_uri()}#finding-D40?severity=minor")
    assert_finding_is_revealed(page, "D40")


def test_page_runs_no_injected_code_fits_phone_and_prints_expanded(project, page):
    other_files = {f"lib/module{index}.py": SOUND for index in range(160)}
    run_panel(project, {INJECTION_FILE_NAME: ADD, **other_files}, build_injection_script("read"))
    page.set_viewport_size(dict(PHONE_VIEWPORT))
    open_report(page, project)
    measurements = page.evaluate("""() => {
        const counts = {scripts: document.scripts.length, images: document.images.length};
        const [script, style] = ["script", "style"].map((name) => document.createElement(name));
        script.textContent = "window.ran = true";
        style.textContent = "body { display: none }";
        document.body.append(script, style);
        dispatchEvent(new Event("beforeprint"));
        const containers = [...document.querySelectorAll("html, .scrollable, pre")];
        return {
            ...counts,
            ran: "ran" in window,
            display: getComputedStyle(document.body).display,
            loaded: performance.getEntriesByType("resource").length,
            overflowing: containers.filter((item) => item.scrollWidth > item.clientWidth).length,
            collapsed: document.querySelectorAll("details:not([open])").length,
        };
    }""")
    zero_counts = dict.fromkeys(["images", "loaded", "overflowing", "collapsed"], 0)
    assert measurements == {"scripts": 1, "ran": False, "display": "block", **zero_counts}
    expect(page.locator(".coverage").get_by_text("module159.py")).to_be_visible()
    assert page.pdf(page_ranges="1").startswith(b"%PDF")


def test_code_span_keeps_pipe_and_backtick(project, page):
    command = "echo `true` | cat"
    project.create_change({"add.py": SOUND})
    project.write_script("""
        def review(task):
            finding = make_finding("add.py", 2, consequence="Both `a | b` and `` `c` `` fail")
            return {"examined": task["files"], "findings": [finding]}
    """)
    project.run_relook(*FIX, "--check", command, expect=0)
    open_report(page, project)
    expect(page.locator(".finding summary code:not(.location)")).to_have_text(["a | b", "`c`"])
    expect(page.locator("td code")).to_have_text(command)
