"""The package and the image for arm64, as this machine builds them. Nothing in them is run here."""

import io
import json
import subprocess
import tarfile

import pytest
from harness import ROOT

ELF_MACHINE = slice(18, 20)
AARCH64 = (183).to_bytes(2, "little")


@pytest.mark.full
def test_one_command_builds_the_package_and_the_image_for_arm64():
    made = subprocess.check_output(
        ["make", "-s", "-j2", "ARCH=arm64", "image"], cwd=ROOT, text=True
    )
    package, image = (ROOT / name for name in made.split()[-2:])
    fields = subprocess.check_output(["dpkg-deb", "--field", package], text=True)
    assert "\nArchitecture: arm64\n" in fields and "libbpf1 (>=" in fields

    with tarfile.open(image) as outer:
        assert json.load(outer.extractfile("config.json"))["architecture"] == "arm64"
        layer = io.BytesIO(outer.extractfile("layer.tar").read())
    with tarfile.open(fileobj=layer) as files:
        heads = {f.name: files.extractfile(f).read(20) for f in files if f.isfile()}
    programs = {name: head for name, head in heads.items() if head.startswith(b"\x7fELF")}
    assert {"./usr/bin/cgwarden", "./usr/bin/busybox"} < set(programs)
    assert {head[ELF_MACHINE] for head in programs.values()} == {AARCH64}
    assert "./usr/share/man/man1/cgwarden-run.1.gz" in heads
