"""`haulage init`: a commented job file for a live table, which runs as it is."""

import json
import re
from contextlib import closing
from pathlib import Path

import yaml

from haulage.data.schema import Kind
from haulage.engine.move import Stores
from haulage.engine.planning import make_plan
from haulage.engine.preflight import NeedsLossyError
from haulage.engine.records import Options
from haulage.errors import JobError
from haulage.job import SourceSpec, parse_job
from haulage.job.loader import jobs_folder
from haulage.stores.connection import Connections

_TEMPLATE = """\
# Try it with `haulage check` or `haulage run`. In the jobs folder it is also an Airflow DAG.
# schedule: "@hourly"
# mode: mirror              # also delete the target rows that the source no longer has
# max_rejected: 0           # how many bad rows may be set aside in a green run

source:
  conn: {source}
  table: {table}
  # key: {key}
  # columns: {columns}
  # where: ...              # in the source's own SQL
{changed_at}
target:
  conn: {target}
  {place}: {name}
  {select}
"""
_CHANGED_AT = "  # changed_at: {}   # later runs then read only the rows that changed\n"
_SELECT_ALL = '# select: ["*"]           # in Polars SQL'
_LOSSY = "  # The target holds only the nearest value for these fields.\n  lossy: {}\n"


def write_job(
    job_name: str, source: str, table: str, target: str, name: str, connections: Connections
) -> Path:
    is_path = job_name.endswith((".yaml", ".yml"))
    path = Path(job_name) if is_path else jobs_folder() / f"{re.sub(r'[^A-Za-z0-9_.-]', '_', job_name)}.yaml"
    if path.exists():
        raise JobError(f"{path} exists. Give the job another name.")
    with closing(Stores(connections)) as stores:
        schema = stores(source).source(SourceSpec(conn=[source], table=table)).schema
        place = stores(target).place
    stamps = [c.name for c in schema if c.kind is Kind.DATETIME and re.search("(?i)upd|mod|chang", c.name)]
    vertex_id = " || ':' || ".join(f'"{column}"' for column in schema.key) if place == "tag" else ""
    text = _TEMPLATE.format(
        source=_yaml(source),
        table=_yaml(table),
        key=_yaml(list(schema.key)),
        columns=_yaml([column for column in schema.names if column not in schema.hidden]),
        changed_at=_CHANGED_AT.format(_yaml(stamps[0])) if stamps else "",
        target=_yaml(target),
        place=place,
        name=_yaml(name),
        select=f"select: {_yaml(['*', vertex_id + ' AS _vid'])}" if vertex_id else _SELECT_ALL,
    )
    try:
        make_plan(parse_job(yaml.safe_load(text), path.stem), connections, Options(), create=False)
    except NeedsLossyError as error:
        text += _LOSSY.format(_yaml(error.fields))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def _yaml(value: object) -> str:
    """On one line, so that a name can never leave a comment."""
    is_word = isinstance(value, str) and value.isidentifier() and yaml.safe_load(value) == value
    return str(value) if is_word else json.dumps(value, ensure_ascii=False)
