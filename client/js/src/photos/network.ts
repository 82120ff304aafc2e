/** Runs an ONNX network on one image. No other module calls ONNX Runtime. */

/// <reference lib="esnext.float16" />

import { env, InferenceSession, Tensor } from "#onnxruntime";

export interface Network {
  /** Whether it takes each pixel's colours together, and not one plane for each colour. */
  channelsLast: boolean;
  /** Returns the outputs by name, in the network's order. */
  run(values: Float32Array, shape: number[]): Promise<Record<string, ArrayLike<number>>>;
  release(): Promise<void>;
}

let queue: Promise<unknown> = Promise.resolve();

/** Calls into ONNX Runtime share one WebAssembly stack, which overlapping calls would corrupt. */
function inTurn<T>(call: () => Promise<T>): Promise<T> {
  const result = queue.then(call);
  queue = result.catch(() => {});
  return result;
}

export async function loadNetwork(file: Uint8Array): Promise<Network> {
  // On a cross-origin isolated page it would start workers on the application's own bundle, and
  // wait for them for ever.
  env.wasm.numThreads ??= 1;
  // Its failures reach us as errors, so it need not log them.
  const session = await inTurn(() => InferenceSession.create(file, { logSeverityLevel: 4 }));
  const [input] = session.inputMetadata;
  const isHalf = input.isTensor && input.type === "float16";
  return {
    channelsLast: input.isTensor && input.shape.at(-1) === 3,
    async run(values, shape) {
      const tensor = isHalf
        ? new Tensor("float16", new Uint16Array(Float16Array.from(values).buffer), shape)
        : new Tensor("float32", values, shape);
      const outputs = await inTurn(() => session.run({ [input.name]: tensor }));
      return Object.fromEntries(
        session.outputNames.map((name) => [name, outputs[name].data as ArrayLike<number>]),
      );
    },
    release: () => inTurn(() => session.release()),
  };
}
