/** A face that was found in a photo, and the ways to cut it out. */

import {
  type Box,
  centreOf,
  intersection,
  type Point,
  similarityMap,
  widened,
  zoom,
} from "./geometry.js";
import type { Frame, Rgb } from "./resampling.js";

// Where ArcFace's training data has the five landmarks, in a square of 112 pixels.
const ARCFACE_SIZE = 112;
const ARCFACE_LANDMARKS: readonly Point[] = [
  [38.2946, 51.6963],
  [73.5318, 51.5014],
  [56.0252, 71.7366],
  [41.5493, 92.3655],
  [70.7299, 92.2041],
];
const BOX_MARGIN = { across: 0.15, down: 0.08 }; // Fractions of the width and of the height.

export interface Detection {
  box: Box;
  /** Left eye, right eye, nose, left and right corner of the mouth, as the viewer sees them. */
  landmarks: readonly Point[];
  /** How sure the detector is that this is an upright face. */
  score: number;
}

/** The points lie in a frame where the face is upright. */
export interface Face extends Detection {
  frame: Frame;
  /** The scale at which the detector saw the frame. */
  seenAt: number;
}

/** Returns the detection in a plane that is stretched by `factor`, and then shifted. */
export function moved(found: Detection, factor: number, [right, down]: Point = [0, 0]): Detection {
  const move = ([x, y]: Point): Point => [x * factor + right, y * factor + down];
  const [left, top] = move([found.box.left, found.box.top]);
  const box = { left, top, width: found.box.width * factor, height: found.box.height * factor };
  return { box, landmarks: found.landmarks.map(move), score: found.score };
}

/** Returns whether each box holds the other's centre. */
export function isSame(one: Face, other: Face): boolean {
  const [[x, y], [u, v]] = [centreOf(one.box), centreOf(other.box)];
  return [one, other].every(
    ({ box }) => 2 * Math.abs(x - u) < box.width && 2 * Math.abs(y - v) < box.height,
  );
}

/** Returns the square in which the landmarks lie nearest to those of ArcFace's template. */
export function aligned({ frame, landmarks }: Face, size: number): Rgb {
  const scale = size / ARCFACE_SIZE;
  const template = ARCFACE_LANDMARKS.map(([x, y]): Point => [x * scale, y * scale]);
  return frame.view(similarityMap(landmarks, template), size, size);
}

/** Returns the box with FaceNet's margins, as far as the photo reaches, stretched to a square. */
export function boxed({ frame, box }: Face, size: number): Rgb {
  const wide = widened(box, box.width * BOX_MARGIN.across, box.height * BOX_MARGIN.down);
  const crop = intersection(wide, frame.bounds);
  return frame.view(zoom(crop, size / crop.width, size / crop.height), size, size);
}
