// Reads [{challenge, embedding, options}] as JSON, and prints each answer or its error's name.
import { json } from "node:stream/consumers";
import { seal, VeilmatchError } from "veilmatch";

const results = [];
for (const { challenge, embedding, options } of await json(process.stdin)) {
  try {
    results.push(await seal(challenge, Float32Array.from(embedding), options));
  } catch (error) {
    if (!(error instanceof VeilmatchError)) throw error;
    results.push(error.name);
  }
}
console.log(JSON.stringify(results));
