import json

import pytest

from relook.engine.failures import Failure, Kind
from relook.workflows.core.replies import build_reply_schema, parse_reply
from relook.workflows.review.reviewer import ReviewReply
from tests.workflows.findings.common import make_finding


def test_build_reply_schema_is_strict():
    schema_text = build_reply_schema(ReviewReply)
    schema = json.loads(schema_text)
    objects = [node for node in (schema, *schema["$defs"].values()) if "properties" in node]
    assert len(objects) == 3
    for node in objects:
        assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)
    assert '"default"' not in schema_text


def test_parse_reply_drops_only_invalid_items():
    fields = make_finding(1, 1, "").model_dump(exclude_defaults=True)
    valid_item = fields | {"severity": "MAJOR", "extra": 1}
    reply, errors = parse_reply(ReviewReply, {"examined": [], "findings": [{}, valid_item, "text"]})
    assert [finding.severity for finding in reply.findings] == ["major"]
    invalid_indexes = {error.removeprefix("findings.")[0] for error in errors}
    assert invalid_indexes == {"0", "2"}


def test_parse_reply_fails_when_field_is_invalid():
    with pytest.raises(Failure, match="findings") as error:
        parse_reply(ReviewReply, {"examined": [], "findings": None})
    assert error.value.kind == Kind.BAD_REPLY
