// A session's events with their filters: live, or those that are stored.

import { amendAddress, rangeIn, rangeQuery, sessionAddress } from "./address.js";
import { runsWithin } from "./api.js";
import { card, field, h } from "./dom.js";
import { EventList, containing } from "./event_list.js";
import { canBeFollowed } from "./figures.js";
import * as format from "./format.js";
import { pageThrough } from "./pager.js";
import { Tail } from "./tail.js";

const TYPING_PAUSE_MS = 250;

/**
 * @param {string} id
 * @param {boolean} isLive
 */
function modeSwitch(id, isLive) {
	/**
	 * @param {string} label
	 * @param {boolean} live
	 */
	const choice = (label, live) => h("a", {
		class: "button", "aria-current": live === isLive && "true",
		href: sessionAddress(id, "events", { stored: live ? "" : "yes" }),
	}, label);
	return h("div", { class: "joined" }, choice("Live", true), choice("Stored", false));
}

/** @param {import("./session.js").TabContext} context */
export function showEvents({ place, session, query, signal }) {
	const range = rangeIn(query);
	const list = new EventList();
	const isLive = canBeFollowed(session) && !range && !query.stored;
	const tail = isLive ? new Tail(session, list) : null;
	const nextRun = runsWithin(signal);
	const names = h("input", {
		name: "events", placeholder: "sched_*,myapp:*", value: query.events || "", change: start,
		spellcheck: "false",
	});
	const search = h("input", {
		type: "search", placeholder: "any text", value: query.text || "", input: onTyping,
		"aria-keyshortcuts": "/",
	});
	let typingTimer = 0;

	function noteFilters() {
		amendAddress(sessionAddress(session.id, "events",
			{ ...query, events: names.value, text: search.value }));
	}

	function start() {
		if (signal.aborted)
			return;
		const events = names.value.trim();
		const matches = containing(search.value);
		noteFilters();
		if (tail) {
			tail.setFilter(search.value);
			tail.follow(events, nextRun());
			return;
		}
		pageThrough(list, {
			id: session.id,
			query: { event: events, ...rangeQuery(range) },
			select: (items) => items.filter(matches),
		}, nextRun());
	}

	function onTyping() {
		if (tail) {
			noteFilters();
			tail.setFilter(search.value);
			return;
		}
		clearTimeout(typingTimer);
		typingTimer = setTimeout(start, TYPING_PAUSE_MS);
	}

	const span = range && h("span", { class: "faint" }, format.span(range));
	place.append(card(tail ? "Live events" : "Stored events",
		[span, tail && tail.counter, tail && tail.pauseButton,
			canBeFollowed(session) && modeSwitch(session.id, isLive)],
		h("div", { class: "form" }, field("Containing", search), field("Event names", names)),
		list.element));
	start();
}
