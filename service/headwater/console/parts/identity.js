// Whose key this is, and what it may do. The server decides; this only says what to offer.

import { json } from "./api.js";
import { useStored } from "./tasks.js";

const ROLES = ["inference", "member", "admin"]; // each may do all that those before it may
export const ME = { path: "v1/me" };

let identity;

export async function loadIdentity(signal) {
  const read = await json(ME, signal);
  signal.throwIfAborted();
  return (identity = read);
}

export const me = () => identity;
export const hasRole = (role) => ROLES.indexOf(identity.role) >= ROLES.indexOf(role);

// Gives a test of whether this key may change a model, and read its files, labels and traffic.
export function useManages() {
  const own = useStored(identity.role === "member" && ME).data?.usage?.models ?? [];
  return (name) => hasRole("admin") || own.includes(name);
}
