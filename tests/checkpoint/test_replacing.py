"""Every file that tinyenc writes goes through `replacing`, alone or with others."""

import os
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from systems import needs_fifos, needs_fork, not_on_windows
from tinyenc._atomic import replacing, replacing_together

WRITER = """
import sys
from tinyenc._atomic import replacing_together
with replacing_together(sys.argv[1:]) as temporaries:
    for temporary in temporaries:
        temporary.write_text("new")
    sys.stdin.read()
"""


def write(paths, text):
    with replacing_together(paths) as temporaries:
        for temporary in temporaries:
            temporary.write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def write_with_fault(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the faults are preloaded into Linux's C library")
    library = tmp_path_factory.mktemp("preload") / "disk_calls.so"
    source = Path(__file__).with_name("disk_calls.cpp")
    subprocess.run(["c++", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    preloaded = f"{os.environ.get('LD_PRELOAD', '')} {library}"

    def run(folder, names, fault=""):
        return subprocess.run(
            [sys.executable, "-B", "-c", WRITER, *names],
            cwd=folder,
            env=os.environ | {"LD_PRELOAD": preloaded, "FAULT": fault},
            input="",
            capture_output=True,
            text=True,
        )

    return run


def test_all_files_are_synced_before_any_rename_and_the_folder_after(tmp_path, write_with_fault):
    calls = write_with_fault(tmp_path, "a").stdout.splitlines()
    assert calls == ["fsync file", "rename a", "fsync folder"]
    calls = write_with_fault(tmp_path, "ab").stdout.splitlines()
    assert calls == ["fsync file", "fsync file", "rename a", "rename b", "fsync folder"]
    assert contents(tmp_path) == {"a": "new", "b": "new"}


@pytest.mark.parametrize(
    ("fault", "name"), [("fsync 3", "c"), ("rename 1", "a"), ("rename 2", "b"), ("rename 3", "c")]
)
def test_a_failure_at_any_step_leaves_all_the_old_files(tmp_path, write_with_fault, fault, name):
    write([tmp_path / "a", tmp_path / "c"], "old")
    error = write_with_fault(tmp_path, "abc", f"{fault} EIO").stderr
    assert error.endswith(f"OSError: [Errno 5] Input/output error: '{name}'\n")
    assert contents(tmp_path) == {"a": "old", "c": "old"}


@pytest.mark.parametrize("fault", ["fsync 2", "rename 1"])
def test_the_next_writer_clears_up_after_a_killed_one(tmp_path, write_with_fault, fault):
    write([tmp_path / "a", tmp_path / "b"], "old")
    assert write_with_fault(tmp_path, "ab", f"{fault} KILL").returncode == -9
    assert len(contents(tmp_path)) >= 4
    write([tmp_path / "other"], "")
    assert contents(tmp_path) == {"a": "old", "b": "old", "other": ""}


def test_the_next_writer_clears_up_after_one_that_was_killed_while_writing(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "theirs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        while "new" not in contents(tmp_path).values():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    write([tmp_path / "ours"], "")
    assert contents(tmp_path) == {"ours": ""}


def test_the_files_of_living_writers_and_of_users_are_left_alone(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "theirs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        while "new" not in contents(tmp_path).values():
            assert process.poll() is None
            time.sleep(0.01)
        with replacing(tmp_path / "ours") as temporary:
            temporary.write_text("new")
            users = [".tinyenc-notes.tmp", temporary.name + "~", temporary.name[:-5] + "x.tmp"]
            for name in users:
                (tmp_path / name).write_text("new")
            write([tmp_path / "third"], "new")
    assert contents(tmp_path) == dict.fromkeys(["theirs", "ours", "third", *users], "new")


def test_another_machines_file_is_removed_only_after_a_day(tmp_path):
    elsewhere = tmp_path / ".tinyenc-0123abcd-0123456789abcdef.tmp"
    elsewhere.touch()
    for hours, is_kept in [(23, True), (25, False)]:
        os.utime(elsewhere, (0, time.time() - 3600 * hours))
        write([tmp_path / "a"], "")
        assert elsewhere.exists() == is_kept


def test_of_several_writers_one_leaves_all_its_files(tmp_path):
    paths = [tmp_path / name for name in "abcdefgh"]
    with ThreadPoolExecutor(4) as pool:
        for _ in range(15):
            list(pool.map(write, [paths, paths[::-1]] * 2, "1234"))
            found = contents(tmp_path)
            assert found == dict.fromkeys("abcdefgh", found["a"])


@pytest.mark.filterwarnings("ignore:.*fork")
@needs_fork
def test_a_forked_child_leaves_its_parents_files_alone(tmp_path):
    manager = replacing(tmp_path / "a")
    manager.__enter__().write_text("newer")
    if not (child := os.fork()):
        try:
            manager.__exit__(SystemExit, SystemExit(), None)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    write([tmp_path / "b"], "")
    manager.__exit__(None, None, None)
    assert contents(tmp_path) == {"a": "newer", "b": ""}


@pytest.mark.parametrize("error", [KeyboardInterrupt(), MemoryError(), OSError(28, "Full")])
def test_a_writer_that_is_stopped_changes_nothing(tmp_path, error):
    write([tmp_path / "a"], "old")
    paths = [tmp_path / "a", tmp_path / "b"]
    with pytest.raises(type(error)), replacing_together(paths) as temporaries:
        temporaries[0].write_text("new")
        raise error
    assert contents(tmp_path) == {"a": "old"}


@not_on_windows("Windows has no permission bits")
def test_permissions_and_links_are_treated_as_by_open(path):
    plain, link = path.with_name("plain"), path.with_name("link")
    plain.touch()
    link.symlink_to(path.name)
    write([link], "old")
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    with replacing(link) as temporary:
        assert not temporary.stat().st_mode & stat.S_IROTH
        temporary.write_text("new")
    assert link.is_symlink()
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (0o640, "new")


def check_refusal(target, message):
    with pytest.raises(OSError, match=message) as caught, replacing(target):
        pytest.fail("nothing should be written")
    assert caught.value.filename == str(target)


def test_a_target_that_is_no_file_is_named(path):
    check_refusal(path.parent, "Is a directory")
    check_refusal(path.parent / "missing" / "model", "No such file")
    check_refusal(f"{path}-folder/", "Is a directory")
    check_refusal("", "No such file")
    with pytest.raises(OSError, match="Two files of one result"):
        write([path.with_name("twice")] * 2, "")
    assert not list(path.parent.iterdir())


@needs_fifos
def test_a_pipe_and_a_loop_of_links_are_left_alone(path):
    os.mkfifo(path)
    (loop := path.with_name("loop")).symlink_to("loop")
    check_refusal(path, "Not a regular file")
    check_refusal(loop, "symbolic links")
    assert path.is_fifo() and len(list(path.parent.iterdir())) == 2
