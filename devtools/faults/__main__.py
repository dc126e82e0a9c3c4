"""Runs jobs under random faults, until that many have struck in mid-run."""

import argparse
import secrets
import sys
from collections import Counter
from itertools import count
from time import monotonic

from devtools.faults.kinds import KINDS
from devtools.faults.places import Servers
from devtools.faults.rounds import play


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev faults", description=__doc__)
    parser.add_argument("--count", type=int, default=len(KINDS), help="default: one of each kind")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a random one")
    parser.add_argument("--kind", action="append", choices=KINDS, help="only this kind; may be repeated")
    options = parser.parse_args()
    kinds, endings = options.kind or list(KINDS), Counter[str]()
    with Servers() as servers:
        for seed in count(options.seed):
            if endings.total() - endings["missed"] >= options.count or endings["missed"] > options.count + 20:
                break
            kind, started = kinds[(seed - options.seed) % len(kinds)], monotonic()
            result = play(servers, kind, seed)
            ending = "FAILED" if result.complaint else "equal" if result.landed else "missed"
            endings[ending] += 1
            seconds = monotonic() - started
            print(f"{ending:6} --kind {kind:17} --seed {seed} {seconds:3.0f} s  {result.where}", flush=True)
            if result.complaint:
                print(result.complaint, flush=True)
    print(
        f"{endings['equal']} faults ended equal and {endings['FAILED']} failed. "
        f"In {endings['missed']} more rounds the fault missed the run."
    )
    sys.exit(endings["equal"] < options.count)


if __name__ == "__main__":
    main()
