"""The packed package's photo entry, under Vite in Chromium and under Node, against Python's."""

import base64
import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import ExifTags, Image, ImageOps

from browser.chromium import chromium, needs_chromium
from devices import authority_of
from javascript import TOOLS, needs_node, new_project, run
from photos import damage
from support import eventually
from veilmatch import FaceModel, InvalidPhoto, Sealed
from veilmatch.local import free_addresses

pytestmark = [needs_node, needs_chromium]

OPTIONS = {"model": "edgeface-xs", "detector": "/detector.onnx", "recogniser": "/recogniser.onnx"}


@pytest.fixture(scope="module")
def project(model_files, tmp_path_factory):
    project = new_project(tmp_path_factory)
    shutil.copy(Path(__file__).with_name("photos.html"), project / "index.html")
    (project / "public").mkdir()
    for role, file in model_files.items():
        shutil.copy(file, project / "public" / f"{role}.onnx")
    return project


@pytest.fixture(scope="module")
def page(project):
    """A page from Vite's development server, with the model loaded as `model`."""
    [address] = free_addresses(1)
    host, port = address.split(":")

    def is_listening():
        with suppress(OSError), socket.create_connection((host, port)):
            return True

    command = [TOOLS / "vite", "--host", host, "--port", port, "--strictPort"]
    with subprocess.Popen(command, cwd=project, stdin=subprocess.PIPE) as vite:
        try:
            eventually(is_listening)
            with chromium() as browser:
                page = browser.new_page()
                page.goto(f"http://{address}", timeout=120_000)
                page.evaluate("async it => { window.model = await FaceModel.load(it) }", OPTIONS)
                yield page
        finally:
            vite.terminate()


