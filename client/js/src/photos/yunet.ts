/** Feeds YuNet one image and reads the faces from its outputs, as OpenCV's FaceDetectorYN does. */

import type { Detection } from "./face.js";
import { type Box, intersection, type Point } from "./geometry.js";
import type { Network } from "./network.js";
import type { Rgb } from "./resampling.js";

const MIN_SCORE = 0.6;
const MOST_OVERLAP = 0.3; // Two boxes that share more of their union show the same face.
const STRIDES = [8, 16, 32]; // The network has a grid of cells for each of these sizes.
const COARSEST = Math.max(...STRIDES);

/** Returns the faces in the image, the surest first. */
export async function detect(yunet: Network, image: Rgb): Promise<Detection[]> {
  const [width, height] = [image.width, image.height].map(
    (side) => COARSEST * Math.ceil(side / COARSEST),
  );
  const outputs = await yunet.run(bgrPlanes(image, width, height), [1, 3, height, width]);
  const candidates: Detection[] = [];
  for (const stride of STRIDES) {
    const [classes, objects, boxes, points] = ["cls", "obj", "bbox", "kps"].map(
      (kind) => outputs[`${kind}_${stride}`],
    );
    const columns = width / stride;
    for (let cell = 0; cell < classes.length; cell++) {
      const score = Math.sqrt(classes[cell] * objects[cell]);
      if (!(score >= MIN_SCORE)) continue;
      const point = (offsets: ArrayLike<number>, at: number): Point => [
        ((cell % columns) + offsets[at]) * stride,
        (Math.floor(cell / columns) + offsets[at + 1]) * stride,
      ];
      const [x, y] = point(boxes, 4 * cell);
      const [across, down] = [2, 3].map((n) => Math.exp(boxes[4 * cell + n]) * stride);
      candidates.push({
        box: { left: x - across / 2, top: y - down / 2, width: across, height: down },
        landmarks: [0, 2, 4, 6, 8].map((n) => point(points, 10 * cell + n)),
        score,
      });
    }
  }
  return withoutRepeats(candidates);
}

/** Returns the image as planes of blue, green and red, padded with black to this size. */
function bgrPlanes(image: Rgb, width: number, height: number): Float32Array {
  const area = width * height;
  const planes = new Float32Array(3 * area);
  for (let y = 0, next = 0; y < image.height; y++) {
    for (let at = y * width; at < y * width + image.width; at++) {
      planes[2 * area + at] = image.data[next++];
      planes[area + at] = image.data[next++];
      planes[at] = image.data[next++];
    }
  }
  return planes;
}

/** Keeps the surest of the candidates that show one face (non-maximum suppression). */
function withoutRepeats(candidates: Detection[]): Detection[] {
  const kept: Detection[] = [];
  for (const candidate of candidates.sort((one, other) => other.score - one.score)) {
    if (kept.every(({ box }) => overlap(box, candidate.box) <= MOST_OVERLAP)) kept.push(candidate);
  }
  return kept;
}

/** Returns the intersection over the union, of boxes cut to whole pixels as in OpenCV. */
function overlap(...boxes: [Box, Box]): number {
  const [one, other] = boxes.map(({ left, top, width, height }) => ({
    left: Math.trunc(left),
    top: Math.trunc(top),
    width: Math.trunc(width),
    height: Math.trunc(height),
  }));
  const area = ({ width, height }: Box) => width * height;
  const shared = area(intersection(one, other));
  return shared / (area(one) + area(other) - shared);
}
