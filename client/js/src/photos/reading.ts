/** From a camera frame, an image or plain pixels to RGB, turned as its EXIF says. */

import { DamagedPhoto, InvalidPhoto, PhotoTooLarge } from "./errors.js";
import type { Box } from "./geometry.js";
import { blackImage, type Rgb } from "./resampling.js";

const MAX_BYTES = 256 * 2 ** 20;
const MAX_PIXELS = 80_000_000;
const MAX_SIDE = 32_000;
const STRIP_PIXELS = 2 ** 20; // A phone's browser refuses a canvas as large as its camera's photos.

/** Rows of pixels with one byte for each channel: grey, RGB or RGBA. An `ImageData` is such. */
export interface Pixels {
  data: Uint8Array | Uint8ClampedArray;
  width: number;
  height: number;
}

/** Plain pixels or, in a browser, a video, image, canvas, bitmap, video frame, file or blob. */
export type Photo = Pixels | ImageBitmapSource;

/** A photo that is held still while it is searched. Close it afterwards. */
export interface Picture {
  width: number;
  height: number;
  /** Returns the pixels of whole rows, in the layout of `Pixels`. */
  rows(top: number, count: number): Pixels["data"];
  close(): void;
}

export async function open(photo: Photo): Promise<Picture> {
  if (typeof photo === "object" && photo !== null && "data" in photo) return ofPixels(photo);
  const bitmap = await decoded(photo);
  const { width, height } = bitmap;
  try {
    checkSize(width, height);
  } catch (error) {
    bitmap.close();
    throw error;
  }
  return {
    width,
    height,
    rows(top, count) {
      const canvas = new OffscreenCanvas(width, count);
      const context = canvas.getContext("2d", { willReadFrequently: true });
      if (!context) throw new PhotoTooLarge("this device has no memory left for the photo");
      context.drawImage(bitmap, 0, -top);
      return context.getImageData(0, 0, width, count).data;
    },
    close: () => bitmap.close(),
  };
}

function ofPixels({ data, width, height }: Pixels | ImageData): Picture {
  const isBytes = data instanceof Uint8Array || data instanceof Uint8ClampedArray;
  const isSized = [width, height].every((side) => Number.isInteger(side) && side > 0);
  if (!isBytes || !isSized || ![1, 3, 4].includes(data.length / (width * height))) {
    throw new InvalidPhoto("pixels are {data, width, height}, with 1, 3 or 4 bytes for each pixel");
  }
  checkSize(width, height);
  const rowBytes = data.length / height;
  const rows = (top: number, count: number) =>
    data.subarray(top * rowBytes, (top + count) * rowBytes);
  return { width, height, rows, close() {} };
}

async function decoded(photo: ImageBitmapSource): Promise<ImageBitmap> {
  if (typeof createImageBitmap === "undefined") {
    throw new InvalidPhoto("outside a browser, decode the photo and pass {data, width, height}");
  }
  if (photo instanceof Blob && photo.size > MAX_BYTES) throw tooLarge(`${photo.size} bytes`);
  try {
    // The Python client ignores colour profiles too.
    return await createImageBitmap(photo, { colorSpaceConversion: "none" });
  } catch (cause) {
    if (photo instanceof Blob) {
      throw new DamagedPhoto("the file is damaged, or is no photo that this browser reads", {
        cause,
      });
    }
    throw new InvalidPhoto(
      "a photo is a playing video, a loaded image, a canvas, a bitmap, a blob, or pixels",
      { cause },
    );
  }
}

function checkSize(width: number, height: number): void {
  if (width * height > MAX_PIXELS || Math.max(width, height) > MAX_SIDE) {
    throw tooLarge(`${width} x ${height} pixels`);
  }
}

function tooLarge(size: string): PhotoTooLarge {
  return new PhotoTooLarge(
    `the photo has ${size}, and the limits are ${MAX_PIXELS / 1e6} megapixels, ` +
      `${MAX_SIDE} pixels a side and ${MAX_BYTES / 2 ** 20} MiB; scale it down`,
  );
}

/** Returns the picture with each square of `factor` pixels a side replaced by its mean. */
export function reduced(picture: Picture, factor: number): Rgb {
  const { width, height } = picture;
  const result = blackImage(Math.ceil(width / factor), Math.ceil(height / factor));
  const step = factor * Math.max(1, Math.floor(STRIP_PIXELS / (width * factor)));
  for (let top = 0; top < height; top += step) {
    const strip = cutOut(picture, { left: 0, top, width, height: Math.min(step, height - top) });
    result.data.set(
      factor > 1 ? means(strip, factor) : strip.data,
      (3 * result.width * top) / factor,
    );
  }
  return result;
}

/** Returns a window of whole pixels within the picture. What is transparent becomes white. */
export function cutOut(picture: Picture, { left, top, width, height }: Box): Rgb {
  const result = blackImage(width, height);
  const rows = picture.rows(top, height);
  const channels = rows.length / (picture.width * height);
  const colourStep = channels === 1 ? 0 : 1;
  for (let y = 0, next = 0; y < height; y++) {
    for (let x = left; x < left + width; x++) {
      const at = (y * picture.width + x) * channels;
      const opacity = channels === 4 ? rows[at + 3] / 255 : 1;
      for (let colour = 0; colour < 3; colour++) {
        result.data[next++] = 255 - opacity * (255 - rows[at + colour * colourStep]);
      }
    }
  }
  return result;
}

function means({ data, width, height }: Rgb, factor: number): Uint8ClampedArray {
  const result = blackImage(Math.ceil(width / factor), Math.ceil(height / factor)).data;
  for (let top = 0, next = 0; top < height; top += factor) {
    const bottom = Math.min(top + factor, height);
    for (let left = 0; left < width; left += factor) {
      const right = Math.min(left + factor, width);
      for (let colour = 0; colour < 3; colour++) {
        let sum = 0;
        for (let y = top; y < bottom; y++) {
          for (let x = left; x < right; x++) sum += data[3 * (y * width + x) + colour];
        }
        result[next++] = Math.round(sum / ((bottom - top) * (right - left)));
      }
    }
  }
  return result;
}
