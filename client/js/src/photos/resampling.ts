/**
 * Resamples pixels as the Python client does with OpenCV.
 *
 * A canvas cannot stand in: each browser filters in its own way, and the limits on a photo's
 * quality hold for these filters.
 */

import {
  type Affine,
  apply,
  type Box,
  compose,
  determinant,
  IDENTITY,
  inverse,
} from "./geometry.js";

/** Rows of pixels, with one byte each for red, green and blue. */
export interface Rgb {
  data: Uint8ClampedArray;
  width: number;
  height: number;
}

export function blackImage(width: number, height: number): Rgb {
  return { data: new Uint8ClampedArray(3 * width * height), width, height };
}

/** Pixels, and the map that places them in a plane, so that a turn copies nothing. */
export class Frame {
  readonly pixels: Rgb;
  readonly placement: Affine;

  constructor(pixels: Rgb, placement = IDENTITY) {
    this.pixels = pixels;
    this.placement = placement;
  }

  /** The rectangle that holds all the pixels. */
  get bounds(): Box {
    const corners = [0, this.pixels.width - 1].flatMap((x) =>
      [0, this.pixels.height - 1].map((y) => apply(this.placement, [x, y])),
    );
    const [xs, ys] = [0, 1].map((axis) => corners.map((corner) => corner[axis]));
    const [left, top] = [Math.min(...xs), Math.min(...ys)];
    return { left, top, width: Math.max(...xs) - left + 1, height: Math.max(...ys) - top + 1 };
  }

  /** Returns the plane under a map, black where there are no pixels, and without aliasing. */
  view(map: Affine, width: number, height: number): Rgb {
    let [pixels, whole] = [this.pixels, compose(this.placement, map)];
    while (Math.abs(determinant(whole)) < 0.25) {
      pixels = halved(pixels);
      whole = compose([2, 0, 0, 0, 2, 0], whole);
    }
    return warped(pixels, whole, width, height);
  }
}

/** Returns the index that stands for one past either end: the row is mirrored about its ends. */
export function mirrored(index: number, length: number): number {
  const period = Math.max(2 * length - 2, 1);
  const within = Math.abs(index) % period;
  return within < length ? within : period - within;
}

const halves = new WeakMap<Rgb, Rgb>(); // One photo is viewed from afar many times.

/** Returns every second row and column, after smoothing with the kernel 1, 4, 6, 4, 1. */
function halved(image: Rgb): Rgb {
  const known = halves.get(image);
  if (known) return known;
  const { data, width, height } = image;
  const half = blackImage(Math.ceil(width / 2), Math.ceil(height / 2));
  const columns = Int32Array.from({ length: width + 4 }, (_, x) => 3 * mirrored(x - 2, width));
  const row = new Uint16Array(3 * width);
  for (let y = 0, next = 0; y < height; y += 2) {
    const [a, b, c, d, e] = [-2, -1, 0, 1, 2].map((n) => 3 * width * mirrored(y + n, height));
    for (let i = 0; i < row.length; i++) {
      row[i] = data[a + i] + 4 * (data[b + i] + data[d + i]) + 6 * data[c + i] + data[e + i];
    }
    for (let x = 0; x < width; x += 2) {
      for (let colour = 0; colour < 3; colour++) {
        const outer = row[columns[x] + colour] + row[columns[x + 4] + colour];
        const inner = row[columns[x + 1] + colour] + row[columns[x + 3] + colour];
        half.data[next++] = (outer + 4 * inner + 6 * row[columns[x + 2] + colour] + 128) >> 8;
      }
    }
  }
  halves.set(image, half);
  return half;
}

/** Returns the image under a map, by bilinear interpolation. */
function warped(image: Rgb, map: Affine, width: number, height: number): Rgb {
  const [a, b, c, d, e, f] = inverse(map);
  const { data, width: columns, height: rows } = image;
  const result = blackImage(width, height);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const sourceX = a * x + b * y + c;
      const sourceY = d * x + e * y + f;
      if (!(sourceX > -1 && sourceX < columns && sourceY > -1 && sourceY < rows)) continue;
      const column = Math.floor(sourceX);
      const row = Math.floor(sourceY);
      // A neighbour outside the image is black. It gets no weight, and one inside is read for it.
      const left = column >= 0 ? column + 1 - sourceX : 0;
      const right = column + 1 < columns ? sourceX - column : 0;
      const upper = row >= 0 ? row + 1 - sourceY : 0;
      const lower = row + 1 < rows ? sourceY - row : 0;
      const leftAt = 3 * Math.max(column, 0);
      const rightAt = 3 * Math.min(column + 1, columns - 1);
      for (let colour = 0; colour < 3; colour++) {
        const upperAt = 3 * columns * Math.max(row, 0) + colour;
        const lowerAt = 3 * columns * Math.min(row + 1, rows - 1) + colour;
        result.data[3 * (y * width + x) + colour] =
          upper * (left * data[upperAt + leftAt] + right * data[upperAt + rightAt]) +
          lower * (left * data[lowerAt + leftAt] + right * data[lowerAt + rightAt]);
      }
    }
  }
  return result;
}
