"""Times sign-ins of examples/web-login in Chromium, whose camera shows an ORL photo at 640 x 480.

Run `python -m browser.measure` in `tests`, with VEILMATCH_FACES set.
"""

import os
import tempfile
from pathlib import Path

import numpy as np

from browser.chromium import Camera, chromium
from browser.web_login import attempt, running

SIGN_INS = 20
MEASURES = "performance.getEntriesByType('measure').map(it => [it.name, it.duration])"


def main():
    faces = Path(os.environ["VEILMATCH_FACES"])
    detector = faces / "models/default/face_detection_yunet_2023mar.onnx"
    options = ["--recogniser", faces / "models/edgeface_xs.onnx", "--detector", detector]
    times = {}
    with tempfile.TemporaryDirectory() as folder, running(*options) as address:
        camera = Camera(Path(folder), faces)
        with chromium(camera) as browser:
            page = browser.new_page()
            page.goto(address)
            assert "ready" in attempt(page, "Sign up", "ada")
            for number in range(SIGN_INS):
                camera.show(f"s01/{number % 10 + 1:02}")
                page.reload()
                assert "signed in" in attempt(page, "Sign in", "ada")
                for name, milliseconds in page.evaluate(MEASURES):
                    times.setdefault(name, []).append(milliseconds)
            print(f"Chromium {browser.version}; {SIGN_INS} sign-ins, each in a newly loaded page")
    for name, values in times.items():
        print(f"{name}: median {np.median(values):.0f} ms, slowest {max(values):.0f} ms")


if __name__ == "__main__":
    main()
