"""Load a workbook into the existing MySQL table `orders`, as pandas' documentation shows."""

import sys
from functools import partial

import pandas as pd
from sqlalchemy import create_engine

from benchmarks.scripts.parallel import BATCH, connect

if __name__ == "__main__":
    engine = create_engine("mysql://", creator=partial(connect, "target"))
    frame = pd.read_excel(sys.argv[1], engine=sys.argv[2])
    frame.to_sql("orders", engine, if_exists="append", index=False, chunksize=BATCH)
