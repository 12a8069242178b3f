"""The default count of threads, their stacks, and the choice of instruction set."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tinyenc import _core

ROOT = Path(__file__).parent.parent
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def default_threads(setting, first="pass"):
    """From a new process, since the variable is read once. The core alone loads quickly."""
    script = f"{first}; import _core; print(_core.cpu_info()['n_threads'])"
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    if setting is not None:
        environment["OMP_NUM_THREADS"] = setting
    command = [sys.executable, "-c", script]
    return int(subprocess.check_output(command, env=environment, cwd=Path(_core.__file__).parent))


@pytest.mark.parametrize(
    ("setting", "expected"), [("1", 1), ("37", 37), ("37,2", 37), (" 37 , 2", 37), ("5000", 1024)]
)
def test_omp_num_threads_is_the_default(setting, expected):
    assert default_threads(setting) == expected


def test_an_omp_num_threads_that_is_no_count_is_ignored():
    expected = default_threads(None)
    for setting in ["", "0", "-37", "many", "37x", "37.5", "37 2", ",37", "9" * 30]:
        assert default_threads(setting) == expected, setting


@on_linux
def test_the_default_follows_the_affinity():
    keep_one_core = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert default_threads(None, keep_one_core) == 1


@on_linux
def test_the_paths_are_those_that_the_kernel_reports():
    if platform.machine() == "aarch64":
        expected = ["neon"]
    else:
        flags = set(re.findall(r"\w+", Path("/proc/cpuinfo").read_text()))
        needs = {
            "avx512": {"avx512f", "avx512dq", "avx512bw", "avx512vl"},
            "avx2": {"avx2", "fma", "f16c"},
            "baseline": set(),
        }
        expected = [path for path in needs if needs[path] <= flags]
    assert _core.cpu_info()["paths"] == expected


def mount(top_group, folder, controllers=None):
    kind = f"cgroup cgroup rw,{controllers}" if controllers else "cgroup2 cgroup2 rw,nsdelegate"
    return f"37 36 0:33 {top_group} /{folder} rw,nosuid shared:9 master:2 - {kind}\n"


def version_1(folder, time, period=100_000):
    return {f"{folder}/cpu.cfs_quota_us": f"{time}\n", f"{folder}/cpu.cfs_period_us": f"{period}\n"}


def version_2(folder, time, period=100_000):
    return {f"{folder}/cpu.max": f"{time} {period}\n"}


UNIFIED = mount("/", "cg")
# The process's groups, the mounts, the groups' files, and the cores that they come to.
MACHINES = {
    "no control groups": ("", "", {}, 0),
    "no limit": ("0::/\n", UNIFIED, version_2("cg", "max"), 0),
    "a container": ("0::/\n", UNIFIED, version_2("cg", 400_000), 4),
    "a fraction is rounded up": ("0::/\n", UNIFIED, version_2("cg", 125_000, 50_000), 3),
    "less than a core": ("0::/\n", UNIFIED, version_2("cg", 1000), 1),
    "an outer group is tighter": (
        "0::/pods/pod/box\n",
        UNIFIED,
        version_2("cg/pods", 300_000) | version_2("cg/pods/pod/box", 800_000),
        3,
    ),
    "an inner group is tighter": (
        "0::/pod/a:b\n",
        UNIFIED,
        version_2("cg/pod", 800_000) | version_2("cg/pod/a:b", 200_000) | version_2("cg/other", 1),
        2,
    ),
    "outside the mounted group": ("0::/../other\n", UNIFIED, version_2("cg", 100_000), 0),
    "a mount of a neighbour": ("0::/ab\n", mount("/a", "cg"), version_2("cg", 100_000), 0),
    "escaped names": (
        "0::/a\\x2db/job\n",
        mount("/a\\134x2db", "my\\040groups"),
        version_2("my groups/job", 500_000),
        5,
    ),
    "junk": ("0::/a\n", "junk\n\n" + UNIFIED, version_2("cg", 5, 0) | {"cg/a/cpu.max": "?"}, 0),
    "version 1 with no limit": ("1:cpu:/\n", mount("/", "cpu", "cpu"), version_1("cpu", -1), 0),
    "version 1 in a container": (
        "5:cpuset:/\n4:cpu,cpuacct:/docker/f00\n",
        mount("/", "set", "cpuset") + mount("/docker/f00", "cpu,cpuacct", "cpu,cpuacct"),
        version_1("cpu,cpuacct", 600_000) | version_1("set", 1),
        6,
    ),
    "version 1, nested and beside version 2": (
        "1:cpu:/slurm/job\n0::/\n",
        UNIFIED + mount("/", "cpu", "cpu"),
        version_1("cpu/slurm", 700_000) | version_1("cpu/slurm/job", -1),
        7,
    ),
}


@on_linux
def test_the_quota_of_control_groups(tmp_path):
    """One test, so that parallel workers do not each compile the program."""
    program = tmp_path / "cgroup_quota"
    sources = ["tests/native/cgroup_quota.cpp", "src/platform/processors.cpp"]
    subprocess.run(["c++", "-std=c++20", "-Isrc", *sources, "-o", program], cwd=ROOT, check=True)
    for name, (groups, mounts, files, expected) in MACHINES.items():
        files = {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts, **files}
        for path, text in files.items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_text(text)
        assert int(subprocess.check_output([program, tmp_path / name])) == expected, name


@pytest.mark.unsanitized
def test_the_loops_fit_in_the_stack_that_macos_gives_a_thread():
    """In a process of its own, which an overflow would end."""
    subprocess.run([sys.executable, ROOT / "tests/small_stack.py", "512"], check=True)
