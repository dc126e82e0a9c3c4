"""Jobs from the table `t` to the collection `c`."""


def job(source, target, mode="upsert", **settings):
    return {
        "mode": mode,
        "source": {"conn": source.conn, "table": "t"},
        "target": {"conn": target.conn, "collection": "c", **settings},
    }


def documents(target):
    return list(target.db.c.find().sort("_id"))
