/** The base of every error that this package throws. Tell them apart by class, or by `name`. */
export class VeilmatchError extends Error {
  override name = "VeilmatchError";
}

/** An argument is missing or has the wrong type. */
export class InvalidArgument extends VeilmatchError {
  override name = "InvalidArgument";
}
