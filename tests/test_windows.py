"""What only Windows does to files, folders and the command."""

import json
import subprocess
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tinyenc
from checkpoint.files import save_small
from checkpoint.test_replacing import contents, write
from systems import only_on_windows
from tinyenc._atomic import replacing_together
from tinyenc.cli import main

pytestmark = only_on_windows


@pytest.mark.parametrize("names", ["b", "abc"])
def test_a_file_that_stays_open_stops_the_save_and_is_named(tmp_path, names):
    paths = [tmp_path / name for name in names]
    write(paths, "old")
    with (tmp_path / "b").open(), pytest.raises(PermissionError, match="is open in") as caught:
        write(paths, "new")
    assert caught.value.filename == str(tmp_path / "b")
    assert contents(tmp_path) == dict.fromkeys(names, "old")


@pytest.mark.parametrize("names", ["b", "abc"])
def test_a_save_waits_for_a_program_that_only_glances_at_the_file(tmp_path, names):
    paths = [tmp_path / name for name in names]
    write(paths, "old")
    with replacing_together(paths) as temporaries:
        for temporary in temporaries:
            temporary.write_text("new")
        threading.Timer(0.2, (tmp_path / "b").open().close).start()
    assert contents(tmp_path) == dict.fromkeys(names, "new")


def test_a_rename_that_fails_undoes_the_earlier_ones(tmp_path):
    write([tmp_path / "a", tmp_path / "c"], "old")
    paths = [tmp_path / name for name in "abc"]
    with pytest.raises(PermissionError), replacing_together(paths) as temporaries:
        scanner = temporaries[2].open()
    scanner.close()
    write([tmp_path / "other"], "")
    assert contents(tmp_path) == {"a": "old", "c": "old", "other": ""}


def test_a_read_only_file_is_refused(tmp_path):
    write([tmp_path / "a"], "old")
    (tmp_path / "a").chmod(0o444)
    with pytest.raises(PermissionError):
        write([tmp_path / "a"], "new")
    assert contents(tmp_path) == {"a": "old"}


@pytest.mark.parametrize("name", ["what?", 'a"b'])
def test_a_name_that_windows_forbids_is_an_error_that_leaves_nothing(tmp_path, name):
    with pytest.raises(OSError) as caught:
        save_small(tmp_path / name)
    assert caught.value.filename == str(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_reader_finds_a_whole_file_while_another_thread_saves(tmp_path):
    encoding, _ = save_small(path := tmp_path / "model")
    with ThreadPoolExecutor(1) as pool:
        saves = pool.submit(lambda: [save_small(path) for _ in range(30)])
        while not saves.done():
            assert tinyenc.load(path)[0] == encoding
            time.sleep(0.005)
        saves.result()


def test_the_kernel_cache_is_in_the_local_application_data(monkeypatch):
    monkeypatch.delenv("TINYENC_CACHE_DIR")
    for folder in ("C:\\Users\\\u5f20\u4f1f", "C:" + "\\long" * 100):
        monkeypatch.setenv("LOCALAPPDATA", folder)
        assert tinyenc.devices()["cuda"]["cache_directory"] == f"{folder}\\tinyenc"


def test_validate_expands_wildcards_since_the_shell_does_not(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("a.json", "[b].json"):
        Path(name).write_text('{"otype": "Identity"}')
    assert main(["validate", "--format=json", "*.json", "[b].json", "*.yaml"]) == 1
    found = [(each["file"], each["valid"]) for each in json.loads(capsys.readouterr().out)]
    assert found == [("[b].json", True), ("a.json", True), ("[b].json", True), ("*.yaml", False)]


def test_the_installed_command_runs():
    command = Path(sysconfig.get_path("scripts"), "tinyenc.exe")
    done = subprocess.run([command, "--version"], capture_output=True, text=True)
    assert done.stdout == f"tinyenc {tinyenc.__version__}\n"
