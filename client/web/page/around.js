// The events around an outlier, with its begin and its end marked.

import { runsWithin } from "./api.js";
import { button, card, fill, h } from "./dom.js";
import { EventList, containing } from "./event_list.js";
import * as format from "./format.js";
import { pageThrough } from "./pager.js";

/** @typedef {import("./types.js").Item} Item */
/** @typedef {import("./types.js").Alert} Alert */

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
 * Where one side of a pair is, with both its times by the clock of that side's host.
 * @param {Alert} alert
 * @param {"begin" | "end"} side
 */
function locate(alert, side) {
	const delay = BigInt(alert.delay_ns);
	const isApart = alert.end_session_id !== alert.session_id;
	const begin = BigInt(alert.begin_ns);
	const end = alert.end_ns === null ? begin + delay : BigInt(alert.end_ns);
	if (side === "begin")
		return { id: alert.session_id, anchor: begin, begin, end: isApart ? begin + delay : end };
	const id = String(alert.end_session_id);
	return { id, anchor: end, begin: isApart ? end - delay : begin, end };
}

/**
 * @param {HTMLElement} place
 * @param {Alert} alert
 * @param {AbortSignal} signal
 */
export function showAround(place, alert, signal) {
	const delay = BigInt(alert.delay_ns);
	const margin = delay > LEAST_MARGIN_NS ? delay : LEAST_MARGIN_NS;
	const lead = margin < LONGEST_LEAD_NS ? margin : LONGEST_LEAD_NS;
	const list = new EventList();
	const nextRun = runsWithin(signal);

	/** @param {"begin" | "end"} side */
	function read(side) {
		const { id, anchor, begin, end } = locate(alert, side);
		let hasScrolled = false;
		pageThrough(list, {
			id,
			query: { begin: String(anchor > lead ? anchor - lead : 0n), end: String(end + margin) },
			select: leadingUpTo(anchor),
			onRow(item, row) {
				const time = BigInt(item.time_ns);
				const isBegin = id === alert.session_id && item.time_ns === alert.begin_ns;
				const isEnd = id === alert.end_session_id && item.time_ns === alert.end_ns;
				row.classList.toggle("within", begin <= time && time <= end);
				if (isBegin || isEnd) {
					row.classList.add("mark");
					row.append(h("em", {}, isBegin ? "begin" : "end"));
				}
				if (time >= anchor && !hasScrolled) {
					hasScrolled = true;
					list.rows.scrollTop = row.offsetTop - 4 * row.offsetHeight;
					place.scrollIntoView({ block: "nearest" });
				}
			},
		}, nextRun());
	}

	const outcome = alert.end_ns === null ? "still open after" : "took";
	fill(place, card(`Events around ${format.fieldList(alert.key)}`, [
		h("span", { class: "faint" }, `${outcome} ${format.duration(alert.delay_ns)}`),
		h("div", { class: "joined" },
			button(`Begin on ${format.printable(alert.host)}`, () => read("begin")),
			alert.end_host !== null &&
				button(`End on ${format.printable(alert.end_host)}`, () => read("end"))),
	], list.element));
	read("begin");
	list.rows.focus({ preventScroll: true });
	place.scrollIntoView({ block: "nearest" });
}
