import json

import pytest

from relook.application.evaluation.file_cases import select_case_specs
from relook.engine.errors import InvalidRequestError
from relook.workflows.modes.eval.config import MAX_CASE_COUNT
from tests.workflows.modes.eval.common import make_aacr_labels, make_martian_labels

CASE = {"id": "a", "head": "main"}


def read_specs(directory, values_by_name, patterns=()):
    for name, values in values_by_name.items():
        text = json.dumps(values, indent=1)
        (directory / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    return select_case_specs([directory / name for name in values_by_name], patterns, None)


def test_select_case_specs_reads_and_merges_published_formats(tmp_path):
    files = {
        "positive_samples.json": make_aacr_labels("b" * 40, "c" * 40),
        "negative_samples.json": make_aacr_labels("b" * 40, "c" * 40, side="left"),
        "shop.json": make_martian_labels(),
        "own.json": {"cases": [CASE]},
    }
    aacr, martian = read_specs(tmp_path, files, ["acme/*"])

    assert (aacr.id, aacr.base, aacr.head) == ("acme/shop#7@ccccccc", "b" * 40, "c" * 40)
    labels = [(label.kind, len(label.locations)) for label in aacr.labels]
    assert labels == [("defect", 1), ("rejected", 0)]
    assert (martian.github_name, martian.head) == ("acme/shop", "refs/pull/7/head")
    assert [label.kind for label in martian.labels] == ["defect", "optional", "defect"]


@pytest.mark.parametrize(
    ("cases", "code"),
    [
        ([], "no-cases"),
        ([CASE | {"id": str(index)} for index in range(MAX_CASE_COUNT + 1)], "too-many-cases"),
        ([CASE, CASE | {"head": "other"}], "invalid-value"),
        ([CASE | {"label": []}], "invalid-value"),
        ([CASE | {"labels": [{"file": "a.py"}]}], "invalid-value"),
        ([CASE | {"labels": [{"file": "a.py", "line_start": 2, "line_end": 1}]}], "invalid-value"),
    ],
)
def test_select_case_specs_rejects_invalid_file(tmp_path, cases, code):
    with pytest.raises(InvalidRequestError) as error:
        read_specs(tmp_path, {"cases.json": {"cases": cases}})
    assert error.value.code == code
