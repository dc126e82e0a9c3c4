# A relation table becomes vertices and edges.
source: {conn: shop, table: product_brand}
targets:
  - {conn: graph, tag: sku, select: ["'sku:' || sku_id AS _vid"]}
  - {conn: graph, tag: brand, select: ["'brand:' || brand_id AS _vid"]}
  - {conn: graph, edge: made_by, select: ["'sku:' || sku_id AS _src", "'brand:' || brand_id AS _dst"]}
