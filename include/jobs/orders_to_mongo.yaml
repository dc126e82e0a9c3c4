# One document for each row. The primary key becomes _id.
source: {conn: shop, table: orders}
target:
  conn: docs
  collection: plain_orders
  # MongoDB keeps milliseconds. Without this, a row with microseconds is rejected, not rounded.
  lossy: [updated_at]
