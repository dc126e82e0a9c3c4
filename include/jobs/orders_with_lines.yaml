# Orders with their customer and lines embedded, kept in step every hour.
schedule: "@hourly"
mode: mirror
source: {conn: shop, table: orders}
lookups:
  customer: {table: customers, match: {customer_id: id}, columns: [name, city]}
  lines: {table: order_lines, match: {id: order_id}, many: true}
target: {conn: docs, collection: orders, lossy: [updated_at]}
