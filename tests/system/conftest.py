"""One guest serves all these tests, because a boot is dear.

With CGWARDEN_TEST_KEEP_GUEST=FOLDER the guest stays up for the next run. FOLDER/pid names it.
"""

import os
from pathlib import Path

import pytest
from guest import Guest
from harness import ROOT
from host import Host, package_make


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    kept = os.environ.get("CGWARDEN_TEST_KEEP_GUEST")
    guest = Guest(Path(kept) if kept else tmp_path_factory.mktemp("guest"))
    try:
        package = package_make(ROOT)
        if guest.is_new:
            guest.await_boot()
        made = Host(guest, package)
        made.install()
        yield made
    finally:
        if not kept:
            guest.close()


@pytest.fixture
def host(installed):
    yield installed
    print(installed.run("journalctl --unit cgwarden --lines 15 --output cat").stdout)
    installed.clean_up()
