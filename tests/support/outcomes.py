"""What a command's outcome says, in shapes that are short to assert on."""


def counts(outcome, code=0):
    """The counts that are not zero."""
    assert outcome.code == code, outcome.output
    names = ("inserted", "updated", "unchanged", "deleted", "rejected")
    return {name: outcome.report[name] for name in names if outcome.report[name]}


def rejects(outcome):
    """{key: "field reason"}."""
    assert outcome.code == 1, outcome.output
    found = outcome.report["tables"][0]["rejects"]
    return {key: f"{reject['field']} {reject['reason']}" for reject in found for key in reject["keys"]}


def differences(outcome):
    """{key: "field reason"}."""
    found = outcome.report["tables"][0]["differences"]
    return {key: f"{each['field']} {each['reason']}".strip() for each in found for key in each["keys"]}


def refusal(outcome):
    assert outcome.code == 2, outcome.output
    return outcome.output
