import pytest

from haulage.data.keys import Span
from haulage.errors import JobError


def planned(source):
    return source.split(lambda _: 1, Span())


def test_a_glob_is_read_in_natural_order_without_lock_files(files):
    for name in ("part10.csv", "part2.csv", "~$part2.csv", "._part2.csv"):
        files.write(f"id,name\n1,{name}\n", f"in/{name}")
    assert [name for _, name in files.read("in/*.csv")[0]] == ["part2.csv", "part10.csv"]


def test_a_name_with_brackets_is_not_a_pattern(files):
    assert files.read(files.write("id\n1\n", "in [new]/data [1].CSV")) == ([("1",)], [])


def test_no_match_is_refused(files):
    with pytest.raises(JobError, match=r"No file matches \*\.csv"):
        files.read("in/*.csv")


@pytest.mark.parametrize(
    ("header", "fault"), [("id,other", "lacks `name`"), ("id,name,age", "also has `age`")]
)
def test_files_with_other_columns_are_refused_in_the_plan(files, header, fault):
    files.write("id,name\n1,a\n", "a.csv")
    files.write(f"{header}\n", "b.csv")
    with pytest.raises(JobError, match=rf"b\.csv\) {fault}"):
        planned(files.source("*.csv"))
    assert files.read("*.csv", columns="id") == ([("1",)], [])


def test_a_file_that_arrives_after_the_plan_changes_nothing(files):
    files.write("id,name\n1,a\n", "b.csv")
    spans = planned(files.source("*.csv"))
    files.write("other\n2\n", "a.csv")
    source = files.source("*.csv")
    source.pin(spans)
    assert [page.frame["name"].to_list() for page in source.read(spans[0], 10)] == [["a"]]
    source.confirm(spans)


def test_a_file_that_changes_while_it_is_read_or_afterwards_is_noticed(files):
    source = files.source(files.write("id\n1\n2\n"))
    spans = planned(source)
    pages = source.read(spans[0], 1)
    next(pages)
    files.write("id\n1\n2\n3\n")
    with pytest.raises(JobError, match=r"data\.csv was changed or removed during the run"):
        list(pages)
    (files.folder / "data.csv").unlink()
    with pytest.raises(JobError, match="changed or removed"):
        source.confirm(spans)


@pytest.mark.parametrize("other", ["new.csv", "in/new.csv", "{}/in/new.csv", "file://{}/in/new.csv"])
def test_a_run_may_name_another_file_in_the_folder(files, other):
    files.write("id\n1\n", "in/new.csv")
    (span,) = planned(files.source("in/orders-*.csv", other.format(files.folder)))
    assert span.part == "new.csv"


@pytest.mark.parametrize(
    "other", ["../secret.csv", "{}/secret.csv", "../in2/a.csv", "link.csv", "s3://b/a.csv"]
)
def test_a_run_may_not_name_a_file_elsewhere(files, other):
    for name in ("in/a.csv", "in2/a.csv", "secret.csv"):
        files.write("id\n1\n", name)
    (files.folder / "in/link.csv").symlink_to(files.folder / "secret.csv")
    with pytest.raises(JobError, match="lies outside"):
        planned(files.source("in/a.csv", other.format(files.folder)))
