// Writes a call of an operation for a POSIX shell, from its required fields and its example.

const PHOTO = "face.jpg";
const SAMPLES = {
  gallery: "staff",
  name: "staff",
  subject: "ada",
  retain_days: 365,
  faces: [{ photo: `$(base64 < ${PHOTO} | tr -d '[:space:]')` }],
};

function sampleOf(name, schema) {
  return schema.examples?.[0] ?? SAMPLES[name] ?? schema.enum?.[0] ?? name.toUpperCase();
}

function samplesOf({ properties = {}, required = [], examples = [] }) {
  const entries = Object.entries(properties)
    .filter(([name, schema]) => required.includes(name) || schema.examples)
    .map(([name, schema]) => [name, sampleOf(name, schema)]);
  return { ...Object.fromEntries(entries), ...examples[0] };
}

function bodyLines(bodies) {
  const form = bodies["multipart/form-data"]?.schema;
  if (form) {
    const fields = Object.entries({ ...samplesOf(form), photo: `@${PHOTO}` });
    return [fields.map(([name, value]) => `-F ${name}=${value}`).join(" ")];
  }
  if (!bodies["application/json"]) return [];
  const json = JSON.stringify(samplesOf(bodies["application/json"].schema));
  // A photo is too long for an argument, so a body that holds one goes in on standard input.
  const data = json.includes(PHOTO) ? `-d @- <<END\n${json}\nEND` : `-d '${json}'`;
  return ["-H 'Content-Type: application/json'", data];
}

/** `query` is the schema of the query's fields, and `bodies` has a schema for each media type. */
export function curlFor({ method, path, needsToken, query, bodies }) {
  const search = new URLSearchParams(samplesOf(query)).toString();
  const url = `${location.origin}${path}${search && `?${search}`}`;
  return [
    `curl ${method === "GET" ? "" : `-X ${method} `}'${url}'`,
    ...(needsToken ? ['-H "Authorization: Bearer $TOKEN"'] : []),
    ...bodyLines(bodies),
  ].join(" \\\n  ");
}
