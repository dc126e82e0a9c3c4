"""Each value arrives exactly, or its row is rejected."""

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from haulage.stores.nebula.ngql import REQUEST_ROWS, listed, quoted
from tests.nebula.jobs import counts, job, rejects, table
from tests.nebula.stand_in.syntax import Tokens

LEAST, GREATEST = -(2**63), 2**63 - 1
TEXTS = [
    *("", " ", "NULL", "__EMPTY__", "\\N", "\\", "tail\\", "O'Neil", "a,b (c) [d]", "\t\r\n\x1a\x7f"),
    *("a\x001", "\\u0041\\x41\\101", "请放在门口（1号）😀", "$p # // /* ;", '"); DROP TAG v; YIELD ("'),
]


def fetched(graph, ids, *expressions):
    return graph.rows(
        f"FETCH PROP ON v {', '.join(map(str, ids))} YIELD id(vertex), {', '.join(expressions)}"
    )


def vertices(**settings):
    return job({"tag": "v", "select": ["id AS _vid", "* EXCLUDE (id)"]}, **settings)


def test_text_and_bytes_stay_data(haulage, graph, sqlite):
    blobs = [bytes(range(256)), b"", None, b'\xff"\\\n\x001', *(text.encode() for text in TEXTS)]
    rows = list(zip(range(len(blobs)), [None, None, None, None, *TEXTS], blobs, strict=True))
    table(sqlite, "id INTEGER, words TEXT, raw BLOB", rows)
    assert counts(haulage.run(vertices())) == [(len(rows), 0, 0)]
    arrived = fetched(graph, range(len(rows)), "v.words", "v.raw")
    assert [
        (n, words, raw if raw is None else raw.encode(errors="surrogateescape")) for n, words, raw in arrived
    ] == rows


def test_any_text_is_an_id_unless_the_server_would_alter_it(haulage, graph, sqlite):
    good = [text for text in TEXTS if "\0" not in text] + ["a", "A", "a ", "中" * 10 + "xy"]
    table(sqlite, "id TEXT, n INTEGER", [(text, 1) for text in [*good, "a\0", "中" * 11]])
    loop = {"edge": "e", "select": ["id AS _src", "id AS _dst", "n"], "vid_type": "FIXED_STRING(32)"}

    outcome = haulage.run(job({"tag": "v", "select": ["id AS _vid", "n"]}, loop))

    assert rejects(outcome) == {
        "a\0": ("_vid", "holds a NUL character, at which a vertex id in this space ends"),
        "中" * 11: ("_vid", "is longer than the 32 bytes of a vertex id in this space"),
    }
    assert graph.walks("e", good, "REVERSELY") == [(text, text) for text in sorted(good)]


def test_integer_ids_and_ranks_at_their_limits(haulage, graph, sqlite):
    table(sqlite, "id INTEGER, r INTEGER", [(LEAST, LEAST + 1), (GREATEST, GREATEST), (0, LEAST), (1, None)])
    outcome = haulage.run(job({"edge": "e", "select": ["id AS _src", "-5 AS _dst", "r AS _rank"]}))
    assert rejects(outcome) == {
        "0": ("_rank", f"is below the least rank, {LEAST + 1}"),
        "1": ("_rank", "is null, and it is part of the key"),
    }
    assert graph.walks("e", [-5], "REVERSELY", ", rank(edge)") == [
        (LEAST, -5, LEAST + 1),
        (GREATEST, -5, GREATEST),
    ]


def test_names_stay_names(haulage, graph, sqlite):
    names = ["order", "first name", "a`b\\", "名字", "1st"]
    table(sqlite, "id INTEGER, " + ", ".join(f'"{name}" INTEGER' for name in names), [(1, 1, 2, 3, 4, 5)])
    loading = job({"tag": 'my "tag"`; --', "select": ["id AS _vid", "* EXCLUDE (id)"]})
    assert counts(haulage.run(loading)) == [(1, 0, 0)]
    assert [row[0] for row in graph.run('DESCRIBE TAG `my "tag"\\`; --`')] == names
    assert counts(haulage.verify(loading)) == [(0, 0, 1)]


def test_mysql_types_are_created_and_arrive_at_their_limits(haulage, graph, mysql):
    wide = "9" * 35 + "." + "9" * 30
    columns = {
        "tiny TINYINT": ("int8", -128, -128),
        "flag TINYINT(1)": ("int8", 3, 3),
        "small SMALLINT UNSIGNED": ("int32", 65535, 65535),
        "big BIGINT": ("int64", LEAST, LEAST),
        "single FLOAT": ("float", 1234567.89, 1234567.875),
        "real_ DOUBLE": ("double", 0.30000000000000004, 0.30000000000000004),
        "exact DECIMAL(65,30)": ("string", wide, wide),
        "born DATE": ("date", "0987-01-02", "987-01-02"),
        "at DATETIME(6)": ("datetime", "9999-12-31 23:59:59.999999", "9999-12-31T23:59:59.999999000Z"),
        "early DATETIME": ("datetime", "0001-01-01 00:00:00", "1-01-01T00:00:00.000000000Z"),
        "span TIME": ("string", "-838:59:59", "-838:59:59"),
        "doc JSON": ("string", '{"a": [1, null]}', '{"a": [1, null]}'),
    }
    types, sent, arrived = zip(*columns.values(), strict=True)
    table(mysql, f"id INT, {', '.join(columns)}", [(1, *sent), (2, *[None] * len(sent))])
    assert counts(haulage.run(vertices(source="mysql"))) == [(2, 0, 0)]
    names = [column.split()[0] for column in columns]
    assert [row[:2] for row in graph.run("DESCRIBE TAG v")] == list(zip(names, types, strict=True))
    assert fetched(graph, [1, 2], *(f"v.`{name}`" for name in names)) == [
        (1, *arrived),
        (2, *[None] * len(sent)),
    ]
    assert counts(haulage.run(vertices(source="mysql"))) == [(0, 0, 2)]


