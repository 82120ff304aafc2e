import { expect, test } from "vitest";
import * as errors from "../src/errors.js";

test.each(Object.entries(errors))("%s carries its name, which survives minifying", (name, kind) => {
  expect(new kind("why")).toBeInstanceOf(errors.VeilmatchError);
  expect(new kind("why").name).toBe(name);
});
