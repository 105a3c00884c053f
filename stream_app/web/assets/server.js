/** The server's JSON answer. Throws its own sentence if it refuses. */
/** Of things by learner, the one that answers for the model. */
export const preferred = ({ boosted, stream, id3 }) => boosted ?? stream ?? id3;

export async function ask(path, query = {}, record = undefined) {
  const post = record && { method: "POST", body: JSON.stringify(record) };
  const signal = AbortSignal.timeout(20_000);
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { signal, ...post });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
