import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from devtools import ROOT
from haulage.job import job_files
from haulage.job.json_schema import json_schema

JOB = {"source": {"conn": "shop", "table": "orders"}, "target": {"conn": "warehouse", "table": "orders"}}
VALIDATOR = Draft202012Validator(json.loads(json_schema()))


def test_the_committed_schema_is_current():
    assert (ROOT / "include/job.schema.json").read_text() == json_schema(), "Run `haulage schema` into it."
    Draft202012Validator.check_schema(VALIDATOR.schema)


@pytest.mark.parametrize("path", job_files(ROOT / "include/jobs"), ids=lambda path: path.stem)
def test_the_examples_pass(path):
    assert list(VALIDATOR.iter_errors(yaml.safe_load(path.read_text()))) == []


@pytest.mark.parametrize(
    ("keys", "valid"),
    [
        ({"concurrency": "${WORKERS:-4}", "mode": "${MODE}", "max_rejected": 5, "full_every": "7d"}, True),
        ({"concurrency": "many"}, False),
        ({"mode": "miror"}, False),
        ({"target": {"conn": "warehouse", "tabel": "orders"}}, False),
    ],
)
def test_variables_pass_and_mistakes_do_not(keys, valid):
    assert VALIDATOR.is_valid(JOB | keys) == valid


def test_every_key_has_help():
    sections = [VALIDATOR.schema, *VALIDATOR.schema["$defs"].values()]
    assert [
        name for part in sections for name, key in part["properties"].items() if not key.get("description")
    ] == []
