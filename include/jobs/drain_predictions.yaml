# A service drops each result into a stream, in place of a select and an update for each request:
#   XADD predictions * m_id 17 flag_value spam score 0.93
description: Drain the stream of predictions into a table, once a minute.
schedule: "* * * * *"
source:
  conn: events
  stream: predictions
  group: warehouse
  # Only for a table that Haulage creates: an existing table's column types decide by themselves.
  types: {m_id: integer, score: float}
target:
  conn: warehouse
  table: predict_results
  select: ["*", run_time AS created_at, run_time AS updated_at]
  key: [m_id, flag_value]
  merge: {created_at: keep, updated_at: touch}
