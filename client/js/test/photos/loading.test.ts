import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { gzipSync } from "node:zlib";
import { afterAll, expect, test } from "vitest";
import { InvalidArgument } from "../../src/errors.js";
import * as photos from "../../src/photos/index.js";
import { open } from "../../src/photos/reading.js";
import { checkedWeights } from "../../src/photos/weights.js";

const FILE = new Uint8Array(300_000).map((_, n) => n % 251);
const sha256 = createHash("sha256").update(FILE).digest("hex");

const server = createServer(({ url }, response) => {
  const length = { "Content-Length": FILE.length };
  if (url === "/plain") response.writeHead(200, length).end(FILE);
  else if (url === "/other") response.end(FILE.subarray(1));
  else if (url === "/zipped") response.setHeader("Content-Encoding", "gzip").end(gzipSync(FILE));
  else if (url === "/cut") response.writeHead(200, length).write("x", () => response.destroy());
  else response.writeHead(404).end();
}).listen(0, "127.0.0.1");
await once(server, "listening");
afterAll(() => void server.close());

async function download(path: string, signal?: AbortSignal) {
  const file = `http://127.0.0.1:${(server.address() as AddressInfo).port}${path}`;
  const steps: photos.Progress[] = [];
  const onProgress = (step: photos.Progress) => void steps.push(step);
  await checkedWeights({ role: "detector", file, sha256, cache: true, signal, onProgress });
  return steps;
}

test.each([
  ["/plain", FILE.length],
  ["/zipped", undefined],
])("the download of %s reports its progress", async (path, total) => {
  const steps = await download(path);
  expect(steps[0].loaded).toBeLessThan(FILE.length);
  expect(steps[0].total).toBe(total);
  expect(steps.at(-1)).toEqual({ loaded: FILE.length, total: FILE.length });
});

test.each([
  ["/other", photos.WrongModel],
  ["/cut", photos.ConfigError],
  ["/missing", photos.ConfigError],
])("the download of %s is refused", async (path, kind) => {
  await expect(download(path)).rejects.toThrow(kind);
});

test("a download can be stopped", async () => {
  const reason = new Error("stopped");
  await expect(download("/plain", AbortSignal.abort(reason))).rejects.toBe(reason);
});

test.each(["arcface", "my-model", `constructor/512@sha256:${sha256}`, undefined])(
  "the model %s fixes no weights",
  async (model) => {
    const options = { model, detector: FILE, recogniser: FILE } as photos.LoadOptions;
    await expect(photos.FaceModel.load(options)).rejects.toThrow(/names no weights/);
  },
);

test("both files must be given", async () => {
  const options = { model: "auraface" } as photos.LoadOptions;
  await expect(photos.FaceModel.load(options)).rejects.toThrow(InvalidArgument);
});

test("a file with the right hash that is no network is refused", async () => {
  const model = `arcface/512@sha256:${sha256}`;
  const options = { model, recogniser: FILE, detector: FILE, detectorSha256: sha256 };
  await expect(photos.FaceModel.load(options)).rejects.toThrow(photos.ConfigError);
});

test.each([
  [{ data: new Uint8Array(8), width: 2, height: 2 }, "InvalidPhoto"],
  [{ data: new Float32Array(4), width: 2, height: 2 }, "InvalidPhoto"],
  [{ data: new Uint8Array(4), width: -2, height: -2 }, "InvalidPhoto"],
  [{ data: new Uint8Array(32_001), width: 32_001, height: 1 }, "PhotoTooLarge"],
  [new Blob([FILE]), "InvalidPhoto"],
  ["ada.jpg", "InvalidPhoto"],
])("photo %# is refused", async (photo, name) => {
  await expect(open(photo as photos.Photo)).rejects.toMatchObject({ name });
});