def test_floats_that_json_loses_arrive_and_compare(haulage, graph, tmp_path):
    greatest = 3.4028234663852886e38
    doubles = [float("nan"), float("inf"), float("-inf"), -0.0, 5e-324, 1e21]
    singles = pl.Series([float("nan"), greatest, -greatest, -0.0, 0.1, 1.0], dtype=pl.Float32)
    pl.DataFrame({"id": range(6), "d": doubles, "f": singles}).write_parquet(tmp_path / "t.parquet")
    loading = vertices() | {"source": {"file": str(tmp_path / "t.parquet")}}
    assert counts(haulage.run(loading)) == [(6, 0, 0)]
    texts = [text for _, text in fetched(graph, range(6), "toString(v.d)")]
    assert texts == ["NaN.0", "Infinity.0", "-Infinity.0", "-0.0", "5E-324.0", "1E21.0"]
    graph.run("INSERT VERTEX v(d, f) VALUES 3:(0.0, -0.0)")
    assert counts(haulage.run(loading)) == [(0, 1, 5)]


def test_what_the_server_would_round_or_cut_is_rejected(haulage, graph, mysql):
    columns = {
        "whole DOUBLE": ("int", 2.0, {2.5: "decimal places"}),
        "tiny INT": ("int8", 127, {128: "out of range"}),
        "huge BIGINT UNSIGNED": ("int", GREATEST, {GREATEST + 1: "out of range"}),
        "single DOUBLE": ("float", 0.5, {0.1: "more digits", 1e39: "out of range"}),
        "real_ BIGINT": ("double", 2**53, {2**53 + 1: "more digits"}),
        "truth INT": ("bool", 1, {2: "neither true nor false"}),
        "code TEXT": ("fixed_string(4)", "a中", {"ab中": "longer than the 4 bytes", "a\0b": "NUL"}),
        "clock TIME(6)": ("time", "23:59:59.999999", {"24:00:00": "time of day", "-01:00:00": "time of day"}),
        "stamp DATETIME(1)": (
            "timestamp",
            "2024-01-02 03:04:05",
            {"2024-01-02 03:04:05.5": "whole seconds", "1969-12-31 23:59:59": "1970 to 2262"},
        ),
        "born DATE": ("date NOT NULL", "2024-02-29", {"0000-00-00": "impossible date", None: "is null"}),
    }
    names = [column.split()[0] for column in columns]
    graph.define(
        f"CREATE TAG v ({', '.join(f'{n} {c[0]}' for n, c in zip(names, columns.values(), strict=True))})"
    )
    good = {name: column[1] for name, column in zip(names, columns.values(), strict=True)}
    bad = [
        (n, *case) for n, column in zip(names, columns.values(), strict=True) for case in column[2].items()
    ]
    # Most rows are good, or the preflight would take the job to be wrong.
    rows = [good | {name: value} for name, value, _ in bad] + [good] * 100
    mysql.run("SET sql_mode = ''")
    table(mysql, f"id INT, {', '.join(columns)}", [(n, *row.values()) for n, row in enumerate(rows)])

    rejected = rejects(haulage.run(vertices(source="mysql")))

    assert len(rejected) == len(bad)
    for n, (name, _, reason) in enumerate(bad):
        assert rejected[str(n)][0] == name and reason in rejected[str(n)][1]
    assert fetched(graph, range(len(bad) + 1), *(f"v.{name}" for name in names)) == [
        (len(bad), 2, 127, GREATEST, 0.5, 2**53, True, "a中", "23:59:59.999999000Z", 1704164645, "2024-02-29")
    ]


def test_large_values_are_spread_over_requests_and_a_huge_one_is_rejected(
    haulage, graph, sqlite, export_connection
):
    export_connection("graph", graph.settings({"max_request_bytes": 10_000}))
    table(sqlite, "id INTEGER, words TEXT", [*((n, "é" * 2000) for n in range(9)), (9, '"' * 5000)])
    outcome = haulage.run(vertices())
    assert rejects(outcome) == {
        "9": (
            "words",
            "is too large for a request to NebulaGraph, whose max_allowed_query_size is 10000 bytes",
        )
    }
    assert fetched(graph, range(10), "v.words") == [(n, "é" * 2000) for n in range(9)]
    assert max(map(len, graph.front.requests)) <= 10_000

    sqlite.run("UPDATE t SET words = words || words || words WHERE id = 9")
    assert rejects(haulage.verify(vertices())) == rejects(outcome)


@given(st.lists(st.binary() | st.text("\"\\\n\0017u'é").map(str.encode), min_size=1))
def test_a_literal_is_one_token_with_the_same_bytes(values):
    [request] = listed(quoted(pl.Series(values)), 1 << 20)
    tokens = Tokens(request.decode("latin-1"))
    assert [text.encode("latin-1") for text in tokens.listed(tokens.value)] == values
    assert not tokens.next


def test_a_request_has_a_bounded_number_of_rows():
    lists = listed(pl.Series(["1"] * (REQUEST_ROWS + 2)), 1 << 20)
    assert [some.count(b"1") for some in lists] == [REQUEST_ROWS, 2]
