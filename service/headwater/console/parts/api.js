// Calls to the public API. Every address is relative to the page, so a proxy may add a prefix.
// A call is {path, method?, query?, body?, file?, accept?, idempotencyKey?}. Snippets are generated
// from calls.

export const ROOT = new URL(".", location.href).href;

export class ApiError extends Error {
  constructor(message, status = 0, code = null) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

// The key lasts as long as the tab.
export const apiKey = () => sessionStorage.getItem("headwater-key") ?? "";
export const setApiKey = (key) => sessionStorage.setItem("headwater-key", key.trim());

// `crypto.randomUUID` is unavailable over plain HTTP.
export const newIdempotencyKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export const methodOf = (call) => call.method ?? (call.body || call.file ? "POST" : "GET");
export const modelPath = (name) => `v1/models/${encodeURIComponent(name).replace("%40", "@")}`;

export function addressOf({ path, query = {} }) {
  const pairs = ([name, value]) => [value ?? []].flat().map((one) => [name, one]);
  const search = new URLSearchParams(Object.entries(query).flatMap(pairs));
  return ROOT + path + (search.size ? `?${search}` : "");
}

export async function send(call, signal, retries = 3) {
  const headers = { Accept: call.accept ?? "application/json" };
  if (/[^ -~]/.test(apiKey())) throw new ApiError("An API key holds only plain ASCII.", 401);
  if (apiKey()) headers.Authorization = `Bearer ${apiKey()}`;
  if (call.body) headers["Content-Type"] = "application/json";
  if (call.idempotencyKey) headers["Idempotency-Key"] = call.idempotencyKey;
  const body = call.file ?? (call.body && JSON.stringify(call.body));
  // A picture and its JSON share an address, so neither may come from the browser's cache.
  const options = { method: methodOf(call), headers, body, signal, cache: "no-store" };
  const response = await fetch(addressOf(call), options).catch((error) => {
    throw signal?.aborted
      ? error
      : new ApiError("The server does not answer. Is it still running?");
  });
  if (response.ok) return response;
  if (response.status === 429 && retries) {
    await pause(1000 * (Number(response.headers.get("Retry-After")) || 1), signal);
    return send(call, signal, retries - 1);
  }
  const reply = await response.json().catch(() => null); // a proxy's error page is not JSON
  const message = reply?.error?.message ?? `The server answered with status ${response.status}.`;
  throw new ApiError(message, response.status, reply?.error?.code);
}

export const json = async (call, signal) => (await send(call, signal)).json();

// A binary reply is a safetensors file: a header's length, the header, and the tensors' bytes.
// Its tensor `json` holds the rest of the reply.
export async function arrays(call, signal) {
  const response = await send({ ...call, accept: "application/octet-stream" }, signal);
  const file = await response.arrayBuffer();
  const parse = (bytes) => JSON.parse(new TextDecoder().decode(bytes));
  const start = 8 + Number(new DataView(file).getBigUint64(0, true));
  const { json: rest, __metadata__, ...tensors } = parse(file.slice(8, start));
  const bytesOf = ({ data_offsets: [from, to] }) => file.slice(start + from, start + to);
  const reply = parse(bytesOf(rest));
  for (const name in tensors) reply[name] = new Float32Array(bytesOf(tensors[name]));
  return reply;
}

export async function pause(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  signal?.throwIfAborted();
}
