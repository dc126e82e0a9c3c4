"""Small jobs from a table called `t`, and what their reports say."""

from tests.support.tables import fill


def job(*targets, source="sqlite", **settings):
    return {
        "source": {"conn": source, "table": "t"},
        "targets": [{"conn": "graph", **target} for target in targets],
        **settings,
    }


def table(database, columns, rows):
    """The first column is the key."""
    fill(database, f"{columns}, PRIMARY KEY ({columns.split()[0]})", rows)


def counts(outcome, code=0):
    """(inserted, updated, unchanged) for each target."""
    assert outcome.code == code, outcome.output
    return [(t["inserted"], t["updated"], t["unchanged"]) for t in outcome.report["tables"][0]["targets"]]


def findings(outcome):
    return [target["findings"] for target in outcome.report["tables"][0]["targets"]]


def rejects(outcome):
    """{key: (field, reason)}."""
    assert outcome.code == 1, outcome.output
    found = outcome.report["tables"][0]["rejects"]
    return {key: (reject["field"], reject["reason"]) for reject in found for key in reject["keys"]}
