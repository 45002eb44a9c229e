"""The check of includes that make lint runs."""

import subprocess

import pytest
from harness import ROOT

SOUND = {"journal/a.c": "common/base/b.h", "rules/c.c": "rules/d.h", "rules/d.c": "rules/d.h"}


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({}, None),
        ({"journal/e.c": "rules/d.h"}, "journal/e.c:1"),
        ({"common/base/b.h": "common/record/f.h"}, "common/base/b.h:1"),
        ({"unlisted/g.c": "common/base/b.h"}, "unlisted/g.c:1"),
        ({"rules/d.h": "rules/c.h"}, "rules/c"),
    ],
)
def test_only_includes_that_run_one_way_pass(tmp_path, more, said):
    for name, header in (SOUND | more).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f'#include "{header}"\n')
    argv = [ROOT / "scripts/check-includes", tmp_path]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert bool(done.returncode) == bool(said)
    assert (said or "") in done.stderr
