"""The numbers in the table of system calls, against libseccomp's, for all four ABIs."""

import ctypes
import re

import pytest
from harness import ROOT

ABIS = ["x86_64", "x86", "aarch64", "arm"]
TABLE = (ROOT / "common/linux/syscall_table.h").read_text()
X32_BIT = 0x40000000
# Since Linux 5.1 a new call has the same number everywhere, and libseccomp may not know it yet.
SHARED_FROM = 424
# What libseccomp calls the further numbers that do the same.
OTHER_NAMES = {"kexec_file_load": "kexec_load", "umount": "umount2"}


def name_of(abi, number):
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p
    if abi == "x86_64" and number >= 512:
        abi, number = "x32", number | X32_BIT
    token = library.seccomp_arch_resolve_name(abi.encode())
    name = (library.seccomp_syscall_resolve_num_arch(token, number) or b"").decode()
    return OTHER_NAMES.get(name, re.sub("(32|64)$", "", name))


@pytest.mark.parametrize("abi", ABIS)
def test_the_table_has_every_number_of_its_calls_and_no_other(abi):
    rows = re.findall(r"\t(?:ROW|ALIAS)\((\w+), \((.*?)\)", TABLE)
    numbers = ((name, listed.split(", ")[ABIS.index(abi)]) for name, listed in rows)
    ours = {int(number): name for name, number in numbers if number != "NO_CALL"}
    names = {name for name, _ in rows}
    theirs = {number: name for number in range(560) if (name := name_of(abi, number)) in names}
    too_new = {n: name for n, name in ours.items() if n >= SHARED_FROM and not name_of(abi, n)}
    assert len(theirs) > 40
    assert ours == theirs | too_new
