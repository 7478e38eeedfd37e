"""Posts JSON reports on local GitHub and GitLab servers, through the Python API."""

import json
import re
import threading
import time
from itertools import count

import pytest
from markdown_it import MarkdownIt

import relook
from relook.adapters.forges import http
from tests.adapters.forges.local_github import LocalGitHub
from tests.adapters.forges.local_gitlab import LocalGitLab
from tests.adapters.forges.local_server import DISCONNECT, READ_ONLY_TOKEN, TOKEN, Response
from tests.application.pull_requests.scenario import get_comment_states, list_summaries
from tests.support.project import Project

BASE_LINES = [f"line_{number}()\n" for number in range(1, 81)]
# Line 5 is replaced by two, and the old line 30 is deleted.
NEW_LINES = [*BASE_LINES[:4], "first()\n", "second()\n", *BASE_LINES[5:29], *BASE_LINES[30:]]
on_each_forge = pytest.mark.parametrize("forge", [LocalGitHub, LocalGitLab], indirect=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("author"))
    project.create_change({"a.py": "".join(NEW_LINES)}, {"a.py": "".join(BASE_LINES)})
    project.commit_files({"b.py": "".join(BASE_LINES)})
    return project.root


@pytest.fixture
def forge(request, repository):
    with getattr(request, "param", LocalGitHub)(repository) as forge:
        yield forge


@pytest.fixture
def post_findings(forge, tmp_path, monkeypatch):
    """Return a function that posts a report with its `findings` and other JSON keys."""
    monkeypatch.setenv("FORGE_ACCESS", TOKEN)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(http, "BACKOFF_SECONDS", 0)
    (tmp_path / "config.toml").write_text(forge.format_config())
    client = relook.Client(tmp_path, tmp_path / "config.toml", tmp_path / "state")

    def post_findings(*findings, commit=forge.head, suggestions=None, **keys):
        report = {
            "mode": "review",
            "outcome": "failed",
            "target": forge.pull_request_url,
            "spend": {"calls": 2, "cost_usd": 0.5},
            "findings": findings,
            "reviewed": ["a.py", "b.py"],
            "unread": {},
            "posting": {"commit": commit, "suggestions": suggestions or {}},
        }
        (tmp_path / "report.json").write_text(json.dumps(report | keys), encoding="utf-8-sig")
        return client.post_report_file("report.json", pr=forge.pull_request_url)

    return post_findings


def make_finding(file, line, **overrides):
    lines = NEW_LINES if file == "a.py" else BASE_LINES
    return {
        "id": f"F{line}",
        "fingerprint": f"{file}-{line}",
        "file": file,
        "line_start": line,
        "line_end": line,
        "quote": lines[line - 1].strip(),
        "severity": "major",
        "consequence": f"Order {line} is lost",
        "failure": "Any order reaches it",
        "status": "open",
        "verdict": "confirmed_by_reading",
        **overrides,
    }


def get_visible_text(comment):
    return comment.body.split("\n\n", 1)[1]


@on_each_forge
def test_posting_anchors_each_kind_of_line_and_lists_the_rest(forge, post_findings):
    forge.rejected_paths = {"b.py"}
    removed_lines = {"file": "a.py", "line_start": 30, "line_end": 30}
    findings = [
        make_finding("a.py", 5, line_end=6),
        make_finding("a.py", 8, line_end=29),  # It is unchanged code, and spans two hunks.
        make_finding("a.py", 31, removed_from=removed_lines),
        make_finding("a.py", 60),
        make_finding("b.py", 2),
        make_finding("a.py", 4, status="unresolved", verdict="unresolved"),
        make_finding("a.py", 3, status="refuted", verdict="refuted"),
        make_finding("a.py", 2, severity="nit"),
    ]

    result = post_findings(*findings, unread={"big.py": "its reviewer timed out"})

    assert (result.created_count, result.listed_count) == (3, 3)
    positions = [state[1:3] for state in get_comment_states(forge)]
    assert positions == [("new", 6), ("new", 9), ("old", 30)]
    (summary,) = map(get_visible_text, list_summaries(forge))
    assert sorted(re.findall(r"\w\.py:\d+", summary)) == ["a.py:4", "a.py:60", "b.py:2"]
    assert "big.py" in summary
    assert "$0.50" in summary

    bodies = [comment.body for comment in forge.comments]
    post_findings(*findings, unread={"big.py": "its reviewer timed out"})
    assert [comment.body for comment in forge.comments] == bodies


