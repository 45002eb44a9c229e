"""Podman's databases, whole and damaged. tests/system has the real Podman, with both kinds."""

import json
import random
import sqlite3
import struct

import pytest

ID = "0123456789abcdef" * 4
PAGE = 4096
SETTINGS = {"name": "agent-1", "rootfsImageName": "localhost/tools:1", "labels": {"team": "ml"}}
BRANCH, LEAF = 1, 2


@pytest.fixture(scope="module")
def host(module_warden):
    choice = {"name": "agent-*", "image": "*/tools:1", "label": {"team": "ml"}}
    module_warden.configure({"sandboxes": [{"container": choice}]})
    module_warden.daemon()
    return module_warden


def page_make(kind, items):
    """An item is (key, child page) in a branch, and (key, value, is a bucket) in a leaf."""
    elements, data = b"", b""
    for number, (key, *rest) in enumerate(items):
        pos = 16 * (len(items) - number) + len(data)
        if kind == BRANCH:
            elements += struct.pack("=IIQ", pos, len(key), rest[0])
            data += key
        else:
            elements += struct.pack("=IIII", rest[1], pos, len(key), len(rest[0]))
            data += key + rest[0]
    return struct.pack("=QHHI", 0, kind, len(items), 0) + elements + data


def meta_make(root, transaction):
    meta = struct.pack("=IIIIQQQQQ", 0xED0CDAED, 2, PAGE, 0, root, 0, 0, 0, transaction)
    checksum = 0xCBF29CE484222325
    for byte in meta:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    return bytes(16) + meta + struct.pack("=Q", checksum)


def bolt_pages(settings, child=5):
    """The older transaction leads to no containers. The newer has two pages of them."""
    own = bytes(16) + page_make(LEAF, [(b"config", json.dumps(settings).encode(), 0)])
    return [
        meta_make(4, 1),
        meta_make(2, 2),
        page_make(LEAF, [(b"ctr", struct.pack("=QQ", 3, 0), 1), (b"ctr-names", b"", 0)]),
        page_make(BRANCH, [(b"0", 4), (b"01", child), (b"f", 4)]),
        page_make(LEAF, []),
        page_make(LEAF, [(ID[:9].encode(), b"", 0), (ID.encode(), own, 1)]),
    ]


def bolt_write(root, pages):
    (root / "libpod").mkdir(exist_ok=True)
    (root / "libpod/bolt_state.db").write_bytes(b"".join(page.ljust(PAGE, b"\0") for page in pages))


def sqlite_write(root, settings):
    with sqlite3.connect(root / "db.sql") as database:
        database.execute("CREATE TABLE ContainerConfig(ID TEXT, JSON TEXT)")
        database.execute("INSERT INTO ContainerConfig VALUES (?, ?)", (ID, json.dumps(settings)))
    database.close()


def prepare(host, root, **annotations):
    config = {"ociVersion": "1", "annotations": {"io.container.manager": "libpod", **annotations}}
    flags = ["--prepare", "--bundle", root / "overlay-containers" / ID / "userdata"]
    return host.cli("oci-hook", *flags, input=json.dumps(config), check=False)


def is_chosen(done):
    return "linux" in json.loads(done.stdout)


@pytest.mark.parametrize("kind", ["bolt", "sqlite"])
@pytest.mark.parametrize("team", ["ml", "web"])
def test_a_container_is_chosen_by_its_label(host, tmp_path, kind, team):
    settings = {**SETTINGS, "labels": {"team": team, "note": "é"}}
    if kind == "bolt":
        bolt_write(tmp_path, bolt_pages(settings))
    else:
        sqlite_write(tmp_path, settings)
    assert is_chosen(prepare(host, tmp_path)) == (team == "ml")


def test_an_images_annotation_cannot_pass_a_container_off_as_a_pods_pause(host, tmp_path):
    sqlite_write(tmp_path, SETTINGS)
    assert is_chosen(prepare(host, tmp_path, **{"io.kubernetes.cri.container-type": "sandbox"}))


def test_a_database_that_is_elsewhere_is_reported(host, tmp_path):
    done = prepare(host, tmp_path)
    assert not is_chosen(done) and "known only by its id" in done.stderr


@pytest.mark.parametrize(
    "pages",
    [[], [b"text"], bolt_pages(SETTINGS)[:4], bolt_pages(SETTINGS, 3), bolt_pages(SETTINGS, 2**63)],
    ids=["empty", "foreign", "cut", "loop", "far"],
)
def test_a_damaged_bolt_file_stops_the_container(host, tmp_path, pages):
    bolt_write(tmp_path, pages)
    done = prepare(host, tmp_path)
    assert (done.returncode, done.stdout) == (1, "") and "bolt_state.db" in done.stderr


def test_a_damaged_sqlite_file_stops_the_container(host, tmp_path):
    (tmp_path / "db.sql").write_text("no database" * 100)
    done = prepare(host, tmp_path)
    assert (done.returncode, done.stdout) == (1, "") and "db.sql" in done.stderr


def test_no_changed_byte_crashes_the_reader(host, tmp_path):
    chance = random.Random(1)
    for _ in range(60):
        pages = [bytearray(page) for page in bolt_pages(SETTINGS)]
        page = pages[chance.choice([2, 3, 5])]
        page[chance.randrange(len(page))] = chance.choice([0, 1, 0x7F, 0xFF])
        bolt_write(tmp_path, pages)
        assert prepare(host, tmp_path).returncode in (0, 1)
