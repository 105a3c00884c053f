const withoutGaps = (fields) => Object.entries(fields).filter(([, value]) => value != null);

export const parameters = (fields) => new URLSearchParams(withoutGaps(fields));

/** The server's JSON answer. Throws its own sentence if it refuses. */
export async function ask(path, query = {}, body = undefined) {
  const post = body && { method: "POST", body: JSON.stringify(body) };
  const signal = AbortSignal.timeout(20_000);
  const response = await fetch(`${path}?${parameters(query)}`, { signal, ...post });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}
