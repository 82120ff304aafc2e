/** Finds the one face that a photo is of, and which way is up. docs/photos.md gives the search. */

import { FaceTooSmall, NoFace, SeveralFaces } from "./errors.js";
import { type Detection, type Face, isSame, moved } from "./face.js";
import {
  apply,
  type Box,
  centreOf,
  compose,
  intersection,
  inverse,
  rotation,
  squareAround,
  widened,
  zoom,
} from "./geometry.js";
import { cutOut, type Picture, reduced } from "./reading.js";
import { Frame, type Rgb } from "./resampling.js";

const MIN_FACE_WIDTH = 32; // In pixels of the original photo.
const LIKE_SIZE = 0.6; // A face this wide, relative to the widest, is its rival.
const ENOUGH_SIDE = 2000; // A photo is reduced by a whole factor, but its long side not below this.
const SHARP_WIDTHS = { least: 48, most: 200 }; // Landmarks are taken from a face seen this wide.
const CLOSE_UP_WIDTH = 96;
// The turns that are tried, in degrees, each group with the score that ends the search after it.
// YuNet gives an upside-down face up to 0.90, and one that lies any other way less.
const TURNS = [
  { turns: [0], enough: 0.91 },
  { turns: [180], enough: 0.88 },
  { turns: [90, 270], enough: 0.88 },
  { turns: [45, 135, 225, 315], enough: 0 },
];

/** The search around a network that finds upright faces of middling size. */
export class Detector {
  readonly #detect: (image: Rgb) => Promise<Detection[]>;

  constructor(detect: (image: Rgb) => Promise<Detection[]>) {
    this.#detect = detect;
  }

  /**
   * Returns the face that is clearly the largest, or throws an InvalidPhoto.
   *
   * A `quick` search gives up if the picture as it stands shows no face that is easy to see.
   */
  async faceIn(picture: Picture, quick: boolean): Promise<Face> {
    const side = Math.max(picture.width, picture.height);
    const pixels = reduced(picture, Math.max(1, Math.floor(side / ENOUGH_SIDE)));
    const reduction = side / Math.max(pixels.width, pixels.height);
    const faces = await this.#uprightFaces(pixels, quick);
    if (faces.length === 0) {
      throw new NoFace("no face was found in the photo; face the camera, in good light");
    }
    const [largest] = faces;
    const width = Math.trunc(largest.box.width * reduction);
    if (width < MIN_FACE_WIDTH) {
      throw new FaceTooSmall(
        `the face is ${width} pixels wide, and at least ${MIN_FACE_WIDTH} are needed; ` +
          "move closer, or use a larger photo",
      );
    }
    if (faces.length > 1) {
      throw new SeveralFaces(`the photo shows ${faces.length} faces of like size; crop it to one`);
    }
    if (reduction > 1 && largest.box.width < CLOSE_UP_WIDTH) {
      return this.#closeUp(inFullDetail(largest, picture, reduction));
    }
    return largest;
  }

  /** Returns the largest face and its rivals, under the turn that gives it the highest score. */
  async #uprightFaces(pixels: Rgb, quick: boolean): Promise<Face[]> {
    let best: Face[] = [];
    for (const { turns, enough } of TURNS) {
      for (const degrees of turns) {
        const seekTiny = degrees % 90 === 0 && !(quick && degrees === 0);
        const faces = await this.#largestFaces(new Frame(pixels, rotation(degrees)), seekTiny);
        if (faces.length > 0 && (best.length === 0 || faces[0].score > best[0].score)) best = faces;
      }
      if (best.length > 0 ? best[0].score >= enough : quick) break;
    }
    return best;
  }

  /**
   * Returns the largest face, and then its rivals.
   *
   * YuNet misses faces that are large, cut off or tiny, so it looks at several scales.
   */
  async #largestFaces(frame: Frame, seekTiny: boolean): Promise<Face[]> {
    const { bounds } = frame;
    const side = Math.trunc(Math.max(bounds.width, bounds.height));
    const scale = Math.min(1, 640 / side);
    let faces = await this.#look(frame, bounds, scale);
    // Without this look, a bystander could be taken for a subject who fills the frame.
    if (faces.length === 0 || side > SHARP_WIDTHS.most) {
      faces = merged(faces, await this.#look(frame, widened(bounds, side / 4), 128 / side));
    }
    // If the largest face so far was hard to see, its rivals may have been missed.
    const hardToSee = !faces.some(({ box }) => box.width * scale >= SHARP_WIDTHS.least);
    if (hardToSee && (faces.length > 0 || seekTiny)) {
      faces = merged(await this.#look(frame, bounds, Math.min(2, 1920 / side)), faces);
    }
    if (faces.length === 0) return [];
    const [largest, ...others] = faces.sort((one, other) => other.box.width - one.box.width);
    const rivals = others.filter(({ box }) => box.width >= LIKE_SIZE * largest.box.width);
    return [await this.#closeUp(largest), ...rivals];
  }

  /** Returns the same face, with landmarks and a score found at a size that suits the detector. */
  async #closeUp(face: Face): Promise<Face> {
    const { frame, box, seenAt } = face;
    if (SHARP_WIDTHS.least <= box.width * seenAt && box.width * seenAt <= SHARP_WIDTHS.most) {
      return face;
    }
    const window = squareAround(centreOf(box), 2.5 * box.width);
    const again = await this.#look(frame, window, CLOSE_UP_WIDTH / box.width);
    return again.find((other) => isSame(face, other)) ?? face;
  }

  /** Returns the faces in a window, which may reach past the edges, seen at this scale. */
  async #look(frame: Frame, window: Box, scale: number): Promise<Face[]> {
    const [width, height] = [window.width, window.height].map((side) =>
      Math.max(Math.ceil(side * scale), 64),
    );
    const found = await this.#detect(frame.view(zoom(window, scale), width, height));
    return found.map((face) => ({
      ...moved(face, 1 / scale, [window.left, window.top]),
      frame,
      seenAt: scale,
    }));
  }
}

function merged(faces: Face[], others: Face[]): Face[] {
  return [...faces, ...others.filter((other) => !faces.some((face) => isSame(face, other)))];
}

/** Returns the same face, with its surroundings read again from a picture that was reduced. */
function inFullDetail(face: Face, picture: Picture, reduction: number): Face {
  const turn = face.frame.placement;
  const enlarged = moved(face, reduction);
  const [x, y] = apply(inverse(turn), centreOf(enlarged.box));
  const reach = 2 * enlarged.box.width;
  const [left, top, right, bottom] = [x - reach, y - reach, x + reach, y + reach].map(Math.floor);
  const window = intersection(
    { left, top, width: right - left, height: bottom - top },
    { left: 0, top: 0, width: picture.width, height: picture.height },
  );
  const placement = compose([1, 0, window.left, 0, 1, window.top], turn);
  return { ...enlarged, frame: new Frame(cutOut(picture, window), placement), seenAt: 0 };
}
