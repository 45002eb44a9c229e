"""fullscreen.py FILE main|alternate: a raw-mode display that is drawn once and never again.

The key "!" removes FILE, "~" ends it, and it shows every other key that it gets.
"""

import os
import subprocess
import sys
import termios
import tty


def put(row, text):
    os.write(1, f"\033[{row};1H\033[K{text}".encode())


modes = termios.tcgetattr(0)
tty.setraw(0)
alternate = sys.argv[2] == "alternate"
os.write(1, b"\033[?1049h" * alternate + b"\033[?25l\033[2J")
for number in range(1, 20):
    put(number, f"\033[3{number % 8}mrow {number} of the display\033[0m")
keys = ""
while (key := os.read(0, 1).decode()) not in "~":
    if key != "!":
        keys += key.replace("\r", "<enter>")
        put(21, f"keys: {keys}")
        continue
    try:
        put(20, f"rm: {subprocess.run(['rm', sys.argv[1]]).returncode}")
    except OSError as error:
        put(20, f"rm: {error.strerror}")
os.write(1, b"\033[?1049l" * alternate + b"\033[?25h\r\n")
termios.tcsetattr(0, termios.TCSADRAIN, modes)
