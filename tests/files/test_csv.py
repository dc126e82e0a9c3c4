import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from haulage.errors import JobError
from haulage.stores.files import delimited

CLEAN = "id,name,code\n1,Zoë,0870\n2,,1234567890123456789\n"
ROWS = [("1", "Zoë", "0870"), ("2", None, "1234567890123456789")]
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "Excel's hint": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales,,\n" + CLEAN,
    "export details": "From;CRM\nOn;2024-01-01\n\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("0870\n", "0870\n\n  \n,,\n") + ",,\n\n",
    "spaces in the header": CLEAN.replace("id,name,code", " id ,name ,code "),
    "spaces after separators": CLEAN.replace(",", ", ").replace("Zoë", '"Zoë"'),
    "all in quotes": '"id","name","code"\n"1","Zoë","0870"\n"2","","1234567890123456789"\n',
    "a separator ends each row": CLEAN.replace("\n", ",\n"),
    "a separator ends the header": CLEAN.replace("code", "code,"),
    "a separator ends the data": CLEAN.replace("\n", ",\n").replace("code,", "code"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_each_form_gives_the_clean_rows(files, form):
    file = files.write(SAVED_AS[form])
    assert files.read(file) == (ROWS, [])
    assert files.source(file).schema.names[:3] == ["id", "name", "code"]


def test_gzip_is_read_and_a_cut_one_is_refused(files):
    packed = gzip.compress(CLEAN.replace(",", "\t").encode())
    assert files.read(files.write(packed, "data.tsv.gz")) == (ROWS, [])
    with pytest.raises(JobError, match="not a whole gzip file"):
        files.read(files.write(packed[:-9], "data.tsv.gz"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(files, encoding):
    file = files.write(CLEAN.encode(encoding))
    with pytest.raises(JobError, match="Set `encoding`"):
        files.read(file)
    assert files.read(file, encoding=encoding) == (ROWS, [])


@pytest.mark.parametrize(
    ("text", "message", "keys"),
    [
        ("a;b,c\n1;2,3\n", "Set `separator`", {"separator": ";"}),
        ("Person,Work,,\nid,name,job,pay\n1,a,b,2\n", "Set `header_row`", {"header_row": 2}),
        ("id,name,Name \n1,a,b\n", "repeated in row 1 of data.csv, in columns 2 and 3", {"columns": ["id"]}),
        ("id,source_row\n1,a\n", "Rename it", {"columns": ["id"]}),
    ],
)
def test_an_unclear_file_names_the_key_that_settles_it(files, text, message, keys):
    with pytest.raises(JobError, match=message):
        files.read(files.write(text))
    assert len(files.read("data.csv", **keys)[0]) == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"encoding": "ansi-ish"}, "unknown"),
        ({"separator": "||"}, "one ASCII character"),
        ({"header_row": 9}, "Row 9 of data.csv is empty"),
        ({"types": {"id": "numeral"}}, "unknown type numeral"),
        ({"types": {"nmae": "text"}}, "Did you mean `name`"),
    ],
)
def test_a_wrong_key_is_explained(files, keys, message):
    with pytest.raises(JobError, match=message):
        files.read(files.write(CLEAN), **keys)


def test_an_empty_file_is_refused_and_a_lone_header_has_no_rows(files):
    with pytest.raises(JobError, match="is empty"):
        files.read(files.write(""))
    assert files.read(files.write("id,name")) == ([], [])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('2,"Bob,x', "has a stray quote"),
        ('2,"Bo"b,x', "has a stray quote"),
        ("2,Bob", "has fewer cells than the header's 3"),
        ('2,"B,b"', "has fewer cells than the header's 3"),
        ("2,Bob,x,y", "has more cells than the header's 3"),
        ("id,name,note", "repeats the header"),
    ],
)
def test_a_broken_row_is_rejected_alone(files, line, reason):
    good, bad = files.read(files.write(f'id,name,note\n1,Al,x\n{line}\n3,Cy,x\n4,"Di",5" disk\n5,Ed,x\n'))
    assert [row[0] for row in good] == ["1", "3", "4", "5"]
    assert good[2] == ("4", "Di", '5" disk')
    assert bad == [(3, "", reason)]


def test_two_stray_quotes_cannot_make_one_reject_of_many_rows(files):
    with pytest.raises(JobError, match=r"Row 3 of data\.csv runs over several lines"):
        files.read(files.write('id,name,size\n1,Al,1\n2,"Bo,2\n3,Cy,3\n4,Di,5"\n5,Ed,1\n'))


def test_a_file_may_have_a_thousand_columns(files):
    row = ",".join(['"é"'] * 1000) + "\n"
    good, bad = files.read(files.write(",".join(f"c{n}" for n in range(1000)) + "\n" + row * 50 + "1,2\n"))
    assert (good, [line for line, _, _ in bad]) == ([("é",) * 1000] * 50, [52])


def test_no_value_is_dropped_for_lack_of_a_name(files):
    assert files.source(files.write(",name\n0,Al\n")).schema.names[:2] == ["column_1", "name"]
    good, bad = files.read(files.write("id,name,\n" + "1,Al,\n" * 200 + "2,Bo,late\n"))
    assert (len(good), bad) == (200, [(202, "", "has a value in column 3, which has no name")])


def test_a_quote_that_never_closes_does_not_fill_the_memory(files, monkeypatch):
    monkeypatch.setattr(delimited, "_ROW_CHARACTERS", 1000)
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", 100)
    with pytest.raises(JobError, match=r"Row 202 of data\.csv .* never closed"):
        files.read(files.write("id,name\n" + "1,a\n" * 200 + '2,"b\n' + "3,c\n" * 1000))


def test_empty_text_differs_from_null(files):
    assert files.read(files.write('id,a,b,c,d\n1,,"",NULL, x \n')) == ([("1", None, "", "NULL", " x ")], [])


def test_the_header_takes_the_spelling_of_the_job(files):
    source = files.source(files.write("Order ID,NAME,Unit Price,Other\n1,a,2,b\n"), key="order_id")
    source.expect(["name", "Unit Price", "unit_price"])
    assert source.schema.names[:4] == ["order_id", "name", "Unit Price", "Other"]


@settings(max_examples=40, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    cells=st.lists(st.tuples(*[st.text('a,"\r\n \0é\ufeff😀', min_size=1, max_size=6)] * 2), max_size=8),
    chunk=st.integers(1, 40),
)
def test_what_the_standard_library_writes_comes_back_wherever_the_chunks_end(
    files, monkeypatch, cells, chunk
):
    monkeypatch.setattr(delimited, "_CHUNK_CHARACTERS", chunk)
    rows, text = [(str(at), *pair) for at, pair in enumerate(cells)], io.StringIO()
    csv.writer(text).writerows([("id", "x", "y"), *rows])
    assert files.read(files.write(text.getvalue()), header_row=1, separator=",") == (rows, [])
