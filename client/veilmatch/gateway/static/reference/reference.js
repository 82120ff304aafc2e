// Draws the OpenAPI document: each operation with a call to copy, its fields and its errors.
import { draw, h } from "../render.js";
import { curlFor } from "./curl.js";

const api = await (await fetch("/openapi.json")).json();
const nameOf = (schema) => schema.$ref.split("/").pop();
const resolved = (schema) => (schema.$ref ? api.components.schemas[nameOf(schema)] : schema);

function prose(text = "") {
  return text.split("`").map((part, place) => (place % 2 ? h("code", {}, part) : part));
}

function typeOf(schema) {
  if (schema.$ref) return h("a", { href: `#type-${nameOf(schema)}` }, nameOf(schema));
  if (schema.anyOf) return schema.anyOf.map((each, place) => [place > 0 && " or ", typeOf(each)]);
  if (schema.enum) return schema.enum.join(" or ");
  return schema.items ? ["list of ", typeOf(schema.items)] : schema.type;
}

function presence(schema, isRequired) {
  if (isRequired) return "required";
  if ((schema.default ?? null) === null) return "optional";
  return ["default ", h("code", {}, JSON.stringify(schema.default))];
}

function fields(title, { properties = {}, required = [], description }, { isInput = false } = {}) {
  const rows = Object.entries(properties).map(([name, schema]) => h("li", {},
    h("code", {}, name),
    h("span", { class: "hint" },
      typeOf(schema), isInput && [", ", presence(schema, required.includes(name))]),
    h("span", {}, prose(schema.description))));
  return rows.length > 0 && [
    h("h3", {}, title),
    description && h("p", { class: "hint" }, prose(description)),
    h("ul", {}, rows),
  ];
}

/** Returns the parameters in one place, such as the query, as the schema of an object. */
function schemaOf(parameters, place) {
  const found = parameters.filter((parameter) => parameter.in === place);
  return {
    properties: Object.fromEntries(found.map(({ name, schema }) => [name, schema])),
    required: found.filter(({ required }) => required).map(({ name }) => name),
  };
}

function callToCopy(call) {
  const onclick = async ({ target }) => {
    getSelection().selectAllChildren(target.previousSibling);
    await navigator.clipboard.writeText(call);
    target.textContent = "Copied";
  };
  const onblur = ({ target }) => { target.textContent = "Copy"; };
  return h("div", { class: "call" },
    h("pre", {}, call), h("button", { type: "button", onclick, onblur }, "Copy"));
}

function errors(responses) {
  const failures = Object.entries(responses).filter(([status]) => status >= 400);
  const line = (text) => h("p", {}, prose(text.replace(/^- /, "")));
  const row = ([status, { description }]) =>
    h("li", {}, h("code", {}, status), h("div", {}, description.split("\n").map(line)));
  return failures.length > 0 && h("details", {},
    h("summary", {}, `Errors: ${failures.map(([status]) => status).join(", ")}`),
    h("ul", {}, failures.map(row)));
}

function heading({ method, path }) {
  return [h("span", { class: "method" }, method), " ", path];
}

function section(operation) {
  const { method, path, parameters = [], requestBody, responses, security } = operation;
  const [status, success] = Object.entries(responses)[0];
  const reply = success.content?.["application/json"]?.schema ?? {};
  const bodies = requestBody?.content ?? {};
  const body = resolved(Object.values(bodies)[0]?.schema ?? {});
  const query = schemaOf(parameters, "query");
  const needsToken = (security ?? api.security).length > 0;
  return h("section", { id: operation.operationId, class: "card" },
    h("h2", {}, heading(operation)),
    h("p", {}, prose(operation.description)),
    callToCopy(curlFor({ method, path, needsToken, query, bodies })),
    fields("Query", query, { isInput: true }),
    method !== "GET" && fields("Headers", schemaOf(parameters, "header"), { isInput: true }),
    fields(`Body: ${Object.keys(bodies).join(" or ")}`, body, { isInput: true }),
    fields(`Reply ${status}${reply.items ? ": a list of" : ""}`, resolved(reply.items ?? reply)) ||
      h("h3", {}, `Reply ${status}`),
    errors(responses));
}

function contents(operations) {
  const link = (operation) => h("a", { href: `#${operation.operationId}` }, heading(operation));
  const group = ([tag, members]) => h("div", {}, h("h3", {}, tag), members.map(link));
  return h("nav", { class: "card", "aria-label": "Operations" },
    h("h2", { class: "unseen" }, "Operations"),
    Object.entries(Object.groupBy(operations, ({ tags }) => tags?.[0] ?? "Other")).map(group));
}

/** Returns the types that fields refer to. The others are spelled out where they are a reply. */
function sharedTypes() {
  const schemas = JSON.stringify(api.components.schemas);
  const type = ([name, schema]) => h("div", { id: `type-${name}`, class: "stack" },
    fields(name, schema) || [h("h3", {}, name), h("p", {}, typeOf(schema))]);
  const shared = Object.entries(api.components.schemas).filter(([n]) => schemas.includes(`/${n}"`));
  return h("section", { class: "card" }, h("h2", {}, "Shared types"), shared.map(type));
}

const operations = Object.entries(api.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, operation]) =>
    ({ ...operation, path, method: method.toUpperCase() })));

draw(document.querySelector("#reference"), [
  h("p", {}, prose(
    "To try a call, put your token in the shell's variable `TOKEN`, and a photo in `face.jpg`. " +
    'A failure has a status of 400 or more and the body `{"error", "message"}`. It is never a ' +
    "decision.")),
  contents(operations),
  ...operations.map(section),
  sharedTypes(),
]);
document.getElementById(location.hash.slice(1))?.scrollIntoView();
