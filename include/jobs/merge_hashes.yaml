# Hundreds of millions of rows with duplicates, into a collection that already holds more.
source: {conn: hash_dump, table: metadata}
target:
  conn: samples
  collection: result
  select: |
    lower(sha256) AS _id, md5, sha1, 1 AS status, run_epoch AS ct,
    concat_ws('.', file_name, nullif(extension, '')) AS names
  duplicates: last
  merge: {names: union, ct: touch}
