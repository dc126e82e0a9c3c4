"""The jobs that faults are tried on. Each works out its right result in plain Python, without the engine."""

from abc import ABC, abstractmethod
from collections import defaultdict
from random import Random
from typing import Any

from devtools.faults.command import require
from devtools.faults.places import MongoPlace, MySQLPlace, Place, Row

ROWS = 2400
ROW_BYTES = 150
"""At least this much of each source row crosses the network."""

Contents = dict[Any, Any]


def _note(rng: Random) -> str:
    return rng.randbytes(ROW_BYTES // 2).hex() + rng.choice(["", "é", "\t\\N", "'\n"])


def differing(expected: Contents, actual: Contents) -> list[Any]:
    return sorted(key for key in expected.keys() | actual.keys() if expected.get(key) != actual.get(key))


class Shape(ABC):
    """Making one fills its tables."""

    staged = False
    contested: tuple[MySQLPlace, str]
    """If the job locks rows that are there before it runs: where, and in which table. Their key is `id`."""

    def __init__(self, source: MySQLPlace, target: Place, job: dict[str, Any]) -> None:
        self.source, self.target, self.job = source, target, job

    @abstractmethod
    def expected(self) -> Contents: ...

    @abstractmethod
    def actual(self) -> Contents: ...

    @abstractmethod
    def change(self, first: int, last: int) -> None:
        """Changes the source so that these ids yield something that they never did before."""

    def check_unfinished(self) -> None:  # noqa: B027 - most jobs promise nothing until they are green
        """What must hold at every moment."""

    def check_equal(self) -> None:
        expected, actual = self.expected(), self.actual()
        if wrong := differing(expected, actual):
            sample = f"{wrong[0]} is {actual.get(wrong[0])}, not {expected.get(wrong[0])}"
            require(False, f"Green, but {len(wrong)} keys are wrong: {sample}.")


class Copy(Shape):
    """A direct job. Unless it is a first load, the target has old rows, lacks some and has strays."""

    COLUMNS = {"id": "BIGINT", "version": "INT", "price": "DOUBLE", "note": "VARCHAR(200)"}  # noqa: RUF012

    def __init__(self, source: MySQLPlace, target: Place, rng: Random, state: str) -> None:
        job = {
            "source": {"conn": "source", "table": "orders"},
            "target": {"conn": "target", target.word: "copy"},
            "mode": "mirror" if state == "mirror" else "upsert",
        }
        super().__init__(source, target, job | ({"max_deleted": "50%"} if state == "mirror" else {}))
        rows = [(n, 1, rng.choice([None, rng.random()]), _note(rng)) for n in range(1, ROWS + 1)]
        strays = [] if state == "first load" else rng.sample(rows, ROWS // 40)
        source.create("orders", self.COLUMNS, sorted(set(rows) - set(strays)))
        self._kept = {} if state == "mirror" else {row[0]: row for row in strays}
        if strays:
            old = {row[0]: (row[0], rng.choice([0, 0, 1]), *row[2:]) for row in rows if rng.random() < 0.9}
            target.create("copy", self.COLUMNS, list((old | {row[0]: row for row in strays}).values()))
            if isinstance(target, MySQLPlace):
                self.contested = target, "copy"

    def expected(self) -> Contents:
        return self._kept | {row[0]: row for row in self.source.read("orders", self.COLUMNS)}

    def actual(self) -> Contents:
        return {row[0]: row for row in self.target.read("copy", self.COLUMNS)}

    def change(self, first: int, last: int) -> None:
        self.source.run(
            f"UPDATE orders SET version = version + 1 WHERE id BETWEEN {first} AND {last}",
            "INSERT INTO orders SELECT MAX(id) + 1, 1, NULL, 'new' FROM orders",
            *[f"DELETE FROM orders WHERE id = {first} AND id % 4 = 0"] * (self.job["mode"] == "mirror"),
        )


class Merged(Shape):
    """A staged job: the last row of a key wins, and the names of all join those that the target holds."""

    staged = True
    SOURCE = {"id": "BIGINT AUTO_INCREMENT", "code": "INT", "name": "VARCHAR(20)", "note": "VARCHAR(200)"}  # noqa: RUF012
    TARGET = {"id": "INT", "note": "VARCHAR(200)", "names": "JSON"}  # noqa: RUF012

    def __init__(self, source: MySQLPlace, target: Place, rng: Random) -> None:
        key = "_id" if isinstance(target, MongoPlace) else "id"
        spec = {
            "select": [f"code AS {key}", "note", "name AS names"],
            "key": [key],
            "duplicates": "last",
            "merge": {"names": "union"},
        }
        job = {
            "source": {"conn": "source", "table": "files"},
            "target": {"conn": "target", target.word: "merged", **spec},
        }
        super().__init__(source, target, job)
        codes = [*range(1, ROWS + 1), *(rng.randint(1, ROWS) for _ in range(ROWS // 2))]
        rng.shuffle(codes)
        rows = [(n, code, f"name {rng.randrange(9)}", _note(rng)) for n, code in enumerate(codes, 1)]
        source.create("files", self.SOURCE, rows)
        self._held: list[Row] = [
            (code, "old", ["held"]) for code in range(1, ROWS + 50) if rng.random() < 0.7
        ]
        target.create("merged", self.TARGET, self._held)
        if isinstance(target, MySQLPlace):
            self.contested = target, "merged"

    def expected(self) -> Contents:
        merged = {code: (note, names) for code, note, names in self._held}
        for _, code, name, note in sorted(self.source.read("files", self.SOURCE)):
            merged[code] = note, sorted({name, *merged.get(code, ("", []))[1]})
        return merged

    def actual(self) -> Contents:
        return {code: (note, sorted(names)) for code, note, names in self.target.read("merged", self.TARGET)}

    def change(self, first: int, last: int) -> None:
        self.source.run(
            "INSERT INTO files (code, name, note) SELECT DISTINCT code, 'later', CONCAT('at ', NOW(6)) "
            f"FROM files WHERE code BETWEEN {first} AND {last}"
        )


class Flagged(Shape):
    """A `mark_done` job with a lookup, a transform and two targets beside its source."""

    def __init__(self, source: MySQLPlace, rng: Random) -> None:
        scores = {"select": ["id AS filing", "metric", "score"], "key": ["filing", "metric"]}
        job = {
            "source": {
                "conn": "source",
                "table": "filings",
                "where": "pending = 1",
                "mark_done": {"pending": 0},
            },
            "lookups": {"figures": {"table": "figures", "match": {"id": "filing"}, "many": True}},
            "transform": "devtools.faults.scoring:score",
            "targets": [
                {"conn": "source", "table": "scores", "children_of": ["filing"], **scores},
                {"conn": "source", "table": "headers", "select": ["id", "total"]},
            ],
        }
        super().__init__(source, source, job)
        self.contested = source, "filings"
        ids = range(1, ROWS + 1)
        filings = {"id": "BIGINT", "pending": "INT", "note": "VARCHAR(200)"}
        source.create("filings", filings, [(n, 1, _note(rng)) for n in ids])
        figures = [(n, metric, rng.randrange(1000)) for n in ids for metric in range(rng.randint(1, 3))]
        columns = {"id": "INT", "filing": "BIGINT", "metric": "INT", "amount": "BIGINT"}
        source.create("figures", columns, [(n, *figure) for n, figure in enumerate(figures)])
        source.run(
            "CREATE INDEX by_filing ON figures (filing)",
            "CREATE TABLE scores (filing BIGINT, metric INT, score BIGINT, PRIMARY KEY (filing, metric))",
            "CREATE TABLE headers (id BIGINT PRIMARY KEY, total BIGINT)",
            # Results from earlier figures, which must go.
            "INSERT INTO scores SELECT id, 9, 2 FROM filings WHERE id % 3 = 0",
            "INSERT INTO headers SELECT id, 1 FROM filings WHERE id % 3 = 0",
        )

    def expected(self) -> Contents:
        amounts: dict[int, dict[int, int]] = defaultdict(dict)
        for filing, metric, amount in self.source.run("SELECT filing, metric, amount FROM figures")[0]:
            amounts[filing][metric] = amount
        return {
            filing: (0, sum(own.values()), {metric: 2 * amount for metric, amount in own.items()})
            for filing, own in amounts.items()
        }

    def actual(self) -> Contents:
        filings, scores = self.source.run(
            "SELECT id, pending, total FROM filings LEFT JOIN headers USING (id)",
            "SELECT filing, metric, score FROM scores",
        )
        results: Contents = {filing: (pending, total, {}) for filing, pending, total in filings}
        for filing, metric, score in scores:
            results[filing][2][metric] = score
        return results

    def change(self, first: int, last: int) -> None:
        self.source.run(
            f"UPDATE filings SET pending = 1 WHERE id BETWEEN {first} AND {last}",
            f"UPDATE figures SET amount = amount + 1 WHERE filing BETWEEN {first} AND {last}",
        )

    def check_unfinished(self) -> None:
        expected = self.expected()
        for filing, (pending, total, scores) in self.actual().items():
            require(pending or (0, total, scores) == expected[filing], f"{filing} is marked, and not done.")
            whole = 2 * total == sum(scores.values()) and scores if total is not None else not scores
            require(whole, f"Only some results of {filing} landed.")
