// Paths are relative, so the page also works behind a proxy that adds a prefix.

export async function get(path, parameters = {}) {
  const token = sessionStorage.getItem("token");
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== "" && value != null));
  const response = await fetch(`${path}?${query}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(15000),
  });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), { status: response.status });
  return body;
}

export const adPath = (id) => `v1/ads/${encodeURIComponent(id)}`;

// Wraps a function that fetches, so that an answer overtaken by a later call is never drawn.
export function latestOnly(fetchData, draw) {
  let calls = 0;
  return async (...given) => {
    const call = ++calls;
    const data = await fetchData(...given);
    if (call === calls) draw(data);
  };
}
