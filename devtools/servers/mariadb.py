"""MariaDB from Debian's packages, unpacked without root: conda-forge has only its connector."""

import getpass
import os
import subprocess
import tempfile
from pathlib import Path

from devtools import DEV
from devtools.servers.mysql import MySQL

HOME = DEV / "mariadb"
PACKAGES = [
    *("mariadb-server-core", "mariadb-server", "mariadb-client-core"),
    *("libaio1", "liburing2", "libpmem1", "libndctl6", "libdaxctl1", "libkmod2", "libnuma1"),
]


def unpack() -> None:
    with tempfile.TemporaryDirectory(dir=DEV) as scratch:
        subprocess.run(["apt-get", "download", "-qq", *PACKAGES], cwd=scratch, check=True)
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, "root"], cwd=scratch, check=True)
        Path(scratch, "root").rename(HOME)


class MariaDB(MySQL):
    program = HOME / "usr/sbin/mariadbd"
    own_flags = (f"--basedir={HOME / 'usr'}",)

    def __init__(self, *flags: str, tls: bool = False, binlog: bool = False) -> None:
        if not HOME.exists():
            unpack()
        super().__init__(*flags, tls=tls, binlog=binlog)

    def environment(self) -> dict[str, str]:
        libraries = os.pathsep.join(map(str, HOME.glob("**/lib/*-linux-gnu")))
        return {**os.environ, "LD_LIBRARY_PATH": libraries}

    def initialise(self, data: Path) -> None:
        installer = HOME / "usr/bin/mariadb-install-db"
        flags = [*self.own_flags, f"--datadir={data}", f"--user={getpass.getuser()}", "--skip-test-db"]
        subprocess.run(
            [installer, "--no-defaults", *flags], env=self.environment(), check=True, capture_output=True
        )

    def follow_statement(self) -> str:
        return (
            f"CHANGE MASTER TO MASTER_HOST = '{self.host}', MASTER_PORT = {self.port}, "
            f"MASTER_USER = '{self.user}', MASTER_PASSWORD = '{self.password}'"
        )