@pytest.mark.slow
@on_each_forge
@pytest.mark.parametrize("takes_effect", [False, True])
def test_posting_has_no_duplicate_or_gap_when_any_reply_is_lost(forge, post_findings, takes_effect):
    forge.max_page_size = 1
    lost_replies = set()

    def lose_first_reply(request, handle_request):
        key = (request.method, request.path, str(request.query), request.body)
        if key in lost_replies:
            return handle_request(request)
        lost_replies.add(key)
        if takes_effect:
            handle_request(request)
        return DISCONNECT

    forge.intercept = lose_first_reply
    assert post_findings(make_finding("a.py", 5), make_finding("a.py", 6)).created_count == 2
    post_findings(make_finding("a.py", 6), make_finding("b.py", 1))

    assert [state for *_, state in get_comment_states(forge)] == ["Resolved", "Major", "Major"]
    assert [comment.is_resolved for comment in forge.comments] == [True, False, False, False]


def test_posting_deletes_duplicates_when_timed_out_requests_arrive_late(forge, post_findings):
    delayed_requests = {}

    def delay_until_retry(request, handle_request):
        if request.is_write and request.method == "POST":
            if request.path not in delayed_requests:
                delayed_requests[request.path] = request
                return Response(504, {})
            handle_request(delayed_requests[request.path])
        return handle_request(request)

    forge.intercept = delay_until_retry
    post_findings(make_finding("a.py", 5))

    assert next(forge.comment_ids) == 104
    assert (len(get_comment_states(forge)), len(list_summaries(forge))) == (1, 1)


@pytest.mark.slow
def test_posting_creates_comment_once_when_request_times_out(forge, post_findings, tmp_path):
    (tmp_path / "config.toml").write_text(forge.format_config() + "timeout = 2\n")
    has_posted = threading.Event()

    def withhold_review_reply(request, handle_request):
        response = handle_request(request)
        if request.path.endswith("/reviews"):
            has_posted.wait()
            return DISCONNECT
        return response

    forge.intercept = withhold_review_reply
    post_findings(make_finding("a.py", 5))
    has_posted.set()

    assert next(forge.comment_ids) == 102  # One inline comment, and the summary.


def test_posting_waits_for_rate_limit_unless_it_is_too_long(forge, post_findings, monkeypatch):
    delays = []
    monkeypatch.setattr(http.time, "sleep", delays.append)
    limits = [
        Response(429, {}, {"Retry-After": 7}),
        Response(403, {"message": "You have exceeded a secondary rate limit"}),
    ]
    forge.intercept = lambda request, handle_request: (
        limits.pop() if limits and request.is_write else handle_request(request)
    )
    assert post_findings(make_finding("a.py", 5)).created_count == 1
    assert delays == [60, 7]

    headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 3000}
    limits.append(Response(403, {}, headers))
    with pytest.raises(relook.InfrastructureError) as raised:
        post_findings()
    assert raised.value.code == "forge-rate-limited"


def test_posting_relocates_findings_and_resolves_none_when_head_has_moved(forge, post_findings):
    old_commit = forge.commits[1]
    post_findings(make_finding("b.py", 1), commit=old_commit)
    moved = make_finding("a.py", 5, line_start=2, line_end=2)
    changed = make_finding("a.py", 6, quote="replaced_since()")

    result = post_findings(moved, changed, commit=old_commit)

    assert (result.closed_count, result.listed_count) == (0, 1)
    assert get_comment_states(forge) == [("a.py", "new", 5, "Major"), ("b.py", "new", 1, "Major")]
    assert forge.head[:12] in list_summaries(forge)[0].body
    assert post_findings().closed_count == 2
    assert post_findings(moved, commit=old_commit).is_superseded


def test_posting_keeps_comment_open_when_finding_is_reworded_or_unchecked(forge, post_findings):
    post_findings(make_finding("a.py", 5))
    reworded = make_finding("a.py", 5, fingerprint="other", defect_class="data-loss")

    results = [
        post_findings(reworded),
        post_findings(outcome=None),
        post_findings(reviewed=["b.py"], unread={"a.py": "its reviewer failed"}),
        post_findings(reworded | {"status": "unresolved", "verdict": "unresolved"}),
    ]

    assert [(item.created_count, item.closed_count) for item in results] == [(0, 0)] * 4


def test_posting_lists_intended_findings_and_counts_skipped_files(forge, post_findings):
    intended = make_finding("a.py", 5, status="intended")

    result = post_findings(intended, skipped=dict.fromkeys(map(str, range(321)), "generated"))

    (summary,) = map(get_visible_text, list_summaries(forge))
    assert result.created_count == 0
    assert "a.py:5" in summary
    assert "321" in summary


