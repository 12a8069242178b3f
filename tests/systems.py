"""What tests do differently on Windows."""

import os
import signal
import subprocess
import sys

import pytest

IS_WINDOWS = sys.platform == "win32"


def not_on_windows(reason):
    return pytest.mark.skipif(IS_WINDOWS, reason=reason)


only_on_windows = pytest.mark.skipif(not IS_WINDOWS, reason="needs Windows")
needs_fork = not_on_windows("Windows has no fork")
needs_fifos = not_on_windows("Windows has no pipes in its folders")
needs_limits = not_on_windows("Windows has no setrlimit")
needs_posix_compiler = not_on_windows("builds a program with a POSIX compiler's command line")

# Windows sends Ctrl-C to all the processes of a console, so this joins the other's console.
_PRESS_CTRL_C = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
assert kernel.SetConsoleCtrlHandler(None, True) and kernel.GenerateConsoleCtrlEvent(0, 0)
"""


def start_interruptible(command, **options):
    """A test run that was started in the background would pass on that it ignores Ctrl-C."""
    if IS_WINDOWS:
        import ctypes

        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
        return subprocess.Popen(command, creationflags=subprocess.CREATE_NO_WINDOW, **options)
    return subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    )


def press_ctrl_c(process):
    if IS_WINDOWS:
        subprocess.run([sys.executable, "-c", _PRESS_CTRL_C, str(process.pid)], check=True)
    else:
        process.send_signal(signal.SIGINT)


def as_printed(text):
    """The bytes that a redirected `print` gives."""
    return (text + os.linesep).encode()
