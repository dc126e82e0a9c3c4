"""Every MySQL type, with values at its limits as SQL."""

from tests.support.tables import fill

ALL_BYTES = f"x'{bytes(range(256)).hex()}'"
AWKWARD = ["''", "'NULL'", r"'\\N'", r"'\\'", r"'a\tb\r\n\0''\"'", "'😀 '"]
WIDEST = "9" * 35 + "." + "9" * 30
MANY = [f"m{n}" for n in range(64)]

TYPES = {
    **{
        name + " unsigned" * unsigned: (
            [0, 2**bits - 1] if unsigned else [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1]
        )
        for name, bits in {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}.items()
        for unsigned in (False, True)
    },
    "tinyint(1)": [3, 0, -1],
    "int(6) zerofill": [42, 0],
    "decimal(65,30)": [WIDEST, f"-{WIDEST}", "0." + "0" * 29 + "1", 0],
    "decimal(65,0)": ["9" * 65, "-" + "9" * 65],
    "decimal(30,20)": ["1234567890.12345678901234567891", "-0.5"],
    "decimal(30,30)": ["0." + "9" * 30, 0],
    "decimal(8,2) zerofill": ["1.5", 0],
    "float": ["1234567.89", "3.4028234e38", "-3.4028234e38", "1.4e-45", "0.1"],
    "float(10,3)": ["1234567.89", "0.001"],
    "double": ["0.30000000000000004e0", "1.7976931348623157e308", "-2.2250738585072014e-308", "5e-324"],
    "double(20,4)": ["1234567890123.4567", "-0.1"],
    "bit(1)": [0, 1],
    "bit(9)": [511, 48],
    "bit(64)": [2**64 - 1, 0, 2**63, 5],
    "year": [0, 1901, 2155, 2000],
    "date": ["'0001-01-01'", "'9999-12-31'", "'2024-02-29'"],
    "datetime": ["'1000-01-01 00:00:00'", "'9999-12-31 23:59:59'"],
    "datetime(6)": ["'9999-12-31 23:59:59.999999'", "'2024-03-10 02:30:00.000001'"],
    "timestamp(3) null": ["'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999'"],
    "time": ["'-838:59:59'", "'838:59:59'", "'00:00:00'"],
    "time(6)": ["'-00:00:00.000001'", "'838:59:58.999999'"],
    "char(255)": ["REPEAT('😀', 255)", "''", "' a'"],
    "varchar(20)": AWKWARD,
    "varchar(9) character set latin1": ["'é€ÿ'", "'a'"],
    "varchar(9) character set gbk": ["'中文?'", "'乗'"],
    "varchar(9) character set utf16": ["'😀a'"],
    "tinytext": ["REPEAT('x', 255)"],
    "text": [*AWKWARD, "REPEAT('é', 32767)"],
    "longtext": AWKWARD,
    "binary(4)": ["x'00'", "x'ff20'", "x'5c4e'"],
    "varbinary(256)": [ALL_BYTES, "''", "x'00'"],
    "blob": [ALL_BYTES, "''", "REPEAT(x'ff', 65535)"],
    "longblob": [ALL_BYTES, "''"],
    r"enum('2','1','it''s','a,b','','back\\slash','é')": [1, 2, 3, 4, 5, 6, 7],
    "set('b','a','1')": ["''", 7, 4, 1],
    f"set({', '.join(map(repr, MANY))})": [repr(",".join(MANY)), "'m63'"],
    "json": [
        """'{"n": 18446744073709551615, "a": [null, {"b": null}], "": "\\\\u0000😀\\\\"\\\\\\\\"}'""",
        "'null'",
        """'"text"'""",
        "'[1.0, 1, -0.5, 1e300, true]'",
        # MySQL's own parser reads these doubles as their neighbours.
        "JSON_OBJECT('a b', JSON_ARRAY(-117.93618339432011e0, 95.21778043372531e0, 1.1e-300), 'c', 1)",
        "JSON_ARRAY(0.12345678901234567890123, 99999999999999999999)",
    ],
    "geometry": ["ST_GeomFromText('LINESTRING(0 0, 0.1 1e300)')", "ST_GeomFromText('POINT(1 2)', 4326)"],
    "point": ["POINT(1.5, -2)"],
}
DISTINCT_ROWS = 1 + max(map(len, TYPES.values()))


def create(database, rows):
    fill(database, "id INT PRIMARY KEY, " + ", ".join(f"c{at} {sql}" for at, sql in enumerate(TYPES)))
    write(database, rows, shift=0)


def write(database, rows, shift):
    """Each column takes its values and NULL in turn, so another `shift` changes every one."""
    cycles = [[*map(str, values), "NULL"] for values in TYPES.values()]
    tuples = (f"({n}, {', '.join(c[(n + shift) % len(c)] for c in cycles)})" for n in range(rows))
    database.run("SET time_zone = '+00:00'")
    database.run(f"REPLACE INTO t VALUES {', '.join(tuples)}")
