// Requests to the server.

import { state } from "./state.js";
import { setLoading } from "./status.js";

const UNREACHABLE =
  "The viewer's server does not answer. Check the ssh tunnel, or start nucleiflow view again.";
const NEW_TOKEN =
  "The viewer was restarted. Open the address that it printed, and this tab will carry on too.";

/** `status` is 0 if there was no answer. */
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** The path of a `question` about a slide. In `query`, lists repeat their key and null is left out. */
export function slideUrl(question, query = {}, slide = state.about.name) {
  const pairs = Object.entries(query).flatMap(([key, value]) =>
    [value ?? []].flat().map((one) => [key, one]),
  );
  return `api/slides/${encodeURIComponent(slide)}/${question}?${new URLSearchParams(pairs)}`;
}

export async function request(url, options) {
  const response = await fetch(url, options).catch(() => Promise.reject(new Refusal(UNREACHABLE, 0)));
  if (response.ok) return response;
  throw new Refusal(response.status === 403 ? NEW_TOKEN : await response.text(), response.status);
}

/** For what the page asks of its own accord. */
export const getQuietly = async (url) => (await request(url)).json();

/** For what the user is waiting for. */
export function get(url) {
  const waiting = getQuietly(url);
  setLoading(waiting, true);
  return waiting.finally(() => setLoading(waiting, false));
}

export const post = async (url, body) =>
  (await request(url, { method: "POST", body: JSON.stringify(body) })).json();

/** Gives a `get` that never settles once it is called again, so that a late answer cannot undo a newer one. */
export function latestOnly() {
  let calls = 0;
  return (url) => {
    const call = ++calls;
    return new Promise((resolve, reject) =>
      get(url).then(
        (answer) => call === calls && resolve(answer),
        (error) => call === calls && reject(error),
      ),
    );
  };
}
