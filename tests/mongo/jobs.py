"""Jobs from the table `t` to the collection `c`, and what their reports say."""


def job(source, target, mode="upsert", **settings):
    return {
        "mode": mode,
        "source": {"conn": source.conn, "table": "t"},
        "target": {"conn": target.conn, "collection": "c", **settings},
    }


def fill(source, columns, rows):
    source.run(f"CREATE TABLE t ({columns})")
    marks = ", ".join(["?" if source.settings["conn_type"] == "sqlite" else "%s"] * len(rows[0]))
    source.many(f"INSERT INTO t VALUES ({marks})", rows)


def counts(outcome, code=0):
    """The counts that are not zero."""
    assert outcome.code == code, outcome.output
    names = ("inserted", "updated", "unchanged", "deleted", "rejected")
    return {name: outcome.report[name] for name in names if outcome.report[name]}


def refusal(outcome):
    assert outcome.code == 2, outcome.output
    return outcome.output


def documents(target):
    return list(target.db.c.find().sort("_id"))
