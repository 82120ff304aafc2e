/** Points, rectangles and affine maps of the plane. */

export type Point = readonly [x: number, y: number];

/** The map from (x, y) to (a x + b y + c, d x + e y + f). */
export type Affine = readonly [a: number, b: number, c: number, d: number, e: number, f: number];

export interface Box {
  left: number;
  top: number;
  width: number;
  height: number;
}

export const IDENTITY: Affine = [1, 0, 0, 0, 1, 0];

export function apply([a, b, c, d, e, f]: Affine, [x, y]: Point): Point {
  return [a * x + b * y + c, d * x + e * y + f];
}

/** Returns the map that applies `first`, and then `second`. */
export function compose(first: Affine, second: Affine): Affine {
  const [a, b, c, d, e, f] = first;
  const [p, q, r, s, t, u] = second;
  return [
    p * a + q * d,
    p * b + q * e,
    p * c + q * f + r,
    s * a + t * d,
    s * b + t * e,
    s * c + t * f + u,
  ];
}

export function determinant([a, b, , d, e]: Affine): number {
  return a * e - b * d;
}

export function inverse(map: Affine): Affine {
  const [a, b, c, d, e, f] = map;
  const area = determinant(map);
  return [e / area, -b / area, (b * f - e * c) / area, -d / area, a / area, (d * c - a * f) / area];
}

/** Returns the map that moves a box's corner to the origin, and then stretches the plane. */
export function zoom({ left, top }: Box, across: number, down = across): Affine {
  return [across, 0, -left * across, 0, down, -top * down];
}

/** Returns a turn about the origin. Quarter turns are exact, so that they blur nothing. */
export function rotation(degrees: number): Affine {
  const angle = (degrees * Math.PI) / 180;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)].map((x) => Math.round(x * 1e12) / 1e12);
  return [cos, -sin, 0, sin, cos, 0];
}

/** Returns the rotation, scale and shift that bring `source` nearest to `target`. */
export function similarityMap(source: readonly Point[], target: readonly Point[]): Affine {
  const [from, to] = [source, target].map(centroid);
  let [cos, sin, spread] = [0, 0, 0];
  source.forEach((point, n) => {
    const [x, y] = [point[0] - from[0], point[1] - from[1]];
    const [u, v] = [target[n][0] - to[0], target[n][1] - to[1]];
    cos += x * u + y * v;
    sin += x * v - y * u;
    spread += x * x + y * y;
  });
  const [a, d] = [cos / spread, sin / spread];
  return [a, -d, to[0] - a * from[0] + d * from[1], d, a, to[1] - d * from[0] - a * from[1]];
}

function centroid(points: readonly Point[]): Point {
  const mean = (axis: 0 | 1) => points.reduce((sum, point) => sum + point[axis], 0) / points.length;
  return [mean(0), mean(1)];
}

export function centreOf({ left, top, width, height }: Box): Point {
  return [left + width / 2, top + height / 2];
}

/** Returns the box with these margins added on each side. */
export function widened({ left, top, width, height }: Box, across: number, down = across): Box {
  return {
    left: left - across,
    top: top - down,
    width: width + 2 * across,
    height: height + 2 * down,
  };
}

export function squareAround([x, y]: Point, side: number): Box {
  return { left: x - side / 2, top: y - side / 2, width: side, height: side };
}

/** Returns what two boxes have in common, which has no area if they lie apart. */
export function intersection(one: Box, other: Box): Box {
  const [left, top] = [Math.max(one.left, other.left), Math.max(one.top, other.top)];
  const right = Math.min(one.left + one.width, other.left + other.width);
  const bottom = Math.min(one.top + one.height, other.top + other.height);
  return { left, top, width: Math.max(right - left, 0), height: Math.max(bottom - top, 0) };
}
