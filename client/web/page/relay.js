// What the relay lists, asked for every two seconds, with its last five minutes for the charts.

import { fetchListing } from "./api.js";

export const PERIOD_MS = 2000;
export const HISTORY_SECONDS = 300;

/**
 * @typedef {object} Sample
 * @property {number} time in seconds since 1970
 * @property {Map<string, import("./types.js").Host>} hosts
 * @property {Map<string, number>} rates of the sessions that had one, by id
 */

export const relay = {
	/** @type {?import("./types.js").Listing} the last one that came */
	listing: null,
	/** @type {unknown} why the last request failed, or null */
	error: null,
	/** @type {Sample[]} */
	history: [],
};

const updates = new EventTarget();

/**
 * Calls `listener` now, and after each answer or failure.
 * @param {() => void} listener
 * @param {AbortSignal} [signal]
 */
export function onRelayUpdate(listener, signal) {
	updates.addEventListener("update", listener, { signal });
	listener();
}

/** @param {import("./types.js").Listing} listing */
function remember({ hosts, sessions }) {
	const time = Date.now() / 1000;
	const last = relay.history[relay.history.length - 1];
	// An empty sample breaks the lines where nothing was measured.
	if (last && time - last.time > 5 * PERIOD_MS / 1000)
		relay.history.push({ time: (time + last.time) / 2, hosts: new Map(), rates: new Map() });
	relay.history.push({
		time,
		hosts: new Map(hosts.map((host) => [host.host, host])),
		rates: new Map(sessions.filter((session) => session.bytes_per_second > 0)
			.map((session) => [session.id, session.bytes_per_second])),
	});
	relay.history = relay.history.filter((sample) => sample.time > time - HISTORY_SECONDS);
}

/** A hidden tab asks nothing. */
async function untilVisible() {
	while (document.hidden)
		await new Promise((resolve) =>
			document.addEventListener("visibilitychange", resolve, { once: true }));
}

export async function followRelay() {
	for (;;) {
		try {
			relay.listing = await fetchListing();
			relay.error = null;
			remember(relay.listing);
		} catch (error) {
			relay.error = error;
		}
		updates.dispatchEvent(new Event("update"));
		await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
		await untilVisible();
	}
}
