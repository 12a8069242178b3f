"""The core's messages, of which compiling a kernel is the one that needs no GPU."""

import logging
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tinyenc import _core
from tinyenc._logging import showing
from tinyenc.config import _factory


@pytest.fixture
def compile_kernels(tmp_path, monkeypatch):
    if not _core.cuda_info()["nvrtc_version"]:
        pytest.skip("needs NVRTC")
    monkeypatch.setenv("TINYENC_CACHE_DIR", str(tmp_path))
    native = _factory.build(1, {"otype": "Identity"})
    return lambda: _core.compile_kernels(native, 90, *[_core.FLOAT32] * 3, False)


def test_messages_reach_logging_from_any_thread_and_are_not_printed(compile_kernels, caplog, capfd):
    with caplog.at_level(logging.INFO, "tinyenc"), ThreadPoolExecutor(1) as pool:
        pool.submit(compile_kernels).result()
    assert {(record.name, record.levelname) for record in caplog.records} == {("tinyenc", "INFO")}
    assert "compiled" in caplog.text
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("verbose", [False, True])
def test_the_command_shows_compilations_if_verbose(compile_kernels, capsys, verbose):
    with showing(verbose=verbose):
        compile_kernels()
    assert ("tinyenc: compiled" in capsys.readouterr().err) == verbose


def test_ctrl_c_while_logging_is_not_lost(compile_kernels, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("tinyenc._logging.log", interrupt)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            compile_kernels()
            time.sleep(0)
    finally:
        signal.signal(signal.SIGINT, handler)
