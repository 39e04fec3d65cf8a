// Stored events, a page at a time. Between two pages the command waits, so any size will do.

import { fetchLines, sessionUrl } from "./api.js";
import { button, emptyState, failure, fill, h } from "./dom.js";

/** @typedef {import("./types.js").Item} Item */

const PAGE = 500;
const MAX_ROWS = 10 * PAGE;

/**
 * @typedef {object} Reading
 * @property {string} id of the session
 * @property {Record<string, string>} query options of `tracerelay watch`
 * @property {(items: Item[]) => Item[]} select which of the next items to show
 * @property {(item: Item, row: HTMLElement) => void} [onRow]
 */

/**
 * @param {import("./event_list.js").EventList} list
 * @param {Reading} reading
 * @param {AbortSignal} signal
 */
export async function pageThrough(list, { id, query, select, onRow }, signal) {
	const url = sessionUrl(id, "/events", { ...query, stored: "yes" });
	const reading = () => fill(list.status, h("p", { class: "note" }, "Reading…"));
	let room = PAGE;

	const askForMore = () => new Promise((resolve) => {
		fill(list.status, h("p", { class: "note" }, button("Show more", () => {
			list.rows.focus({ preventScroll: true });
			reading();
			resolve(null);
		})));
	});

	list.clear();
	reading();
	try {
		for await (const batch of fetchLines(url, signal, (text) => list.addMessage(text))) {
			for (const waiting = select(batch); waiting.length > 0;) {
				if (room === 0) {
					await askForMore();
					room = PAGE;
				}
				const items = waiting.splice(0, room);
				room -= items.length;
				list.append(items).forEach((row, i) => onRow && onRow(items[i], row));
				list.keepLast(MAX_ROWS);
			}
		}
		fill(list.status, list.rows.childElementCount === 0 ?
			emptyState("No events", "Nothing that is stored fits this range and these filters.") :
			h("p", { class: "note" }, "That is all."));
	} catch (error) {
		if (!signal.aborted)
			list.fail(failure("The events cannot be read.", error));
	}
}
