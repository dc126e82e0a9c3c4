"""Rows with duplicates, merged into MongoDB (j3)."""

from dataclasses import replace

from benchmarks.case import FIRST_LOAD, Case, Phase, Rival, script
from benchmarks.lab import Lab
from benchmarks.workloads.hashes import crowd_target, files_and_names, make_metadata

J3 = Case(
    name="j3",
    job="""
        source: {conn: source, table: metadata}
        target:
          conn: target
          collection: files
          select: |
            lower(sha256) AS _id, md5, sha1, 1 AS status,
            concat_ws('.', file_name, nullif(extension, '')) AS names
          duplicates: last
          merge: {names: union}
    """,
    make_source=make_metadata,
    reset_target=Lab.empty_mongo,
    compare=files_and_names,
    rivals=[Rival("upsert script", script("merge_hashes"))],
    phases=[FIRST_LOAD, Phase("again")],
)

CASES = [J3, replace(J3, name="j3-crowded", reset_target=crowd_target, mongo_cache_gb=0.25)]
