"""A fitted image, from its ONNX file alone: in ONNX Runtime, and in the example page."""

import contextlib
import functools
import http.server
import json
import os
import queue
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image

from systems import not_on_windows
from tinyenc.cli import main

PAGE = Path(__file__).parents[2] / "examples" / "web"
HEIGHT, WIDTH = 103, 171

WITHOUT_TINYENC = f"""
import sys
sys.modules["tinyenc"] = None
import numpy as np, onnxruntime
pixels = np.indices(({HEIGHT}, {WIDTH}), np.float32)[::-1].reshape(2, -1).T
(y,) = onnxruntime.InferenceSession("fit.onnx").run(None, {{"x": pixels}})
np.save("runtime.npy", y.reshape({HEIGHT}, {WIDTH}, 3))
"""
# It opens the example once for each query, and posts what each came to show.
VISITOR = """<!doctype html><link rel="icon" href="data:,"><body><script type="module">
const shown = [];
for (const query of %s) {
  const frame = document.body.appendChild(document.createElement("iframe"));
  frame.src = "index.html?" + query;
  const find = (selector) => frame.contentDocument.querySelector(selector);
  while (find("p")?.ariaBusy !== "false") await new Promise((next) => setTimeout(next, 50));
  const canvas = find("canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  shown.push([find("p").textContent, [...data]]);
}
fetch("/", { method: "POST", body: JSON.stringify(shown) });
</script>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    pytest.importorskip("onnxruntime")
    folder = tmp_path_factory.mktemp("web")
    Image.fromarray(skimage.data.astronaut()[::5, ::3]).save(folder / "photo.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["fit", "photo.png", "--out", "run", "--steps", "30", "--device", "cpu"]) == 0
        assert main(["predict", "run", "grid", "expected.npy"]) == 0
        assert main(["export", "run", "--onnx", "fit.onnx"]) == 0
    return folder


def test_onnx_runtime_draws_it_without_tinyenc(folder):
    subprocess.run([sys.executable, "-c", WITHOUT_TINYENC], cwd=folder, check=True)
    found, expected = np.load(folder / "runtime.npy"), np.load(folder / "expected.npy")
    np.testing.assert_allclose(found, expected, 0, 0.01)


def visit(folder, queries):
    (folder / "visitor.html").write_text(VISITOR % json.dumps(queries))
    posts = queue.Queue()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_POST(self):
            posts.put(self.rfile.read(int(self.headers["Content-Length"])))

    handler = functools.partial(Handler, directory=folder)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever).start()
        stack.callback(server.shutdown)
        command = ["chromium", "--headless", "--no-first-run", f"--user-data-dir={folder}/profile"]
        command += [f"--disable-{each}" for each in ("gpu", "background-networking", "sync")]
        command += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        command += ["--no-sandbox"] * (os.geteuid() == 0)  # It refuses to start as root otherwise.
        address = f"http://127.0.0.1:{server.server_port}/visitor.html"
        stack.callback(stack.enter_context(subprocess.Popen([*command, address])).terminate)
        return json.loads(posts.get(timeout=180))


@not_on_windows("starts Chromium and links files as on POSIX")
def test_the_page_draws_it_in_chromium_or_says_why_not(folder):
    if not (shutil.which("chromium") and (PAGE / "node_modules").is_dir()):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs chromium, and `npm install` in examples/web")
    for name in "index.html", "node_modules":
        (folder / name).symlink_to(PAGE / name)
    queries = [f"width={WIDTH}&height={HEIGHT}", "model=<b>absent</b>", "width=0"]
    (status, pixels), (absent, _), (invalid, _) = visit(folder, queries)

    assert status.startswith("Drawn in")
    expected = np.load(folder / "expected.npy").clip(0, 255)
    np.testing.assert_allclose(np.reshape(pixels, (HEIGHT, WIDTH, 4))[..., :3], expected, 0, 0.51)
    assert absent.startswith("Cannot draw") and "<b>absent</b>" in absent
    assert invalid == "Cannot draw: a field above is not valid"
