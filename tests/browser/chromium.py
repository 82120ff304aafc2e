"""Headless Chromium, with a camera that shows what a test chooses."""

import shutil
from contextlib import contextmanager

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="install chromium")


@contextmanager
def chromium(camera=None):
    flags = [
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-video-capture={camera and camera.file}",
    ]
    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        with playwright.chromium.launch(executable_path=path, args=flags if camera else []) as it:
            yield it


class Camera:
    """Chromium reads its file whenever a page turns it on."""

    SIZE = width, height = 640, 480

    def __init__(self, folder, faces):
        self.file, self._faces = folder / "camera.y4m", faces
        self.show("s01/01")

    def show(self, photo, scale=2.5, gain=1):
        """Shows an ORL photo, enlarged by `scale` and lightened by `gain`."""
        with Image.open(self._faces / "orl" / f"{photo}.png") as image:
            face = image.resize((int(image.width * scale), int(image.height * scale)))
        frame = Image.new("L", self.SIZE, 50)
        frame.paste(face, ((self.width - face.width) // 2, (self.height - face.height) // 2))
        grey = frame.point(lambda value: 16 + value * gain * 219 / 255).tobytes()  # Video's range.
        header = f"YUV4MPEG2 W{self.width} H{self.height} F10:1 Ip A1:1 C420jpeg\n".encode()
        draft = self.file.with_suffix(".new")
        draft.write_bytes(header + 2 * (b"FRAME\n" + grey + bytes([128]) * (len(grey) // 2)))
        draft.replace(self.file)
