# The smallest job: everything else has a default that is right.
source: {conn: shop, table: orders}
target: {conn: warehouse, table: orders}
