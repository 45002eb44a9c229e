"""The kernel runs all of our programs' source, but for what is meant for other kernels.

The verifier removes the instructions that it takes for unreachable, and says nothing. Linux 6.1
can be wrong about that: it has removed a branch on a value that was kept across bpf_loop().
"""

import bisect
import ctypes
import os
import re
import struct
from collections import defaultdict
from pathlib import Path

import pytest
from harness import BINARY, ROOT
from sandboxes import sandbox_fixtures

pytestmark = pytest.mark.guest
way, sandbox = sandbox_fixtures("watched")
OBJECT = BINARY.parent / "bpf/cgwarden.bpf.o"
# A function that tests one of these has parts that cannot run on a given kernel.
CHOICES = r"settings\.(task_work|pid_namespace|direct_reads|top_cgroup)|bpf_core_\w+_exists"
# These are called only from such parts.
CHOSEN = r"(?m)^static .* (address_of|restart_by_task_work)\("
FUNCTION, LINE = struct.Struct("2I"), struct.Struct("4I")  # bpf_func_info and bpf_line_info
libbpf = ctypes.CDLL("libbpf.so.1")
libbpf.btf__parse.restype = libbpf.btf_ext__get_raw_data.restype = ctypes.c_void_p
libbpf.btf__str_by_offset.restype = ctypes.c_char_p


def lines_by_function(functions, lines):
    """By each function's type: the offset of its files' names, and the numbers of its lines."""
    found = defaultdict(set)
    starts = [start for start, _ in functions]
    for at, file, _, place in lines:
        found[functions[bisect.bisect_right(starts, at) - 1][1]].add((file, place >> 10))
    return found


def sections(data, start, length, record):
    """One table of .BTF.ext, which has a list of records for each section of code."""
    at = start + 4
    while at < start + length:
        name, count = struct.unpack_from("2I", data, at)
        at += 8 + count * record.size
        yield name, list(record.iter_unpack(data[at - count * record.size : at]))


def compiled_lines(extension):
    size = ctypes.c_uint32()
    data = ctypes.string_at(libbpf.btf_ext__get_raw_data(extension, ctypes.byref(size)), size.value)
    header, functions_at, functions_length, lines_at, lines_length = struct.unpack_from(
        "4x5I", data
    )
    functions = dict(sections(data, header + functions_at, functions_length, FUNCTION))
    found = {}
    for name, lines in sections(data, header + lines_at, lines_length, LINE):
        found |= lines_by_function(functions[name], lines)
    return found


def programs_of(pid):
    folder = Path(f"/proc/{pid}")
    for link in (folder / "fd").iterdir():
        if os.path.realpath(link).endswith("bpf-prog"):
            yield int(
                re.search(r"prog_id:\s*(\d+)", (folder / "fdinfo" / link.name).read_text())[1]
            )


def loaded_lines(program_id):
    # The part of bpf_prog_info from func_info_rec_size to line_info_rec_size.
    layout, room = struct.Struct("=132xIQIIQ12xI"), 1 << 14
    functions, lines = (ctypes.create_string_buffer(room * kind.size) for kind in (FUNCTION, LINE))
    info = ctypes.create_string_buffer(layout.size)
    wanted = (ctypes.addressof(functions), room, room, ctypes.addressof(lines))
    layout.pack_into(info, 0, FUNCTION.size, *wanted, LINE.size)
    fd = libbpf.bpf_prog_get_fd_by_id(program_id)
    assert libbpf.bpf_obj_get_info_by_fd(fd, info, ctypes.byref(ctypes.c_uint32(layout.size))) == 0
    os.close(fd)
    _, _, function_count, line_count, _, _ = layout.unpack(info)
    assert line_count < room
    return lines_by_function(
        list(FUNCTION.iter_unpack(functions[: function_count * FUNCTION.size])),
        LINE.iter_unpack(lines[: line_count * LINE.size]),
    )


def may_be_dropped(lines, number):
    start = max((at for at in range(number) if lines[at] == "}"), default=-1) + 1
    function = "\n".join(lines[start : lines.index("}", number - 1)])
    # That macro gives the verifier a bound, which it may know already.
    return "AT_MOST(" in lines[number - 1] or any(re.search(p, function) for p in (CHOICES, CHOSEN))


def test_the_verifier_drops_no_line_that_can_run(sandbox):
    extension = ctypes.c_void_p()
    names = ctypes.c_void_p(libbpf.btf__parse(bytes(OBJECT), ctypes.byref(extension)))
    compiled = compiled_lines(extension)
    dropped = set()
    for program in programs_of(sandbox.warden.collector.pid):
        for function, lines in loaded_lines(program).items():
            dropped |= compiled[function] - lines
    assert dropped, "every kernel drops some of the choices"
    unexplained = []
    for file, number in sorted(dropped):
        name = Path(libbpf.btf__str_by_offset(names, file).decode()).name
        lines = (ROOT / "bpf-progs" / name).read_text().splitlines()
        # The compiler gives line 0 to instructions of its own.
        if number and not may_be_dropped(lines, number):
            unexplained.append(f"{name}:{number}: {lines[number - 1].strip()}")
    assert not unexplained, "\n".join(unexplained)
