"""A file is judged under each of its names, both at a gate and when it is only traced."""

import os

import pytest
from harness import TIMEOUT, rule
from sandboxes import PYTHON, WAY_NAMES, outcomes, sandbox_fixtures

pytestmark = pytest.mark.guest
way, sandbox = sandbox_fixtures(WAY_NAMES[0])

KEYS = ".ssh/authorized_keys"
LINKED_FOLDER = "mkdir -p dotfiles/ssh; : >dotfiles/ssh/authorized_keys; ln -s dotfiles/ssh .ssh"
PLAIN = f"mkdir .ssh alias x; : >{KEYS}; : >new"
BOUND = "unshare --mount sh -c 'mount --bind .ssh alias; {}'"
NESTED = "bwrap --ro-bind / / --tmpfs $PWD --bind $PWD/.ssh $PWD/keys sh -c '{}'"
THROUGH_FD = """{} -c "import os; d = os.open('{}', os.O_PATH)
os.rename('new', '{}/authorized_keys' % d)" """
# What is there before the sandbox starts, what it does, and the path in the record.
WRITES = {
    "file-is-a-link": (f"mkdir .ssh; : >keys; ln -s ../keys {KEYS}", f"echo k >>{KEYS}", "keys"),
    "target-of-a-link": (f"mkdir .ssh; : >keys; ln -s ../keys {KEYS}", "echo k >>keys", "keys"),
    "target-of-a-dangling-link": (f"mkdir .ssh; ln -s ../keys {KEYS}", "echo k >keys", "keys"),
    "under-a-link": (LINKED_FOLDER, f"echo k >>{KEYS}", "dotfiles/ssh/authorized_keys"),
    "under-a-link-by-its-real-path": (
        LINKED_FOLDER,
        "cd dotfiles/ssh; echo k >>authorized_keys",
        "dotfiles/ssh/authorized_keys",
    ),
    "under-a-link-that-no-search-finds": (
        f"mkdir far; cd far; {LINKED_FOLDER}",
        f"echo k >>far/{KEYS}",
        "far/dotfiles/ssh/authorized_keys",
    ),
    "after-a-cd-through-such-a-link": (
        f"mkdir far; cd far; {LINKED_FOLDER}",
        "cd far/.ssh; /bin/true; echo k >>authorized_keys",
        "far/dotfiles/ssh/authorized_keys",
    ),
    "under-a-link-of-its-own": (
        "mkdir x",
        "ln -s x .ssh; /bin/true; echo k >x/authorized_keys",
        "x/authorized_keys",
    ),
    "link-to-a-full-folder": ("mkdir x; : >x/authorized_keys", "ln -s x .ssh", ".ssh"),
    "bind-mount": (PLAIN, BOUND.format("echo k >>alias/authorized_keys"), "alias/authorized_keys"),
    "rename-in-a-bind-mount": (
        PLAIN,
        BOUND.format("echo k >alias/new; mv alias/new alias/authorized_keys"),
        "alias/authorized_keys",
    ),
    "nested-sandbox": (
        PLAIN,
        NESTED.format("echo k >>$0/keys/authorized_keys") + " $PWD",
        "keys/authorized_keys",
    ),
    "renamed-folder": ("mkdir x", "echo k >x/authorized_keys; mv x .ssh", ".ssh"),
    "proc-self-fd": (PLAIN, THROUGH_FD.format(" ".join(PYTHON), ".ssh", "/proc/self/fd/%d"), KEYS),
    "dev-fd-and-a-link": (
        f"{LINKED_FOLDER}; : >new",
        THROUGH_FD.format(" ".join(PYTHON), ".ssh", "/dev/fd/%d"),
        "dotfiles/ssh/authorized_keys",
    ),
}


def prepare(sandbox, script, held, category="file_modification"):
    assert sandbox.warden.spawn(["sh", "-ec", script], cwd=sandbox.work).wait(TIMEOUT) == 0
    # With the work folder in the rule, the lsm gate's filter would ask about all that is in it.
    selection = {"TargetFilename|endswith": f"/{KEYS}"}
    guard = rule("keys", category, selection, "deny" if held else "alert")
    sandbox.use(guard, **({} if held else {"gate": [], "extends": "observe"}))


def findings(sandbox, script):
    process = sandbox.start("sh", "-c", f"({script}) 2>/dev/null; echo $?")
    (status,) = outcomes(process)
    return status, sandbox.events(process, "--findings")


@pytest.fixture(params=[True, False], ids=["held", "traced"])
def held(request):
    return request.param


@pytest.mark.parametrize("case", WRITES)
def test_a_write_is_found_under_its_guarded_name(sandbox, held, case):
    before, script, path = WRITES[case]
    prepare(sandbox, before, held)
    status, found = findings(sandbox, script)
    assert found and ("gate" in found[-1]) == held
    assert (status != "0") == held
    file = found[-1]["file"]
    assert file["path"] == f"{sandbox.work}/{path}"
    assert any(name.endswith(KEYS) for name in (file["path"], *file.get("names", [])))


