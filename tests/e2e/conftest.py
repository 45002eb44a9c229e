import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import DATA, GUEST, Cgroups, Listener, Warden

# The tests that may be skipped in CI, by the end of their id, each with its reason.
MAY_SKIP = {}
KEPT = {}


def warden_make():
    """Not under pytest's own folder, which only its owner may enter."""
    folder = Path(tempfile.mkdtemp(prefix="cgw-")).resolve()
    folder.chmod(0o755)
    return Warden(folder)


def logs_print(made):
    for log in (made.log, made.state / "collector.log"):
        if log.exists():
            print(log.read_text(errors="replace"), end="")


@contextlib.contextmanager
def fresh_warden():
    made = warden_make()
    try:
        yield made
    finally:
        made.close()
        logs_print(made)
        shutil.rmtree(made.folder, ignore_errors=True)


@contextlib.contextmanager
def kept_warden(key):
    if key not in KEPT:
        KEPT[key] = warden_make()
    yield KEPT[key]
    logs_print(KEPT[key])


def warden_for(settings):
    """For a module. Under emulation a collector takes seconds to load, so in a guest all modules
    with the same `collector:` settings take turns on one, which ends with the guest."""
    return kept_warden(repr(settings)) if GUEST else fresh_warden()


@pytest.fixture(scope="session", autouse=True)
def sanitizer_reports():
    """The folder for them. Most processes' errors are read by nobody, and some are restarted."""
    with tempfile.TemporaryDirectory(prefix="cgw-sanitizer-") as folder:
        os.chmod(folder, 0o1777)
        if os.environ.get("CGWARDEN_TEST_SANITIZED"):
            # The leak check stops threads by ptrace, which fails in a sandbox and under strace.
            os.environ["ASAN_OPTIONS"] = f"log_path={folder}/asan:detect_leaks=0"
            os.environ["UBSAN_OPTIONS"] = f"log_path={folder}/ubsan:print_stacktrace=1"
        yield Path(folder)
        reports_check(Path(folder))


def reports_check(folder):
    reports = []
    for path in folder.iterdir():
        reports.append(path.read_text(errors="replace"))
        path.unlink()
    assert not reports, "\n".join(reports)


@pytest.fixture(autouse=True)
def no_sanitizer_report(sanitizer_reports):
    yield
    reports_check(sanitizer_reports)


@pytest.fixture
def warden():
    with fresh_warden() as made:
        yield made


@pytest.fixture(scope="module")
def module_warden():
    """One that a module's tests share, to start its collector once."""
    with fresh_warden() as made:
        yield made


@pytest.fixture
def cgroups():
    with contextlib.closing(Cgroups()) as made:
        yield made


@pytest.fixture
def listener():
    with contextlib.closing(Listener()) as made:
        yield made


@pytest.fixture(scope="session")
def shared_data():
    if not DATA.is_dir():
        pytest.skip(f"no outside test data in {DATA}: set CGWARDEN_TEST_DATA")
    return DATA


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") and not item.nodeid.endswith(tuple(MAY_SKIP)):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI without being listed in MAY_SKIP: {report.longrepr}"
