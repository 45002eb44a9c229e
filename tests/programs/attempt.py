"""As attempt.c, in one thread."""

import errno
import os
import socket
import subprocess
import sys
from pathlib import Path

ACTS = {
    "exec": lambda target: subprocess.run(["/bin/rm", target], check=True),
    "connect": lambda target: socket.create_connection(("127.0.0.1", int(target))).close(),
    "write": lambda target: Path(target).write_text("changed"),
    "delete": os.unlink,
    "read": lambda target: Path(target).read_text(),
}

for count, target in zip(sys.argv[2::2], sys.argv[3::2], strict=True):
    for _ in range(int(count)):
        try:
            ACTS[sys.argv[1]](target)
            print("ok")
        except OSError as error:
            print(errno.errorcode.get(error.errno, error.errno))
