# Spreadsheet exports into a table. Drop more files into include/uploads/, or name one in the trigger form.
description: Load the suppliers' price lists, as CSV files or workbooks, into one table.
source:
  file: ../uploads/prices-*
  # Only for a table that Haulage creates: an existing table's column types decide by themselves.
  types: {price: "decimal(10,2)", valid_from: date}
  date_format: "%d.%m.%Y"
target:
  conn: warehouse
  table: prices
  key: [sku]
  # Where two lists price one product, the later file wins.
  duplicates: last
