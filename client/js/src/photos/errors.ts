/** Why a model does not load, or a photo gives no embedding. None is a decision about a person. */

import { InvalidArgument, VeilmatchError } from "../errors.js";

/** A model's file cannot be downloaded, or cannot be run. */
export class ConfigError extends VeilmatchError {
  override name = "ConfigError";
}

/** A model's file is not the one that its hash or pin stands for. */
export class WrongModel extends InvalidArgument {
  override name = "WrongModel";
}

/** A photo cannot be used. */
export class InvalidPhoto extends InvalidArgument {
  override name = "InvalidPhoto";
}

/** No face was found. */
export class NoFace extends InvalidPhoto {
  override name = "NoFace";
}

/** No face is clearly the largest, so it is not known who is meant. */
export class SeveralFaces extends InvalidPhoto {
  override name = "SeveralFaces";
}

/** The face has too few pixels to be recognised. */
export class FaceTooSmall extends InvalidPhoto {
  override name = "FaceTooSmall";
}

/** The data is corrupt, or in no format that this browser reads. */
export class DamagedPhoto extends InvalidPhoto {
  override name = "DamagedPhoto";
}

/** The photo has too many bytes or pixels. */
export class PhotoTooLarge extends InvalidPhoto {
  override name = "PhotoTooLarge";
}

const ADVICE = {
  dark: "is too dark or too faint; put more light on it, from the front",
  "washed-out": "is washed out; step out of direct light, or turn off the flash",
  harsh: "has harsh, false tones; take it in even light, with no filter",
  grainy: "is too grainy; take the photo in more light",
  covered: "is partly covered; take off any mask or scarf",
  "eyes-hidden": "does not show its eyes; take off dark glasses, and hold still",
  blurred: "is blurred; hold still, move closer, and let the camera focus",
  coarse: "is coarse or partly hidden; show all of it, from closer up",
  glare: "has glare on its eyes, or is a negative; use even light, and no filter",
  unclear: "is not clear; look straight at the camera, uncovered, in good light",
};

/** What is wrong with a poor photo. */
export type Fault = keyof typeof ADVICE;

/**
 * The face is too blurred, coarse, badly lit or covered to tell people apart.
 *
 * The message is advice for the person at the camera. To word your own, go by `fault`.
 */
export class PoorPhoto extends InvalidPhoto {
  override name = "PoorPhoto";
  readonly fault: Fault;

  constructor(fault: Fault) {
    super(`the face in the photo ${ADVICE[fault]}`);
    this.fault = fault;
  }
}
