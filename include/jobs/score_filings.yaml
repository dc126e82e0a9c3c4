# Flagged rows: details, header and flag commit together, a small batch at a time.
source: {conn: crm, table: filings, where: pending = 1, mark_done: {pending: 0}}
lookups:
  figures: {table: filing_figures, match: {id: filing_id}, many: true}
transform: include.transforms.filings:score
batch_rows: 1000
targets:
  - {conn: crm, table: filing_scores, select: [id AS filing_id, metric, score], key: [filing_id, metric], children_of: [filing_id]}
  - {conn: crm, table: filing_headers, select: [id, total]}
