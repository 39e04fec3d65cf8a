// The events around an outlier, with its begin and its end marked.

import { runsWithin } from "./api.js";
import { button, card, fill, h } from "./dom.js";
import { EventList, containing } from "./event_list.js";
import * as format from "./format.js";
import { pageThrough } from "./pager.js";

/** @typedef {import("./types.js").Item} Item */

const LEAST_MARGIN_NS = 10000000n;
const LONGEST_LEAD_NS = 1000000000n;
const ROWS_BEFORE = 50;

/**
 * Of the items before `time`, lets only the last few pass, and only once `time` is reached.
 * @param {bigint} time
 * @returns {(items: Item[]) => Item[]}
 */
function leadingUpTo(time) {
	const isShown = containing("");
	/** @type {?Item[]} */
	let before = [];
	return (batch) => {
		const items = batch.filter(isShown);
		if (!before)
			return items;
		const all = before.concat(items);
		const reached = all.findIndex((item) => BigInt(item.time_ns) >= time);
		before = reached < 0 ? all.slice(-ROWS_BEFORE) : null;
		return reached < 0 ? [] : all.slice(Math.max(reached - ROWS_BEFORE, 0));
	};
}

/**
 * @param {HTMLElement} place
 * @param {string} id of the session
 * @param {import("./types.js").Alert} alert
 * @param {AbortSignal} signal
 */
export function showAround(place, id, alert, signal) {
	const begin = BigInt(alert.begin_ns);
	const end = alert.end_ns === null ? begin + BigInt(alert.delay_ns) : BigInt(alert.end_ns);
	const margin = end - begin > LEAST_MARGIN_NS ? end - begin : LEAST_MARGIN_NS;
	const lead = margin < LONGEST_LEAD_NS ? margin : LONGEST_LEAD_NS;
	const list = new EventList();
	const nextRun = runsWithin(signal);

	/** @param {bigint} anchor the time to scroll to */
	function read(anchor) {
		let hasScrolled = false;
		pageThrough(list, {
			id,
			query: { begin: String(anchor > lead ? anchor - lead : 0n), end: String(end + margin) },
			select: leadingUpTo(anchor),
			onRow(item, row) {
				const time = BigInt(item.time_ns);
				row.classList.toggle("within", begin <= time && time <= end);
				if (time === begin || item.time_ns === alert.end_ns) {
					row.classList.add("mark");
					row.append(h("em", {}, time === begin ? "begin" : "end"));
				}
				if (time >= anchor && !hasScrolled) {
					hasScrolled = true;
					list.rows.scrollTop = row.offsetTop - 4 * row.offsetHeight;
					place.scrollIntoView({ block: "nearest" });
				}
			},
		}, nextRun());
	}

	const delay = format.duration(alert.delay_ns);
	fill(place, card(`Events around ${format.fieldList(alert.key)}`, [
		h("span", { class: "faint" }, alert.end_ns ? `took ${delay}` : `still open after ${delay}`),
		h("div", { class: "joined" }, button("At its begin", () => read(begin)),
			alert.end_ns !== null && button("At its end", () => read(end))),
	], list.element));
	read(begin);
	list.rows.focus({ preventScroll: true });
	place.scrollIntoView({ block: "nearest" });
}
