// Requests to the dashboard's server. Each runs a command there, until its signal is aborted.

/** @typedef {import("./types.js").Session} Session */

const ANSWER_WITHIN_MS = 15000;

/** The dashboard's own server failed, as opposed to a command that it ran. */
export class DashboardError extends Error {}

const stopped = () => new DashboardError(
	"`tracerelay web` does not answer. If it has stopped, start it and open its new address.");

/**
 * @param {string} id
 * @param {string} leaf
 * @param {Record<string, string>} [query]
 */
export function sessionUrl(id, leaf, query = {}) {
	return `api/sessions/${encodeURIComponent(id)}${leaf}?${new URLSearchParams(query)}`;
}

/**
 * @param {string} url
 * @param {AbortSignal} signal
 */
async function request(url, signal) {
	const response = await fetch(url, { signal }).catch(() => Promise.reject(stopped()));
	if (response.ok)
		return response;
	const text = await response.text();
	throw response.status === 403 ? new DashboardError(text) : new Error(text);
}

/** @returns {Promise<import("./types.js").Listing>} */
export async function fetchListing() {
	const deadline = new AbortController();
	const timer = setTimeout(() => deadline.abort(), ANSWER_WITHIN_MS);
	try {
		return await (await request("api/sessions", deadline.signal)).json();
	} catch (error) {
		if (deadline.signal.aborted)
			throw new Error(`no answer came within ${ANSWER_WITHIN_MS / 1000} s`);
		throw error;
	} finally {
		clearTimeout(timer);
	}
}

/**
 * @param {string} id
 * @param {"" | "/activity"} leaf
 * @param {Record<string, string>} query
 * @param {AbortSignal} signal
 */
export async function fetchSession(id, leaf, query, signal) {
	/** @type {Session[]} */
	const sessions = (await (await request(sessionUrl(id, leaf, query), signal)).json()).sessions;
	const session = sessions.find((each) => each.id === id);
	if (!session)
		throw new Error("the relay no longer has this session");
	return session;
}

/**
 * Yields a command's JSON lines, in batches. A reader that stops asking holds the command back.
 * If the command fails, this throws its last message.
 * @param {string} url
 * @param {AbortSignal} signal
 * @param {(text: string) => void} onMessage gets what the command says on standard error
 * @returns {AsyncGenerator<any[], void>}
 */
export async function* fetchLines(url, signal, onMessage) {
	const body = /** @type {ReadableStream} */ ((await request(url, signal)).body);
	const reader = body.pipeThrough(new TextDecoderStream()).getReader();
	let lastMessage = "";
	let rest = "";

	for (;;) {
		const chunk = await reader.read().catch(() => Promise.reject(stopped()));
		if (chunk.done)
			throw stopped();
		const texts = (rest + chunk.value).split("\n");
		rest = texts.pop() || "";
		const lines = texts.map((text) => JSON.parse(text));
		yield lines.filter((line) => !line.dashboard);
		signal.throwIfAborted();
		for (const line of lines) {
			if (line.dashboard === "message")
				onMessage(lastMessage = line.text);
			else if (line.dashboard === "end" && line.ok)
				return;
			else if (line.dashboard === "end")
				throw new Error(lastMessage);
		}
	}
}

/**
 * Work of which only the newest run counts, within the life of a view.
 * @param {AbortSignal} view
 * @returns {() => AbortSignal} ends the run before, and gives the signal of the next
 */
export function runsWithin(view) {
	let current = new AbortController();
	view.addEventListener("abort", () => current.abort());
	return () => {
		current.abort();
		if (!view.aborted)
			current = new AbortController();
		return current.signal;
	};
}
