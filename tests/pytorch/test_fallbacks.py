"""The package keeps working on a PyTorch that has lost the private interfaces it uses."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import tinyenc.torch
from tinyenc.torch import _internals

FOLDER = Path(__file__).parent
PRIVATE = re.findall(r'_private\(\s*"(.*?)"', Path(_internals.__file__).read_text("utf-8"))

WITHOUT = """
import pkgutil, sys, pytest, torch

missing, resolve, refused = sys.argv[1].split(), pkgutil.resolve_name, set()

def resolve_unless_missing(name):
    if name in missing:
        refused.add(name)
        raise AttributeError(name)
    return resolve(name)

pkgutil.resolve_name = resolve_unless_missing
import tinyenc.torch
assert refused >= set(missing) - {"torch._utils:is_compiling"}
sys.exit(pytest.main(sys.argv[2:]))
"""

# The tests that count calls or nodes are left out, since a fallback may take more of either.
FILES = ["test_derivatives.py", "test_value_and_gradient.py", "../convolution/test_values.py"]
CHOSEN = "(transforms or higher_orders or every_order or however or their_gradients or test_values)"


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "missing",
    [PRIVATE, [name for name in PRIVATE if "functorch" in name or "_will_engine" in name]],
    ids=["all", "those of autograd"],
)
def test_the_results_stay_right(missing, device):
    marks = "cuda" if device == "cuda" else "not cuda"
    options = ["-qx", "-p", "no:cacheprovider", "-m", marks, "-k", CHOSEN, *FILES]
    command = [sys.executable, "-c", WITHOUT, " ".join(missing), *options]
    result = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_one_file_names_every_private_interface():
    private = re.compile(r"(?<!tinyenc\.)\b(torch|forward_ad)(\.\w+)*\._[A-Za-z]")
    texts = {path: path.read_text("utf-8") for path in Path(tinyenc.__file__).parent.rglob("*.py")}
    # The reader of PyTorch's files meets such names as data, and never imports PyTorch.
    users = [path for path, text in texts.items() if re.search(r"(import|from) torch\b", text)]
    assert {path.name for path in users if private.search(texts[path])} == {"_internals.py"}
