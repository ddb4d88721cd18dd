// Questions to the daemon.

import { address } from "./words.js";

const PATIENCE_MS = 5000;
const SLOW_PATIENCE_MS = 35_000;

// An answer that was refused is {error, refusal}, the latter its HTTP status. No answer at all throws.
async function read(response) {
  if (response.status === 401) location.reload();
  const body = await response.json();
  return response.ok ? body : { error: body.error, refusal: response.status };
}

export const url = (name, query = {}) =>
  address(`api/${name}`, Object.fromEntries(Object.entries(query).filter(([, value]) => value != null)));

export const ask = async (target, isQuick = false) =>
  read(await fetch(target, { signal: AbortSignal.timeout(isQuick ? PATIENCE_MS : SLOW_PATIENCE_MS) }));

export async function act(wish) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(wish) };
  try {
    return await read(await fetch("api/cases", { ...request, signal: AbortSignal.timeout(SLOW_PATIENCE_MS) }));
  } catch {
    return { error: "the daemon did not answer, so this may or may not be stored" };
  }
}

export const signOut = async () => (await fetch("sign-out", { method: "POST" })).ok;
