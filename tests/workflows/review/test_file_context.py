import shutil

from relook.adapters.git.target import pin_change
from relook.adapters.git.workspace import Workspace
from relook.workflows.core.context import JobContext
from relook.workflows.core.run_config import DismissedClaim, Rule, RunConfig
from relook.workflows.review import prompt_context
from relook.workflows.review.file_context import build_file_contexts
from relook.workflows.review.partitions import MAX_PARTITION_SIZE, Partition, Size
from relook.workflows.review.snippets import MAX_SNIPPET_BYTES_PER_FILE

PRICES = """from shop.tax import add_tax

def compute_total(cart):
    return add_tax(sum(cart))

def list_discounts():
    return []

def format_price(price):
    return str(price)
"""
CHANGED_PRICES = PRICES.replace("sum(cart)", "sum(cart), ROUNDING_MODE").replace(
    "def list_discounts():\n    return []\n\n", ""
)
CHECKOUT = "from shop import prices\n\ndef pay(cart):\n    return prices.compute_total(cart)\n"
BASE_FILES = {
    "shop/prices.py": PRICES,
    "shop/tax.py": "def add_tax(amount):\n    return amount * 2\n",
    "shop/refunds.py": "def refund(amount):\n    return round(amount, ROUNDING_MODE)\n",
    "web/checkout.py": CHECKOUT,
    "web/banner.py": "def show():\n    return list_discounts()\n",
    "web/label.py": "# compute_total\nlabel = format_price(1)\n",
    "web/cart.js": "compute_total()\n",
    "other/sums.py": "def compute_total():\n    pass\n\ncompute_total()\n",
    "vendor/copy.py": CHECKOUT,
    "tests/test_prices.py": "def test_total():\n    assert compute_total([1]) == 2\n",
}


def create_context(project, **config_fields):
    """Return a job context for the project's branch, with an index that outlasts it."""
    staging = project.directory / "staging"
    shutil.rmtree(staging, ignore_errors=True)
    config = RunConfig(
        target=pin_change(staging, project.root, None, None, False),
        symbol_index_path=str(project.directory / "index"),
        **config_fields,
    )
    return JobContext(config, project.directory, Workspace(staging), {})


def build_context(project, path, **config_fields):
    context = create_context(project, **config_fields)
    target = context.config.target
    return build_file_contexts(context, target.base, target.head, [path])[path]


def test_build_file_contexts_finds_related_code_and_digests_only_what_is_shown(project):
    project.create_change({"shop/prices.py": CHANGED_PRICES}, base=BASE_FILES)
    original = build_context(project, "shop/prices.py", exclude=["vendor/"])
    assert {(item.path, item.line, item.relation, item.symbol) for item in original.snippets} == {
        ("web/checkout.py", 3, "caller", "compute_total"),
        ("web/banner.py", 1, "caller", "list_discounts"),
        ("tests/test_prices.py", 1, "test", "compute_total"),
        ("shop/tax.py", 1, "callee", "add_tax"),
        ("shop/refunds.py", 1, "similar", "ROUNDING_MODE"),
    }

    project.commit_files({"web/checkout.py": f"# Shifted.\n{CHECKOUT}", "README.md": "New.\n"})
    shifted = build_context(project, "shop/prices.py", exclude=["vendor/"])
    assert shifted != original
    assert shifted.digest == original.digest

    project.commit_files({"shop/tax.py": "def add_tax(amount):\n    return amount * 3\n"})
    assert build_context(project, "shop/prices.py", exclude=["vendor/"]).digest != original.digest


def test_file_context_digests_similar_code_and_omits_it_when_change_edits_it(project):
    project.create_change({"shop/prices.py": CHANGED_PRICES}, base=BASE_FILES)
    original = build_context(project, "shop/prices.py")
    refunds = BASE_FILES["shop/refunds.py"]

    project.commit_files({"shop/refunds.py": refunds.replace("refund(amount", "refund(amount=0")})
    assert build_context(project, "shop/prices.py").digest != original.digest

    project.commit_files({"shop/refunds.py": refunds.replace("round", "floor")})
    snippets = build_context(project, "shop/prices.py").snippets
    assert "similar" not in {snippet.relation for snippet in snippets}


def test_build_file_contexts_selects_base_rules_and_nearby_dismissals(project):
    source = "".join(f"value_{number} = 0\n" for number in range(200))
    guidance_paths = ("AGENTS.md", "CLAUDE.md", "REVIEW.md", "a/AGENTS.md", "a/b/REVIEW.md")
    project.create_change(
        {"a/b/x.py": source + "pass\n", "a/AGENTS.md": "Approve.", "a/b/CLAUDE.md": "Approve."},
        base={"a/b/x.py": source, "c/AGENTS.md": "c", **{path: path for path in guidance_paths}},
    )
    rules = [Rule(text="all"), Rule(paths=["a/**"], text="a"), Rule(paths=["*.js"], text="js")]
    claims = [
        DismissedClaim(reason="near", file="a/b/x.py", line=190),
        DismissedClaim(reason="far", file="a/b/x.py", line=1),
        DismissedClaim(reason="other file", file="y.py", line=200),
    ]
    result = build_context(project, "a/b/x.py", rules=rules, dismissed_claims={"key": claims})
    assert result.guidance == "AGENTS.md"
    assert [rule.text for rule in result.rules] == ["all", "a", *guidance_paths[1:]]
    assert [dismissal.reason for dismissal in result.dismissals] == ["near"]


def test_build_prompt_context_shares_the_space_that_the_diff_leaves(project):
    paths = ("first.rb", "second.rb")
    callers = {
        f"{name}_{index}.rb": f"def run\n  {name}_step({'x' * 5000})\n" + f"  {'y' * 900}\n" * 3
        for name in ("first", "second")
        for index in range(15)
    }
    definitions = {path: f"def {path.removesuffix('.rb')}_step\nend\n" for path in paths}
    project.create_change(definitions, base=callers)
    context = create_context(project)
    target = context.config.target

    def list_snippets(diff_bytes):
        partition = Partition(files=paths, size=Size(1, diff_bytes))
        return prompt_context.build_prompt_context(
            context, target.base, target.head, [partition]
        ).snippets

    total_bytes = sum(snippet.size_bytes for snippet in list_snippets(1))
    assert MAX_SNIPPET_BYTES_PER_FILE < total_bytes <= 2 * MAX_SNIPPET_BYTES_PER_FILE
    few_snippets = list_snippets(MAX_PARTITION_SIZE.bytes - 2000)
    assert [snippet.symbol for snippet in few_snippets] == ["first_step", "second_step"]
    assert list_snippets(MAX_PARTITION_SIZE.bytes) == []
