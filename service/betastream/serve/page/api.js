// Requests to the service. Paths are relative, so the page also works behind a proxy that adds a prefix.

const INVISIBLE = /[\u200b-\u200f\u2060\ufeff]/g;

// Its message is a sentence for the reader. `status` is 0 if no answer came.
class RequestFailure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

let kept = {};
try {
  kept = sessionStorage;
} catch {
  // A browser that blocks cookies blocks this too, and then asks for the token after each reload.
}

export const hasToken = () => kept.token !== undefined;
export const keepToken = (typed) => (kept.token = typed.replace(INVISIBLE, "").trim());
export const forgetToken = () => delete kept.token;

function authorization() {
  // A header holds bytes, and fetch takes each character for one.
  const bytes = new TextEncoder().encode(kept.token);
  return hasToken() ? { Authorization: `Bearer ${String.fromCharCode(...bytes.filter((byte) => byte >= 32 && byte !== 127))}` } : {};
}

// A browser would take a name of only dots for a step in the path. The service reads such a name after an @.
const inPath = (name) => (/^\.{0,2}$/.test(name) ? `@${name}` : encodeURIComponent(name));
export const adPath = (id) => `v1/ads/${inPath(id)}`;
export const campaignPath = (name) => `v1/campaigns/${inPath(name)}`;
export const segmentPath = (name) => `v1/segments/${inPath(name)}`;

export const queryOf = (parameters) =>
  new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== null && value !== undefined)).toString();
export const urlOf = (path, parameters = {}) => [path, queryOf(parameters)].filter(Boolean).join("?");

// `read` takes the response. Throws only a RequestFailure.
export async function request(url, timeoutMs, read = (response) => response.json()) {
  let response;
  try {
    response = await fetch(url, { headers: authorization(), signal: AbortSignal.timeout(timeoutMs) });
    if (response.ok) return await read(response);
  } catch {
    throw new RequestFailure("The service is not answering.", 0);
  }
  const cause = await response.json().then((body) => body.error, () => null);
  throw new RequestFailure(`The service says: ${cause ?? `status ${response.status}`}.`, response.status);
}
