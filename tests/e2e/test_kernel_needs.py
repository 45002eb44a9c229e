"""A kernel that lacks something is refused by name."""

import re
from pathlib import Path

from harness import ROOT, TIMEOUT, json_lines

BTF = Path("/sys/kernel/btf/vmlinux")
NEEDS = re.findall(
    r'\{ "(\w+)", "(.+)", "(.+)" \}', (ROOT / "collector/tracer/kernel_needs.c").read_text()
)


def run_without(warden, names, *command):
    """In a mount namespace of its own, where the kernel's BTF has those names misspelt."""
    types = BTF.read_bytes()
    for name in names:
        assert f"\0{name}\0".encode() in types
        types = types.replace(f"\0{name}\0".encode(), f"\0X{name[1:]}\0".encode())
    (warden.folder / "btf").write_bytes(types)
    script = f'mount --bind "$0" {BTF} && exec "$@"'
    argv = ["unshare", "--mount", "sh", "-c", script, warden.folder / "btf", *warden.argv(*command)]
    process = warden.spawn(argv)
    return *process.communicate(timeout=TIMEOUT), process.returncode


def test_the_collector_names_all_that_is_missing(warden):
    _, errors, status = run_without(warden, [name for name, _, _ in NEEDS], "daemon")
    assert status == 1 and len(NEEDS) > 5
    assert all(f"{feature} ({mend})" in errors for _, feature, mend in NEEDS), errors


def test_doctor_names_only_what_is_missing(warden):
    output, _, status = run_without(warden, ["btf_trace_sys_exit"], "doctor", "--json")
    (failed,) = [row for row in json_lines(output) if row["required"] and not row["ok"]]
    assert status == 1 and "lacks BPF on tracepoints (CONFIG_BPF_EVENTS);" in failed["detail"]


def test_a_name_that_a_kernel_has_changed_refuses_nothing(warden):
    assert run_without(warden, ["bpf_check"], "doctor")[2] == 0


def test_the_manual_lists_each_option():
    page = (ROOT / "docs/platforms.md").read_text()
    assert all(mend in page for _, _, mend in NEEDS if mend.startswith("CONFIG_"))
