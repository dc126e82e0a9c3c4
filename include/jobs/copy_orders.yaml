# SQLite to SQLite: the job that `./dev demo` runs.
description: Copy the sample orders from one SQLite file to another.
source: {conn: sample_shop, table: orders}
target: {conn: sample_copy, table: orders}
# A table this small would be one partition; four show the shape of a large run.
partitions: 4