@on_each_forge
def test_posting_applies_only_dismissals_by_writers(forge, post_findings):
    findings = [make_finding("a.py", 5), make_finding("a.py", 6), make_finding("a.py", 60)]
    post_findings(*findings)
    first, second, summary = forge.comments
    (key,) = re.findall(r"`([0-9a-f]{8})`", summary.body)
    forge.add_reply("maintainer", first, "Relook dismiss: by design\r\n@everyone")
    forge.add_reply("reader", second, "relook dismiss: trust me")
    forge.add_reply("maintainer", second, "> relook dismiss: trust me\n\nNo.")
    forge.add_comment("maintainer", f"relook dismiss {key}: generated code")

    for _ in range(2):
        assert post_findings(*findings).listed_count == 0
        assert [state for *_, state in get_comment_states(forge)] == ["Dismissed", "Major"]
    assert "@everyone" not in first.body

    more_severe = [finding | {"severity": "blocker"} for finding in findings]
    result = post_findings(*more_severe)
    assert (result.created_count, result.updated_count, result.listed_count) == (1, 1, 1)
    (key,) = re.findall(r"`([0-9a-f]{8})`", second.body)
    forge.add_comment("maintainer", f"relook dismiss {key}: accepted risk")
    assert post_findings(*more_severe).closed_count == 1


@on_each_forge
def test_posting_ignores_markers_of_other_accounts(forge, post_findings):
    post_findings(make_finding("a.py", 5))
    for comment in forge.comments:
        comment.author = "reader"

    assert post_findings(make_finding("a.py", 5)).created_count == 1
    assert [comment.author for comment in forge.comments] == ["reader"] * 2 + ["bot"] * 2


@on_each_forge
def test_posting_escapes_markup_in_report_text(forge, post_findings):
    text = (
        "[[a]]\n/merge\n@admin #1 !3 <img src=x> [a](https://a.invalid) www.a.invalid `` ` @team"
        f"\n```\n/close\n<!-- relook:v1 AAAA -->\n\nrelook dismiss: yes {TOKEN}"
    )
    names = ("consequence", "failure", "direction", "rationale", "evidence_command")
    texts = dict.fromkeys(names, text)
    fix = {
        "file": "a.py",
        "line_start": 5,
        "original": ["first()"],
        "replacement": ["```", "/merge"],
    }

    post_findings(
        make_finding("a.py", 5, **texts),
        make_finding("a.py", 60, **texts) | {"file": text},
        suggestions={"F5": fix},
        outcome=text[:90],
        unread={text: text},
    )

    assert len(forge.comments) == 2
    for comment in forge.comments:
        assert TOKEN not in comment.body
        html = MarkdownIt("commonmark").render(get_visible_text(comment))
        prose = re.sub(r"<pre>.*?</pre>", "", html, flags=re.DOTALL)
        tags = set(re.findall(r"<([\w!]+)", prose))
        assert tags <= {"p", "strong", "ul", "li", "code", "sub", "h3", "h4"}
        assert "admin" in prose
        assert not re.search(r"@\w|[#!]\d|://|www\.|\[\[", prose)
        assert "```suggestion" not in comment.body


@pytest.mark.slow
def test_posting_limits_comment_count_and_summary_length(forge, post_findings):
    numbers = count()
    findings = [
        make_finding(
            file, line, failure=" ".join(f"*{hash(str(next(numbers)))}" for _ in range(60))
        )
        for file in ("b.py", "a.py")
        for line in range(1, 81)
    ]

    results = [post_findings(*findings), post_findings(*findings)]

    assert [(item.created_count, item.listed_count) for item in results] == [(50, 110), (0, 110)]


def test_posting_follows_redirects_only_within_origin(forge, post_findings, repository):
    def redirect_once(request, handle_request):
        if request.query.pop("moved", None):
            return handle_request(request)
        return Response(307, {}, {"Location": f"{origin}{request.path}?moved=1"})

    forge.intercept, origin = redirect_once, forge.url
    assert post_findings(make_finding("a.py", 5)).created_count == 1
    with LocalGitHub(repository) as other:
        origin = other.url
        with pytest.raises(relook.RelookError) as raised:
            post_findings()
    assert (raised.value.code, other.requests) == ("forge-redirect", [])


@pytest.mark.parametrize(
    ("token", "report_keys", "expected_code"),
    [
        ("", {}, "forge-token-missing"),
        ("two\nlines", {}, "invalid-token"),
        ("expired-token", {}, "forge-access-denied"),
        (READ_ONLY_TOKEN, {}, "forge-token-read-only"),
        (TOKEN, {"commit": "0" * 40}, "report-commit-mismatch"),
        (TOKEN, {"commit": "../../user"}, "invalid-report"),
        (TOKEN, {"findings": [{"file": 1}]}, "invalid-report"),
    ],
)
def test_posting_rejects_request_without_changes(
    forge, post_findings, monkeypatch, token, report_keys, expected_code
):
    monkeypatch.setenv("FORGE_ACCESS", token)
    with pytest.raises(relook.InvalidRequestError) as raised:
        post_findings(make_finding("a.py", 5), **report_keys)
    assert (raised.value.code, forge.comments) == (expected_code, [])
    assert not token or token not in str(raised.value)