def encoded(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def in_browser(page, photo, model="model"):
    """Returns the embedding, or the refusal as text."""
    script = f"photo => outcomeOf({model}.embed(blobOf(photo)))"
    return page.evaluate(script, base64.b64encode(photo).decode())


def in_python(model, photo):
    try:
        return model.embed(photo).tolist()
    except InvalidPhoto as error:
        return f"{type(error).__name__}: {error}"


def test_the_orl_photos_embed_as_in_python(page, model, faces, cosine):
    photos = sorted(faces.glob("orl/*/*.png"))
    if not os.environ.get("VEILMATCH_LONG"):
        photos = photos[::11]  # Nearly every person, and each place in their series.
    cosines, refusals = [], []
    for photo in photos:
        theirs, ours = in_browser(page, photo.read_bytes()), in_python(model, photo)
        if isinstance(theirs, str) or isinstance(ours, str):
            assert theirs == ours, photo
            refusals.append(ours)
        else:
            cosines.append(cosine(np.array(theirs), np.array(ours)))
    print(f"{len(cosines)} photos, least cosine {min(cosines):.6f}; both refused {refusals}")
    assert min(cosines) >= 0.98
    assert len(refusals) <= 1


def test_who_is_enrolled_in_one_language_verifies_in_the_other(page, model, client, faces):
    gallery = client.create_gallery(f"photos-{os.urandom(4).hex()}", model=model)
    gallery = client.gallery(gallery.name, face_model=model)
    script = """async ([challenge, photo, options]) =>
        seal(challenge, await model.embed(blobOf(photo)), { ...options, model: model.pin })"""

    def sealed(action, subject, photo):
        options = {"action": action, "authority": authority_of(gallery)}
        text = base64.b64encode((faces / "orl" / photo).read_bytes()).decode()
        return Sealed(page.evaluate(script, [gallery.challenge(action, subject), text, options]))

    gallery.enrol("ada", sealed("enrol", "ada", "s05/01.png"))
    gallery.enrol("bob", faces / "orl/s06/01.png")
    assert gallery.verify("ada", faces / "orl/s05/02.png")
    assert gallery.verify("bob", sealed("verify", "bob", "s06/02.png"))
    assert not gallery.verify("ada", faces / "orl/s06/02.png")
    assert not gallery.verify("bob", sealed("verify", "bob", "s05/02.png"))


def on_wall(size, *faces):
    wall = Image.new("RGB", size, (70, 80, 90))
    for place, face in enumerate(faces):
        wall.paste(face, (size[0] // 8 + place * size[0] // 2, size[1] // 4))
    return wall


def turned_by_exif(image):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    return encoded(image.transpose(Image.Transpose.ROTATE_90), "JPEG", quality=95, exif=exif)


def tinted(image):
    return ImageOps.colorize(image.convert("L"), "#200800", "#ffe0c8", "#b07858")


# Each makes a photo from the portraits, and names the start of its refusal.
FORMS = {
    "in colour": (lambda face: encoded(tinted(face(3, 2)), "WEBP", quality=95), None),
    "turned by EXIF": (lambda face: turned_by_exif(face(3, 2)), None),
    "upside down": (lambda face: encoded(damage.turned(face(3), 180)), None),
    "leaning": (lambda face: encoded(damage.turned(face(3), 50)), None),
    "close up": (lambda face: encoded(face(3, 9)), None),
    "small in a large photo": (lambda face: encoded(on_wall((4000, 600), face(3, 2))), None),
    "two people": (lambda face: encoded(on_wall((320, 200), face(3), face(4))), "SeveralFaces"),
    "far away": (lambda face: encoded(on_wall((160, 120), face(3, 0.3))), "FaceTooSmall"),
    "nobody": (lambda face: encoded(on_wall((80, 80))), "NoFace"),
    "dark": (lambda face: encoded(damage.exposed(face(3), 0.12)), "PoorPhoto"),
    "washed out": (lambda face: encoded(damage.exposed(face(3), 2.5)), "PoorPhoto"),
    "blurred": (lambda face: encoded(damage.blurred(face(3), 3)), "PoorPhoto"),
    "noisy": (lambda face: encoded(damage.noisy(face(3), 20)), "PoorPhoto"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_photo_fares_as_in_python(page, model, portrait, cosine, form):
    make, refusal = FORMS[form]
    theirs, ours = in_browser(page, photo := make(portrait)), in_python(model, photo)
    if refusal:
        assert theirs == ours and ours.startswith(refusal)
    else:
        assert cosine(np.array(theirs), np.array(ours)) >= 0.98


def test_every_kind_of_source_gives_one_embedding(page, portrait):
    script = """async photo => {
        const bitmap = await createImageBitmap(blobOf(photo));
        const canvas = new OffscreenCanvas(bitmap.width, bitmap.height);
        canvas.getContext("2d").drawImage(bitmap, 0, 0);
        const pixels = canvas.getContext("2d").getImageData(0, 0, bitmap.width, bitmap.height);
        const image = Object.assign(new Image(), { src: URL.createObjectURL(blobOf(photo)) });
        await image.decode();
        const frame = new VideoFrame(bitmap, { timestamp: 0 });
        const sources = [bitmap, canvas, pixels, image, frame];
        return Promise.all(sources.map(source => outcomeOf(model.embed(source, { quick: true }))));
    }"""
    photo = encoded(tinted(portrait()))
    assert page.evaluate(script, base64.b64encode(photo).decode()) == [in_browser(page, photo)] * 5


def test_what_is_no_photo_is_refused(page):
    assert in_browser(page, b"not a photo").startswith("DamagedPhoto")
    assert in_browser(page, encoded(Image.new("1", (32_001, 2)))).startswith("PhotoTooLarge")
    for source in ("'ada.jpg'", "null", "[0.1, 0.2]", "document.createElement('video')"):
        assert page.evaluate(f"outcomeOf(model.embed({source}))").startswith("InvalidPhoto")


@pytest.mark.parametrize(
    ("profile", "shape", "kind"),
    [("facenet", "160, 160, 3", "float"), ("sface", "3, 112, 112", "float16")],
)
def test_other_profiles_feed_their_recogniser_as_in_python(
    page, model_files, portrait, tmp_path, profile, shape, kind
):
    text = f"""<ir_version: 8, opset_import: ["" : 13]>
        echo ({kind}[n, {shape}] x) => ({kind}[n, m] y) {{ y = Flatten(x) }}"""
    onnx.save(onnx.parser.parse_model(text), echo := tmp_path / "echo.onnx")
    dim = np.prod([int(side) for side in shape.split(",")])
    pin = f"{profile}/{dim}@sha256:{hashlib.sha256(echo.read_bytes()).hexdigest()}"
    script = """async ([options, bytes]) => {
        window.other = await FaceModel.load({ ...options, recogniser: Uint8Array.from(bytes) });
        return other.pin;
    }"""
    assert page.evaluate(script, [OPTIONS | {"model": pin}, list(echo.read_bytes())]) == pin
    photo = encoded(tinted(portrait()))
    ours = FaceModel.load(pin, detector=model_files["detector"], recogniser=echo).embed(photo)
    assert np.abs(in_browser(page, photo, "other") - ours).mean() < 0.01 * ours.std()


def load(page, **changes):
    """Returns the last progress or the refusal, and the models that were downloaded."""
    script = """async options => {
        performance.clearResourceTimings();
        let last;
        const outcome = await FaceModel.load({ ...options, onProgress: it => { last = it } })
            .then(model => model.release()).then(() => last, error => error.name);
        return [outcome, performance.getEntriesByType("resource").map(entry => entry.name)];
    }"""
    outcome, addresses = page.evaluate(script, OPTIONS | changes)
    return outcome, {Path(address).stem for address in addresses}


def test_models_are_cached_and_checked_by_hash(page, model, model_files):
    size = sum(file.stat().st_size for file in model_files.values())
    complete = {"loaded": size, "total": size}
    assert load(page) == (complete, set())
    damaging = """async hash => (await caches.open(MODEL_CACHE))
        .put(`/sha256/${hash}`, new Response("damaged"))"""
    page.evaluate(damaging, model.profile.weights.sha256)
    assert load(page, recogniser="/detector.onnx")[0] == "WrongModel"
    assert load(page)[0] == complete
    assert load(page, recogniser="/gone.onnx") == (complete, set())
    assert load(page, model="auraface")[0] == "WrongModel"
    assert load(page, detector="/recogniser.onnx", cache=False)[0] == "WrongModel"
    # The hashes are right here, and the files are not what they are taken for.
    assert load(page, detectorSha256=model.profile.weights.sha256)[0] == "ConfigError"
    assert load(page, model=model.pin.replace("edgeface-xs", "facenet"))[0] == "ConfigError"


def test_a_built_page_that_is_isolated_loads_the_model(page, project, model):
    """On such a page with many cores, ONNX Runtime would start workers that never answer."""
    run(project, TOOLS / "vite", "build")
    site = "https://application.test/"
    headers = {
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cross-Origin-Embedder-Policy": "require-corp",
    }

    def serve(route):
        route.fulfill(path=project / "dist" / route.request.url.removeprefix(site), headers=headers)

    with page.context.browser.new_page() as built:
        built.route("**/*", serve)
        built.add_init_script("Object.defineProperty(navigator, 'hardwareConcurrency', {value: 8})")
        built.goto(f"{site}index.html")
        built.evaluate(
            "it => void FaceModel.load(it).then(({ pin }) => { top.pin = pin })", OPTIONS
        )
        assert built.wait_for_function("top.pin", timeout=120_000).json_value() == model.pin
        assert built.evaluate("crossOriginIsolated")


def test_node_embeds_plain_pixels(project, model, portrait, cosine):
    (project / "embed.ts").write_text(
        'import { FaceModel, type Pixels } from "veilmatch/photos";\n'
        "export async function embed(detector: Uint8Array, recogniser: Uint8Array, it: Pixels) {\n"
        '  const model = await FaceModel.load({ model: "edgeface-xs", detector, recogniser });\n'
        "  return { pin: model.pin, embedding: Array.from(await model.embed(it)) };\n"
        "}\n"
    )
    run(project, TOOLS / "tsc", "--strict", "--module", "nodenext", "embed.ts")
    program = """
        import { readFileSync as read } from "node:fs";
        import { embed } from "./embed.js";
        const files = [read("public/detector.onnx"), read("public/recogniser.onnx")];
        const pixels = { data: read("face.rgb"), width: 92, height: 112 };
        console.log(JSON.stringify(await embed(...files, pixels)));
    """
    (project / "main.js").write_text(program)
    (project / "face.rgb").write_bytes((face := tinted(portrait())).tobytes())
    result = json.loads(run(project, "node", "main.js"))
    assert result["pin"] == model.pin
    assert cosine(np.array(result["embedding"]), model.embed(face)) >= 0.98
