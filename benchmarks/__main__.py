"""Time Haulage, verification included, beside other ways to do the same work."""

import argparse
import fnmatch
import signal
import sys

from benchmarks import table
from benchmarks.cases import all_cases
from benchmarks.contest import ROUTES, run_case


def main() -> int:
    cases = all_cases()
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__, epilog=f"cases: {' '.join(cases)}"
    )
    parser.add_argument("names", nargs="*", default=["j1", "j2", "j3"], help="cases or patterns: 'shape-*'")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeat", type=int, default=3, help="the table gives the median")
    parser.add_argument("--via", choices=ROUTES, default="cli", help="how Haulage is run")
    parser.add_argument(
        "--mysql-flag", action="append", default=[], help="as in --mysql-flag=--sync-binlog=0"
    )
    options = parser.parse_args()
    if unknown := [pattern for pattern in options.names if not fnmatch.filter(cases, pattern)]:
        parser.error(f"no case matches {', '.join(unknown)}; there are {', '.join(cases)}")
    chosen = {name: cases[name] for pattern in options.names for name in fnmatch.filter(cases, pattern)}

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers' data is deleted.
    lines, status = [table.HEADER], 0
    for case in chosen.values():
        try:
            lines += table.lines(
                run_case(case, options.rows, options.repeat, options.via, options.mysql_flag)
            )
        except RuntimeError as error:  # One broken case should not cost the hours that the others took.
            print(f"{case.name} FAILED: {error}", file=sys.stderr)
            status = 1
    print("\n".join(lines))
    return status


if __name__ == "__main__":
    sys.exit(main())
