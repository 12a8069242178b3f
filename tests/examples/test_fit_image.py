import re
import runpy
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "examples" / "fit_image.py"


def test_a_few_steps(capsys):
    runpy.run_path(str(SCRIPT))["main"](["--steps", "40"])
    assert float(re.fullmatch(r"PSNR: (.+) dB\n", capsys.readouterr().out)[1]) > 22
