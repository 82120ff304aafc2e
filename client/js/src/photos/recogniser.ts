/** Crops a face as a recogniser expects it, and embeds it. */

import { aligned, boxed, type Face } from "./face.js";
import type { Network } from "./network.js";
import type { Preprocessing } from "./profiles.js";
import { blackImage, type Rgb } from "./resampling.js";

/** A network from one image, channels first or last, to one vector. */
export class Recogniser {
  readonly #network: Network;
  readonly #preprocessing: Preprocessing;

  constructor(network: Network, preprocessing: Preprocessing) {
    this.#network = network;
    this.#preprocessing = preprocessing;
  }

  /** Runs the network once, and returns the length of its vectors. */
  async tryOut(): Promise<number> {
    const { size } = this.#preprocessing;
    return (await this.#run(blackImage(size, size))).length;
  }

  embed(face: Face): Promise<Float32Array> {
    const { crop, size } = this.#preprocessing;
    return this.#run(crop === "landmarks" ? aligned(face, size) : boxed(face, size));
  }

  async #run({ data }: Rgb): Promise<Float32Array> {
    const { size, mean, spread } = this.#preprocessing;
    const { channelsLast } = this.#network;
    const area = size * size;
    const values = new Float32Array(3 * area);
    for (let pixel = 0; pixel < area; pixel++) {
      for (let colour = 0; colour < 3; colour++) {
        const at = 3 * pixel + colour;
        values[channelsLast ? at : colour * area + pixel] = (data[at] - mean) / spread;
      }
    }
    const shape = channelsLast ? [1, size, size, 3] : [1, 3, size, size];
    const [output] = Object.values(await this.#network.run(values, shape));
    return Float32Array.from(output);
  }
}
