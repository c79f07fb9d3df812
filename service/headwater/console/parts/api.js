// Calls to the public API. Every address is relative to the page, so a proxy may add a prefix.
// A call is {path, method?, query?, body?, file?, accept?, headers?}; see also snippets.js.

import { redraw } from "./ui.js";

export const ROOT = new URL(".", location.href).href;

export class ApiError extends Error {
  // The status is 0 if there was no reply.
  constructor({ message, code, param }, status = 422) {
    super(message);
    Object.assign(this, { status, code, param });
  }

  // Whether the same request may succeed later.
  get isTransient() {
    return [0, 408, 424, 429].includes(this.status) || this.status >= 500;
  }
}

// The key lasts as long as the tab.
export const apiKey = () => sessionStorage.getItem("headwater-key") ?? "";

export function setApiKey(key) {
  sessionStorage.setItem("headwater-key", key.trim());
  redraw();
}

export const methodOf = (call) => call.method ?? (call.body || call.file ? "POST" : "GET");
export const modelPath = (name) => `v1/models/${encodeURIComponent(name).replace("%40", "@")}`;
export const datasetPath = (id) => `v1/datasets/${encodeURIComponent(id)}`;
export const jobPath = (id) => `v1/jobs/${encodeURIComponent(id)}`;

export function addressOf({ path, query = {} }) {
  const pairs = ([name, value]) => [value ?? []].flat().map((one) => [name, one]);
  const search = new URLSearchParams(Object.entries(query).flatMap(pairs));
  return ROOT + path + (search.size ? `?${search}` : "");
}

export async function send(call, signal, retries = 3) {
  const headers = { Accept: call.accept ?? "application/json", ...call.headers };
  if (/[^ -~]/.test(apiKey())) throw new ApiError({ message: "An API key is plain ASCII." }, 401);
  if (apiKey()) headers.Authorization = `Bearer ${apiKey()}`;
  if (call.body) headers["Content-Type"] = "application/json";
  const body = call.file ?? (call.body && JSON.stringify(call.body));
  // A picture and its JSON share an address, so neither may come from the browser's cache.
  const options = { method: methodOf(call), headers, body, signal, cache: "no-store" };
  const response = await fetch(addressOf(call), options).catch(noReply);
  if (response.ok) return response;
  if (response.status === 429 && retries) {
    await pause(1000 * (Number(response.headers.get("Retry-After")) || 1), signal);
    return send(call, signal, retries - 1);
  }
  const reply = await response.json().catch(() => null); // a proxy's error page is not JSON
  const message = `The server answered with status ${response.status}.`;
  throw new ApiError(reply?.error ?? { message }, response.status);
}

function noReply() {
  throw new ApiError({ message: "The server does not answer. Is it still running?" }, 0);
}

export const json = async (call, signal) => (await send(call, signal)).json().catch(noReply);

const unanswered = ({ path, query, body, file }) =>
  `headwater-unanswered ${JSON.stringify([path, query, body, file?.size, file?.lastModified])}`;

export const isUnanswered = (call) => sessionStorage.getItem(unanswered(call)) !== null;

// `crypto.randomUUID` is unavailable over plain HTTP.
export const idempotencyKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

// For a call that makes something. Until the server has answered it, the same call is sent with
// the same Idempotency-Key, even after a reload, so that trying again acts once.
export async function jsonOnce(call) {
  const entry = unanswered(call);
  const key = sessionStorage.getItem(entry) ?? idempotencyKey();
  sessionStorage.setItem(entry, key);
  try {
    const reply = await json({ ...call, headers: { ...call.headers, "Idempotency-Key": key } });
    sessionStorage.removeItem(entry);
    return reply;
  } catch (error) {
    if (!error.isTransient) sessionStorage.removeItem(entry);
    throw error;
  }
}

// For a deletion. What is already gone, as after a lost reply, is no error.
export const remove = (path, query) =>
  send({ path, query, method: "DELETE" }).catch((error) => {
    if (error.status !== 404) throw error;
  });

// A binary reply is a safetensors file: a header's length, the header, and the tensors' bytes.
// Its tensor `json` holds the rest of the reply.
export async function arrays(call, signal) {
  const file = await (await send(call, signal)).arrayBuffer().catch(noReply);
  const parse = (bytes) => JSON.parse(new TextDecoder().decode(bytes));
  const start = 8 + Number(new DataView(file).getBigUint64(0, true));
  const { json: rest, __metadata__, ...tensors } = parse(file.slice(8, start));
  const bytesOf = ({ data_offsets: [from, to] }) => file.slice(start + from, start + to);
  const reply = parse(bytesOf(rest));
  for (const name in tensors) reply[name] = new Float32Array(bytesOf(tensors[name]));
  return reply;
}

export const blob = async (call, signal) => (await send(call, signal)).blob().catch(noReply);

export async function download(call, name) {
  const href = URL.createObjectURL(await blob(call));
  Object.assign(document.createElement("a"), { download: name, href }).click();
  URL.revokeObjectURL(href);
}

export async function pause(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  signal?.throwIfAborted();
}
