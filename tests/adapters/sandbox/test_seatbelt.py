from pathlib import Path

from relook.adapters.sandbox.policy import PathAccess, SandboxPolicy
from relook.adapters.sandbox.seatbelt import build_profile

HOME, TREE = Path("/Users/a"), Path('/Users/a/run "1"/tree')


def build_policy(*, allows_network):
    rules = {TREE: PathAccess.WRITE, HOME: PathAccess.NONE}
    return SandboxPolicy(rules, {}, TREE, HOME / "project", allows_network)


def test_build_profile_quotes_paths_and_puts_inner_rule_last():
    profile = build_profile(build_policy(allows_network=False))
    assert profile.index('(subpath "/Users/a")') < profile.index(r'"/Users/a/run \"1\"/tree"')


def test_build_profile_allows_remote_addresses_only_with_network():
    assert "(remote ip)" not in build_profile(build_policy(allows_network=False))
    assert "(remote ip)" in build_profile(build_policy(allows_network=True))
