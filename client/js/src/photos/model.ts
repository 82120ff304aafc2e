/** A detector and a recogniser, loaded together under one profile. */

import { VeilmatchError } from "../errors.js";
import { Detector } from "./detector.js";
import { ConfigError, WrongModel } from "./errors.js";
import { loadNetwork, type Network } from "./network.js";
import { type Profile, pinOf, profileOf, YUNET_SHA256 } from "./profiles.js";
import { requireRecognisable } from "./quality.js";
import { open, type Photo } from "./reading.js";
import { Recogniser } from "./recogniser.js";
import { blackImage } from "./resampling.js";
import { withoutShapes } from "./shapes.js";
import { checkedWeights, type ModelFile, type Progress, type Wanted } from "./weights.js";
import { detect } from "./yunet.js";

export interface LoadOptions {
  /** The gallery's pin, or a profile that fixes the weights: `auraface` or `edgeface-xs`. */
  model: string;
  /** The recogniser, which must have the hash that `model` stands for. */
  recogniser: ModelFile;
  /** YuNet, as face_detection_yunet_2023mar.onnx. */
  detector: ModelFile;
  /** The detector's SHA-256, if it is another build of YuNet. */
  detectorSha256?: string;
  /** Is told how much of the two files has arrived. */
  onProgress?: (progress: Progress) => void;
  /** Whether downloads are kept in the browser's Cache Storage. They are by default. */
  cache?: boolean;
  /** Stops the downloads. */
  signal?: AbortSignal;
}

export interface EmbedOptions {
  /**
   * For a camera's frames: throws NoFace at once if a first look finds none, and does not go on to
   * search for a tiny or turned face. A frame that passes gives the same embedding either way.
   */
  quick?: boolean;
}

/** Turns photos into the embeddings that Python's `FaceModel` gives for them. */
export class FaceModel {
  /** What a gallery is pinned to: the profile, the dimension and the hash of the weights. */
  readonly pin: string;
  readonly dim: number;
  readonly #networks: Network[];
  readonly #detector: Detector;
  readonly #recogniser: Recogniser;

  private constructor(profile: Profile, yunet: Network, recogniser: Network) {
    this.pin = pinOf(profile);
    this.dim = profile.dim;
    this.#networks = [yunet, recogniser];
    this.#detector = new Detector((image) => detect(yunet, image));
    this.#recogniser = new Recogniser(recogniser, profile.preprocessing);
  }

  /** Throws WrongModel if a file has another hash, and ConfigError if it cannot be had or run. */
  static async load(options: LoadOptions): Promise<FaceModel> {
    const profile = profileOf(options?.model);
    const { detectorSha256 = YUNET_SHA256, cache = true, signal } = options;
    const reporter = summed(options.onProgress);
    const wanted = (role: Wanted["role"], sha256: string): Wanted => {
      return { role, file: options[role], sha256, cache, signal, onProgress: reporter() };
    };
    const loading = [
      started(wanted("detector", detectorSha256), withoutShapes, (network) =>
        detect(network, blackImage(64, 64)),
      ),
      started(
        wanted("recogniser", profile.sha256),
        (file) => file,
        async (network) => {
          const dim = await new Recogniser(network, profile.preprocessing).tryOut();
          if (dim !== profile.dim) {
            throw new WrongModel(
              `the recogniser gives ${dim} values, and its pin says ${profile.dim}`,
            );
          }
        },
      ),
    ];
    try {
      const [yunet, recogniser] = await Promise.all(loading);
      return new FaceModel(profile, yunet, recogniser);
    } catch (error) {
      void Promise.allSettled(loading.map(async (network) => (await network).release()));
      throw error;
    }
  }

  /**
   * Returns the embedding of the photo's face, not normalised.
   *
   * Throws an InvalidPhoto unless the photo shows one face well enough to tell people apart.
   */
  async embed(photo: Photo, { quick = false }: EmbedOptions = {}): Promise<Float32Array> {
    const picture = await open(photo);
    try {
      const face = await this.#detector.faceIn(picture, quick);
      requireRecognisable(face);
      return await this.#recogniser.embed(face);
    } finally {
      picture.close();
    }
  }

  /** Frees the networks' memory, which is not collected as garbage. It embeds nothing after. */
  async release(): Promise<void> {
    await Promise.all(this.#networks.splice(0).map((network) => network.release()));
  }
}

/** Returns the network in a checked file, once it has passed a trial run. */
async function started(
  wanted: Wanted,
  prepare: (file: Uint8Array) => Uint8Array,
  tryOut: (network: Network) => Promise<unknown>,
): Promise<Network> {
  const file = await checkedWeights(wanted);
  let network: Network | undefined;
  try {
    network = await loadNetwork(prepare(file));
    await tryOut(network);
    return network;
  } catch (cause) {
    await network?.release();
    if (cause instanceof VeilmatchError) throw cause;
    throw new ConfigError(
      `ONNX Runtime cannot run the ${wanted.role}; check its file and profile, and that the page ` +
        `may load and run WebAssembly (${cause})`,
      { cause },
    );
  }
}

/** Returns a maker of listeners, one for each file, whose sums go to the one given. */
function summed(listener: LoadOptions["onProgress"]): () => Wanted["onProgress"] {
  const files: Progress[] = [];
  return () => {
    const place = files.push({ loaded: 0, total: undefined }) - 1;
    return (progress) => {
      files[place] = progress;
      const sum = (key: keyof Progress) => files.reduce((n, file) => n + (file[key] ?? 0), 0);
      const isKnown = files.every(({ total }) => total !== undefined);
      listener?.({ loaded: sum("loaded"), total: isKnown ? sum("total") : undefined });
    };
  };
}
