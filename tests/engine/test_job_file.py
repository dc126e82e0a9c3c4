import pytest

from haulage.errors import JobError
from haulage.job import load_job

GOOD = "source: {conn: a, table: t}\ntarget: {conn: b, table: t}\n"


def load(tmp_path, content):
    path = tmp_path / "job.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_job(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "source:\n  conn: a\n  tabel: t\ntarget: {conn: b, table: t}",
            "line 3: unknown key `source.tabel`. Did you mean `table`",
        ),
        (GOOD + "shedule: '@daily'", "line 3: unknown key `shedule`. Did you mean `schedule`"),
        (GOOD + "schedule: @daily", "line 3: this is not valid YAML"),
        (GOOD + "mode: mirror\nmode: upsert", "line 4: `mode` is given twice"),
        (GOOD + "max_rejected: lots", "line 3: max_rejected: write a count"),
        (GOOD + "partitions: 0", "line 3: partitions"),
        (GOOD + "pool: ${HAULAGE_UNSET}", "line 3: the environment variable HAULAGE_UNSET is not set"),
        (
            "source: {conn: a, table: t, password: x}\ntarget: {conn: b, table: t}",
            "unknown key `source.password`",
        ),
        ("source: {conn: a, table: t}", "either `target` or `targets`"),
        ("source: {conn: a, query: SELECT 1}\ntarget: {conn: b, table: t}", "`query` needs `key`"),
        (
            "mode: mirror\nsource: {conn: a, stream: s, group: g}\ntarget: {conn: b, table: t}",
            "cannot be mirrored",
        ),
        ("", "a job is a mapping"),
        ("a: &a [*a]", "cannot be read"),
        (b"source: caf\xe9", "UTF-8"),
    ],
)
def test_an_error_names_file_line_and_fix(tmp_path, content, message):
    with pytest.raises(JobError) as error:
        load(tmp_path, content)
    assert "job.yaml" in str(error.value)
    assert message in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_job(tmp_path, encoding):
    assert load(tmp_path, GOOD.replace("\n", "\r\n").encode(encoding)) == load(tmp_path, GOOD)


def test_values_come_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("STAGE", "prod")
    job = load(
        tmp_path, "source: {conn: 'a_${STAGE}', table: t}\ntarget: {conn: b, table: t}\npartitions: ${N:-8}"
    )
    assert (job.source.conn, job.partitions) == (["a_prod"], 8)


def test_the_pace_is_no_part_of_a_jobs_meaning(tmp_path):
    meaning = load(tmp_path, GOOD).meaning
    assert load(tmp_path, GOOD + "batch_rows: 5\nmax_rejected: 1%\nconcurrency: 1").meaning == meaning
    assert load(tmp_path, GOOD + "mode: mirror").meaning != meaning
