"""Tables unlike `orders`, from MySQL to MySQL."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.case import FIRST_LOAD, Case, Phase
from benchmarks.cases.orders import upsert_script
from benchmarks.lab import Lab
from benchmarks.workloads.generate import checksums, generate

ID = {"id BIGINT": "n"}
PLAIN = {"label VARCHAR(80)": "CONCAT('label ', r)", "price DECIMAL(10,2)": "r % 100003 * 0.01"}
WIDE_KINDS = [
    ("INT", "(r + {}) % 1000003"),
    ("VARCHAR(24)", "CONCAT('value ', r % 9973 + {})"),
    ("DECIMAL(12,2)", "(r % 100003 + {}) * 0.01"),
    ("DATETIME", "TIMESTAMP '2024-01-01 00:00:00' + INTERVAL r % 9999991 + {} SECOND"),
    ("DOUBLE", "IF(r % 5, (r % 99991 + {}) / 7e0, NULL)"),
]
WIDE = {f"c{n} {kind}": value.format(n) for n, (kind, value) in enumerate((WIDE_KINDS * 40)[:198])}
LONG = {
    "body MEDIUMTEXT": "REPEAT(CONCAT(MD5(n), ' naïve \"text\",\\n'), 50 + r % 300)",
    "attachment MEDIUMBLOB": "REPEAT(UNHEX(SHA2(n, 512)), 30 + r % 200)",
}
JSON = {
    "payload JSON": "JSON_OBJECT('user', r % 9973, 'tags', JSON_ARRAY('a', MD5(n)), "
    "'place', JSON_OBJECT('lat', r % 9000 / 1e2, 'name', CONCAT('Café \"', n, '\"')), 'ok', r % 2 = 0)"
}
UUID = {"id CHAR(36)": "BIN_TO_UUID(UNHEX(MD5(n)))"}
COMPOSITE = {
    "tenant INT": "n DIV 5000",
    "code VARCHAR(16)": "CONCAT('k', n DIV 4 % 1250)",
    "line INT": "n % 4",
}
TOO_LONG_IN_1_PERCENT = {"label VARCHAR(80)": "IF(r % 100, CONCAT('label ', r), REPEAT('x', 70))"}


def change_some(lab: Lab) -> None:
    lab.sql("UPDATE shape SET revision = revision + 1 WHERE RAND(1) < 0.01")


def shape(name: str, columns: Mapping[str, str], key: str = "id", scale: float = 1) -> Case:
    return Case(
        name=f"shape-{name}",
        job="source: {conn: source, table: shape}\ntarget: {conn: target, table: shape}\n",
        make_source=lambda lab: generate(
            lab, "shape", {**columns, "revision INT": "1"}, f"PRIMARY KEY ({key})"
        ),
        reset_target=Lab.empty_mysql,
        compare=lambda lab: checksums(lab, "shape"),
        rivals=[upsert_script("shape", key.split(",")[0])],
        phases=[FIRST_LOAD, Phase("1% changed", change_some)],
        scale=scale,
    )


def narrower_target(lab: Lab) -> None:
    lab.empty_mysql()
    lab.sql("CREATE TABLE target.shape LIKE shape", "ALTER TABLE target.shape MODIFY label VARCHAR(40)")


BAD_ROWS = shape("bad-rows", ID | PLAIN | TOO_LONG_IN_1_PERCENT, scale=0.5)

CASES = [
    shape("200-columns", ID | WIDE, scale=0.05),
    shape("long-values", ID | LONG, scale=0.02),
    shape("json", ID | JSON),
    shape("uuid-key", UUID | PLAIN),
    shape("composite-key", COMPOSITE | PLAIN, key="tenant, code, line"),
    replace(
        BAD_ROWS,
        job=f"{BAD_ROWS.job}max_rejected: 5%",
        reset_target=narrower_target,
        compare=lambda lab: checksums(lab, "shape", where="CHAR_LENGTH(label) <= 40"),
    ),
]
