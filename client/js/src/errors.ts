/** The base of every error that this package throws. Tell them apart by class, or by `name`. */
export class VeilmatchError extends Error {
  override name = "VeilmatchError";
}

/** An argument is missing or has the wrong type. */
export class InvalidArgument extends VeilmatchError {
  override name = "InvalidArgument";
}

/** An embedding cannot describe a face: it is constant, not finite, or not a list of numbers. */
export class InvalidEmbedding extends InvalidArgument {
  override name = "InvalidEmbedding";
}

/** An embedding's length is not the gallery's. */
export class WrongDimension extends InvalidEmbedding {
  override name = "WrongDimension";
}

/** A challenge is malformed, or for another action, gallery or subject than expected. */
export class InvalidChallenge extends InvalidArgument {
  override name = "InvalidChallenge";
}

/** A challenge's key is not signed by the authority, or its signature has expired. */
export class WrongKey extends VeilmatchError {
  override name = "WrongKey";
}

/** The page has no WebCrypto, which browsers give only to HTTPS and to localhost. */
export class InsecureContext extends VeilmatchError {
  override name = "InsecureContext";
}
