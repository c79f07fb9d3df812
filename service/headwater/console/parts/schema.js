// The fields of each request, from the server's OpenAPI document.

import { json } from "./api.js";

let reference;

export async function loadReference(signal) {
  reference = await json({ path: "openapi.json" }, signal);
  return reference;
}

// `route` is such as "POST /v1/classifiers".
export function operationOf(route) {
  const [method, path] = route.split(" ");
  return reference.paths[path][method.toLowerCase()];
}

// The schemas of a route's fields, by name: those of its JSON body, or else its query options.
export function fieldsOf(route) {
  const { requestBody, parameters = [] } = operationOf(route);
  const body = requestBody?.content["application/json"];
  if (body) return resolve(body.schema).properties;
  const options = parameters.filter((one) => one.in === "query");
  return Object.fromEntries(options.map(({ name, schema }) => [name, schema]));
}

const resolve = ({ $ref, ...schema }) =>
  $ref ? { ...reference.components.schemas[$ref.split("/").at(-1)], ...schema } : schema;

// The alternatives that a schema allows, null included.
function alternativesOf(schema) {
  const resolved = resolve(schema);
  return (resolved.anyOf ?? resolved.oneOf)?.flatMap(alternativesOf) ?? [resolved];
}

// What a field takes: `words` are its fixed values, and `open` its other alternatives.
export function describe(schema) {
  const all = alternativesOf(schema);
  const wordsOf = (one) => one.enum ?? ("const" in one ? [one.const] : []);
  const open = all.filter((one) => one.type !== "null" && !wordsOf(one).length);
  const description = [schema, ...all].find((one) => one.description)?.description ?? "";
  return {
    words: all.flatMap(wordsOf),
    open,
    description,
    byDefault: schema.default,
    // Null usually means the default. Where it means something else, the description says so.
    takesNull: all.some(({ type }) => type === "null") && /\bnull\b/i.test(description),
  };
}

// A field's fixed values, with those of the fields inside it.
export function wordsWithin(schema) {
  const { words, open } = describe(schema);
  const inner = open.flatMap((one) => Object.values(one.properties ?? {}));
  return [...words, ...inner.flatMap((one) => describe(one).words)];
}

// These three kinds of string are told by the limits that their types have in every request.
export const isDatasetId = (one) => one.pattern === "^[\\w.-]{1,64}$";
export const isModelName = (one) => one.minLength === 1 && one.maxLength === 200;
export const mayBeColumn = (one) => one.minLength === 1 && one.maxLength === 1000;

export const titleOf = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
