import pytest

from devtools.process import LOOPBACK, free_port
from devtools.servers.certificates import issue_certificates
from devtools.servers.mongo import Mongo
from haulage.errors import BadRowsError, JobError, TransientError

ROWS = [{"id": 1}]
PASSWORD = "p@ss/w#rd:%41"
IMPATIENT = {"serverSelectionTimeoutMS": 700}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """The settings for a server that wants TLS and a login."""
    folder = tmp_path_factory.mktemp("tls")
    authority, pair = issue_certificates(folder), folder / "pair.pem"
    pair.write_text((folder / "server.pem").read_text() + (folder / "server.key").read_text())
    tls = ["--tlsMode=requireTLS", f"--tlsCertificateKeyFile={pair}", f"--tlsCAFile={authority}"]
    with Mongo("--auth", "--tlsAllowConnectionsWithoutCertificates", *tls) as server:
        options = {"tlsCAFile": str(authority)}
        with server.client(**options) as client:
            client.admin.command("createUser", "root", pwd=PASSWORD, roles=["root"])
        with server.client(username="root", password=PASSWORD, **options) as client:
            client.shop.command("createUser", "writer", pwd=PASSWORD, roles=["readWrite"])
            client.shop.command("createUser", "reader", pwd=PASSWORD, roles=["read"])
        yield server.settings("shop") | {"login": "writer", "password": PASSWORD, "extra": options}


def load(open_target, settings):
    target, rows = open_target(settings, ROWS)
    target.delete(rows)
    target.write(target.pending(rows))
    return target.count()


def test_tls_and_a_password_full_of_signs(guarded, open_target):
    as_admin = {"login": "root", "extra": guarded["extra"] | {"authSource": "admin"}}
    unchecked = {"extra": {"ssl": "true", "allow_insecure": True, "srv": "false"}}

    assert [load(open_target, guarded | change) for change in ({}, as_admin, unchecked)] == [1, 1, 1]


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"password": PASSWORD + "x"}, "refused the login"),
        ({"login": "reader"}, "readWrite role"),
        ({"extra": {"tls": True, **IMPATIENT}}, "not trusted.*tlsCAFile"),
        ({"extra": {"tlsCAFile": "missing.pem"}}, "wrong setting"),
        ({"extra": {"replicaSett": "rs"}}, "(?i)wrong setting.*replicaSett"),
        ({"host": f"mongodb://writer:{PASSWORD}@{LOOPBACK}"}, "needs a host"),
        ({"schema": None}, "names no database"),
    ],
)
def test_a_wrong_setting_is_named_without_the_password(guarded, open_target, change, says):
    with pytest.raises(JobError, match=says) as raised:
        load(open_target, guarded | change)

    assert "p@ss" not in str(raised.value)


@pytest.mark.parametrize("extra", [{"ssl": True, "allow_insecure": True}, {"ssl": False, "tls": "yes"}])
def test_tls_never_falls_back_to_plain_text(mongo, open_target, extra):
    with pytest.raises(TransientError, match="TLS settings"):
        load(open_target, mongo.settings | {"extra": extra | IMPATIENT})

    assert mongo.db.list_collection_names() == []


def test_a_server_that_is_down_is_worth_another_try(open_target):
    with pytest.raises(TransientError, match="`docs` does not answer"):
        load(open_target, {"host": LOOPBACK, "port": free_port(), "schema": "shop", "extra": IMPATIENT})


@pytest.mark.parametrize(
    ("failure", "kind"),
    [
        ({"closeConnection": True}, TransientError),
        ({"blockConnection": True, "blockTimeMS": 1500}, TransientError),
        ({"errorCode": 10107}, TransientError),
        ({"writeConcernError": {"code": 64, "errmsg": "waiting for replication timed out"}}, TransientError),
        ({"errorCode": 10334}, BadRowsError),
        ({"errorCode": 14031}, JobError),
    ],
)
def test_a_failed_write_is_sorted_by_its_code_and_the_next_one_works(mongo, open_target, failure, kind):
    extra = {"appName": mongo.name, "socketTimeoutMS": 1000, "heartbeatFrequencyMS": 500, "w": 0}
    target, rows = open_target(mongo.settings | {"extra": extra}, ROWS)
    failure = failure | {"failCommands": ["insert"], "appName": mongo.name}
    mongo.client.admin.command("configureFailPoint", "failCommand", mode={"times": 1}, data=failure)

    with pytest.raises(kind):
        target.write(target.pending(rows))

    assert target.write(target.pending(rows)).is_empty()
    assert list(mongo.db.c.find()) == [{"_id": 1}]
