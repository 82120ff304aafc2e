/**
 * Lets an ONNX network take images of any size.
 *
 * YuNet's file declares an input of 640 x 640 pixels, although its layers work at any size. OpenCV
 * ignores the declaration, and ONNX Runtime enforces it. So it is taken out after the hash was
 * checked, and both clients can use the same file.
 */

import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

/** For the numbers of a protobuf message's fields: leave the field out, or edit inside it. */
type Edits = { readonly [field: number]: Edits | "omit" };

// The fields' numbers in onnx.proto.
const MODEL = { graph: 7 };
const GRAPH = { input: 11, output: 12, valueInfo: 13 };
const VALUE = { type: 2 };
const TYPE = { tensor: 1 };
const TENSOR = { shape: 2 };

const SHAPELESS: Edits = { [VALUE.type]: { [TYPE.tensor]: { [TENSOR.shape]: "omit" } } };

/** Returns the model without the shapes that it declares for its inputs, outputs and values. */
export function withoutShapes(model: Uint8Array): Uint8Array {
  return edited(model, {
    [MODEL.graph]: {
      [GRAPH.input]: SHAPELESS,
      [GRAPH.output]: SHAPELESS,
      [GRAPH.valueInfo]: "omit",
    },
  });
}

function edited(message: Uint8Array, edits: Edits): Uint8Array {
  const [reader, writer] = [new BinaryReader(message), new BinaryWriter()];
  while (reader.pos < reader.len) {
    const [field, type] = reader.tag();
    const edit = edits[field];
    if (edit === undefined) writer.tag(field, type).raw(reader.skip(type));
    else if (edit === "omit") reader.skip(type);
    else writer.tag(field, WireType.LengthDelimited).bytes(edited(reader.bytes(), edit));
  }
  return writer.finish();
}