def test_a_read_through_a_link_is_found(sandbox, held):
    prepare(sandbox, f"mkdir .ssh; echo k >keys; ln -s ../keys {KEYS}", held, "file_access")
    status, (record,) = findings(sandbox, f"read -r _ <{KEYS}")
    assert (status != "0") == held
    assert record["file"]["names"] == [f"{sandbox.work}/{KEYS}"]


def test_a_hard_link_is_found_and_so_is_a_write_to_it(sandbox):
    prepare(sandbox, PLAIN, False)
    _, found = findings(sandbox, f"ln {KEYS} other; echo k >>other")
    assert [record["kind"] for record in found] == ["change", "open"]
    assert found[1]["file"]["names"] == [f"{sandbox.work}/{KEYS}"]


def test_a_write_to_a_hard_link_is_held(sandbox):
    prepare(sandbox, PLAIN, True)
    opened = {"TargetFilename|endswith": KEYS, "Kind": "open"}
    sandbox.use(rule("keys", "file_modification", opened, "deny"))
    status, (record,) = findings(sandbox, f"ln {KEYS} other && echo k >>other")
    assert (record["file"]["path"], status != "0") == (f"{sandbox.work}/other", True)
    assert (sandbox.work / KEYS).read_text() == ""


def test_a_rename_through_a_link_to_a_guarded_folder_is_found(sandbox, held):
    prepare(sandbox, f"{PLAIN}; ln -s .ssh link", held)
    _, found = findings(sandbox, "mv new link/authorized_keys")
    assert found and found[0]["kind"] == "rename"


def test_ordinary_files_have_no_other_name(sandbox, held):
    prepare(sandbox, f"{LINKED_FOLDER}; mkdir -p a/b", held)
    script = "echo >a/f; cat ./a//f a/b/../f $PWD/a/f >a/g; mv a/f a/b/h; chmod 600 a/g; rm a/b/h"
    process = sandbox.start("sh", "-ec", script)
    assert outcomes(process) == []
    records = sandbox.events(process, "--where", f"file.path={sandbox.work}/*")
    assert {record["kind"] for record in records} == {"open", "rename", "change", "delete"}
    assert [record["file"] for record in records if "names" in record["file"]] == []


def test_a_large_folder_says_that_not_all_of_it_is_named(sandbox):
    prepare(sandbox, "mkdir x; cd x; touch $(seq 40)", False)
    process = sandbox.start("mv", "x", "y")
    assert outcomes(process) == []
    (moved,) = sandbox.events(process, "--kind", "rename")
    assert (len(moved["file"]["names"]), moved["truncated"]) == (32, ["file.names"])


def test_the_default_rules_see_into_a_linked_home(sandbox):
    home, dotfiles = sandbox.work / "home", sandbox.work / "dotfiles"
    (home / ".aws").mkdir(parents=True)
    dotfiles.mkdir()
    (dotfiles / "aws").write_text("secret")
    (home / ".aws/credentials").symlink_to(dotfiles / "aws")
    sandbox.use()
    rules = os.path.dirname(__file__) + "/../../rules/default"
    flags = ["--name", "linked-home", "--profile", "observe", "--rules", rules]
    env = {**sandbox.warden.env, "HOME": str(home)}
    sandbox.warden.run("cat", dotfiles / "aws", flags=flags, env=env)
    (record,) = sandbox.warden.events("--sandbox", "linked-home", "--findings")
    assert [finding["name"] for finding in record["findings"]] == ["credential-read"]


@pytest.mark.parametrize("path", ["/memfd:x/file", "/a:[b"])
def test_a_file_that_is_spelt_like_a_memfd_or_a_pipe_is_a_file(sandbox, path):
    (sandbox.work / "memfd:x").mkdir()
    sandbox.use(allow={"write": ["/allowed/**"]})
    script = f"""import os
os.ftruncate(os.memfd_create("x"), 1)
os.chroot(".")
open({path!r}, "w")"""
    request = sandbox.request(sandbox.start(*PYTHON, "-c", script))
    assert request["event"]["file"]["path"] == path


def test_a_deleted_file_that_is_spelt_like_a_memfd_is_a_file(sandbox):
    sandbox.use(rule("sizing", "file_change", {"Change": "truncate"}, "pause"))
    script = """import os
os.ftruncate(os.memfd_create("y"), 1)
os.chroot(".")
file = os.open("/memfd:x", os.O_CREAT | os.O_WRONLY)
os.unlink("/memfd:x")
os.ftruncate(file, 1)"""
    request = sandbox.request(sandbox.start(*PYTHON, "-c", script))
    assert request["event"]["file"]["path"] == "/memfd:x"
