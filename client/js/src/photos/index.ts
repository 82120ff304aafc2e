/**
 * From a camera frame or an image to an embedding, on the user's own device.
 *
 *     const model = await FaceModel.load({ model: pin, detector: address, recogniser: address });
 *     const embedding = await model.embed(video);
 */

export * from "./errors.js";
export { type EmbedOptions, FaceModel, type LoadOptions } from "./model.js";
export type { Photo, Pixels } from "./reading.js";
export { MODEL_CACHE, type ModelFile, type Progress } from "./weights.js";
