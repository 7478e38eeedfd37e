"""Writes `github_openapi.json`: the part of GitHub's OpenAPI description that relook calls.

Usage: python -m tests.adapters.forges.extract_openapi PACKAGE_DIRECTORY

PACKAGE_DIRECTORY is the unpacked npm package `@octokit/openapi`.
"""

import json
import sys
from pathlib import Path

OUTPUT_PATH = Path(__file__).with_name("github_openapi.json")
OPERATION_IDS = frozenset(
    """issues/create-comment issues/delete-comment issues/list-comments issues/update-comment
    pulls/create-review pulls/create-review-comment pulls/delete-review-comment pulls/get
    pulls/list-commits pulls/list-files pulls/list-review-comments pulls/update-review-comment
    repos/get-collaborator-permission-level""".split()
)
PROSE_KEYS = ("description", "example", "examples")


def simplify_node(node, document):
    """Return `node` with its references inlined, and without prose."""
    if isinstance(node, list):
        return [simplify_node(item, document) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        return simplify_node(document["components"][section][name], document)
    return {
        key: simplify_node(value, document) for key, value in node.items() if key not in PROSE_KEYS
    }


def extract_operations(package_directory):
    document = json.loads((package_directory / "generated/api.github.com.json").read_bytes())
    package = json.loads((package_directory / "package.json").read_bytes())
    paths = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if operation["operationId"] in OPERATION_IDS:
                keys = [key for key in ("parameters", "requestBody") if key in operation]
                request = simplify_node({key: operation[key] for key in keys}, document)
                paths.setdefault(path, {})[method] = request
    return {
        "source": f"{package['name']} {package['version']}",
        "license": (package_directory / "LICENSE").read_text(),
        "paths": paths,
    }


if __name__ == "__main__":
    OUTPUT_PATH.write_text(json.dumps(extract_operations(Path(sys.argv[1])), indent=1) + "\n")
