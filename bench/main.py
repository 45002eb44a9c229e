"""cgwarden's benchmark. It needs root, and a machine that is otherwise idle."""

import argparse
import tempfile
from pathlib import Path

import egress
import hooks
import hub_load
import instructions
import latency
import memory
import overhead
import record
import turns
import undo
import way_back
from rig import RULE_FLAGS, SIGMA

PARTS = [
    "overhead",
    "instructions",
    "latency",
    "hooks",
    "egress",
    "turns",
    "record",
    "way-back",
    "snapshots",
    "memory",
    "hub",
    "soak",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--scale", type=int, default=1, help="multiplies the size of each job")
    parser.add_argument("--work", action="append", default=[], choices=overhead.COMPARED)
    parser.add_argument("--soak-minutes", type=float, default=20)
    parser.add_argument("--hosts", type=int, default=5000, help="simulated for the hub")
    parser.add_argument(
        "--tetragon", type=Path, help="a folder with tetragon and bpf/*.o, to count as well"
    )
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if not RULE_FLAGS:
        print(f"SigmaHQ's rules are not in {SIGMA}: running with the default pack alone")
    print("Medians, with the quartiles in brackets. Ratios are to the bare runs on either side.")
    parts = {
        "overhead": lambda scratch: overhead.run(scratch, args.rounds, args.scale, args.work),
        "instructions": lambda scratch: instructions.run(scratch, args.tetragon),
        "latency": latency.run,
        "hooks": hooks.run,
        "egress": lambda scratch: egress.run(scratch, args.rounds),
        "turns": turns.run,
        "record": lambda scratch: record.run(scratch, args.rounds, args.scale),
        "way-back": lambda scratch: way_back.run(scratch, args.rounds, args.scale),
        "snapshots": lambda _: undo.run(args.rounds),
        "memory": lambda _: memory.at_rest(args.scale),
        "hub": lambda _: hub_load.run(args.hosts, 120),
        "soak": lambda scratch: memory.soak(scratch, args.soak_minutes),
    }
    for name in args.parts or PARTS:
        with tempfile.TemporaryDirectory(prefix="cgw-bench-") as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
