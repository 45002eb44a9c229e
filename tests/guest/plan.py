"""A pytest plugin: which tests a boot runs, and the line that says that they all passed.

Emulation is too slow to run every test in every boot. So a few run in all, and the others are
dealt out in turn, which puts the cases of one test on different kernels.
"""

import os
import platform
from pathlib import Path

import pytest
from harness import GUEST, program, program_32_bit

BOOTS = [("6.1", "bpf_lsm"), ("6.12", "fmod_ret"), ("6.1", "fmod_ret"), ("6.12", "bpf_lsm")]
# By the start of a test's name.
IN_EVERY_BOOT = (
    "test_it_is_chosen_named_and_preferred_by_run",
    "test_the_verifier_drops_no_line_that_can_run",
    "test_a_rule_on_modes_asks_about_no_other_operation",
    "test_every_alias_is_gated[watched-deny",
    "test_every_alias_is_gated[runc-deny",
    "test_a_read_is_held_whatever_name_it_comes_by",
    "test_a_bind_mount_under_another_name",
    "test_a_thread_that_rewrites_the_path",
    "test_5000_gated_opens",
    "test_a_creation_is_held_once",
    "test_a_build_asks_about",
)
IN_FULL_RUNS_ONLY = (
    "test_the_collector_is_killed_at_100_random_moments",
    "test_a_script_whose_children_end",
    "test_a_child_that_ends_while",
    "test_a_keeper_that_cannot_take_on",
    "test_the_keeper_takes_nothing",
    "test_the_default_pack_asks_about_pkill",
)
# Of these modules only the cases below are dealt out. make guest-names runs them all.
SAMPLED = ("test_file_names.py", "test_pipes_and_peers.py")
SAMPLES = (
    "test_a_write_is_found_under_its_guarded_name[watched-held-under-a-link-by-its-real-path]",
    "test_a_write_is_found_under_its_guarded_name[watched-held-renamed-folder]",
    "test_the_two_ends_of_a_pipeline_name_the_same_pipe[watched-held]",
    "test_a_listener_outside_is_named[watched-held-file]",
)
# Their many records would slow down the tests that share their journal. They take so long that
# only the first boot runs them.
LAST = ("test_5000_gated_opens", "test_a_build_asks_about")


def programs_build():
    for name in ("attempt", "interrupted", "lsm_calls", "workload"):
        program(name)
    program_32_bit()


def this_boot():
    series = ".".join(platform.release().split(".")[:2])
    active = Path("/sys/kernel/security/lsm").read_text().split(",")
    return series, "bpf_lsm" if "bpf" in active else "fmod_ret"


def share_of(items, boot):
    dealt = [item for item in items if not item.name.startswith(IN_EVERY_BOOT + IN_FULL_RUNS_ONLY)]
    dealt = [item for item in dealt if item.path.name not in SAMPLED or item.name in SAMPLES]
    dealt.sort(key=lambda item: item.nodeid)
    # Each round starts with another boot, or a parameter with four values would never move.
    own = {item for n, item in enumerate(dealt) if BOOTS[sum(divmod(n, 4)) % 4] == boot}
    shared = [item for item in items if item in own or item.name.startswith(IN_EVERY_BOOT)]
    return [item for item in shared if boot == BOOTS[0] or not item.name.startswith(LAST)]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    # Some tests are collected only in a guest.
    if config.option.keyword or not GUEST:
        return
    for start in IN_EVERY_BOOT + IN_FULL_RUNS_ONLY + SAMPLES:
        if not any(item.name.startswith(start) for item in items):
            raise pytest.UsageError(f"{__file__} names {start}, which is no guest test")
    if not os.environ.get("CGWARDEN_TEST_FULL"):
        items[:] = share_of(items, this_boot())
    items.sort(key=lambda item: item.name.startswith(LAST))


def pytest_terminal_summary(terminalreporter, exitstatus):
    outcomes = set(terminalreporter.stats) - {"", "deselected", "warnings"}
    if GUEST and exitstatus == 0 and outcomes == {"passed"}:
        terminalreporter.write_line("guest tests passed on {} with {}".format(*this_boot()))


def pytest_runtest_logreport(report):
    """At once, since a guest that crashes or runs out of time never prints pytest's summary."""
    if GUEST and report.failed:
        print(f"\n{report.nodeid} failed:\n{report.longreprtext}", flush=True)
