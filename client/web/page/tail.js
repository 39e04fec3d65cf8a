// The newest events of a live session.

import { fetchLines, sessionUrl } from "./api.js";
import { button, emptyState, failure, h, update } from "./dom.js";
import { containing } from "./event_list.js";
import * as format from "./format.js";

/** @typedef {import("./types.js").Item} Item */

const ROWS = 300;
const KEPT = 10000;
const DRAW_EVERY_MS = 200;
/** On a busy machine drawing slows down, so that reading and typing get their turn. */
const REST_PER_DRAW = 8;

/** Takes every event, but draws only the newest, a few times a second, whatever their rate. */
export class Tail {
	/**
	 * @param {import("./types.js").Session} session
	 * @param {import("./event_list.js").EventList} list
	 */
	constructor(session, list) {
		this.session = session;
		this.list = list;
		this.matches = containing("");
		/** @type {Item[]} for a new filter to search */
		this.kept = [];
		/** @type {Item[]} */
		this.undrawn = [];
		this.seen = 0;
		this.seenAtPause = 0;
		this.paused = false;
		this.following = false;
		this.counter = h("span", { class: "faint counter" });
		this.pauseButton = button("Pause", () => this.setPaused(!this.paused),
			{ class: "primary" });

		// Whoever scrolls back wants to read, not to have the rows taken away.
		list.rows.addEventListener("scroll", () => {
			const { scrollHeight, scrollTop, clientHeight } = list.rows;
			if (this.following && !this.paused && scrollHeight - scrollTop - clientHeight > 40)
				this.setPaused(true);
		});
	}

	/** @param {boolean} paused */
	setPaused(paused) {
		this.paused = paused;
		this.seenAtPause = this.seen;
		this.pauseButton.textContent = paused ? "Resume" : "Pause";
		this.draw();
		if (!paused)
			this.list.rows.scrollTop = this.list.rows.scrollHeight;
	}

	/** @param {string} text */
	setFilter(text) {
		this.matches = containing(text);
		this.undrawn = this.kept.filter(this.matches).slice(-ROWS);
		this.list.keepLast(0);
		this.drawRows();
	}

	drawRows() {
		const { list } = this;
		if (this.undrawn.length > 0) {
			list.append(this.undrawn.splice(0).slice(-ROWS));
			list.keepLast(ROWS);
			list.rows.scrollTop = list.rows.scrollHeight;
		}
		if (this.following)
			update(list.status, list.rows.childElementCount === 0 && this.waiting());
	}

	waiting() {
		if (this.seen > 0)
			return emptyState("No event matches yet", "New events are searched as they come.");
		return emptyState("Waiting for events",
			"New events appear here as they happen. The earlier ones are under Stored.");
	}

	draw() {
		if (!this.paused)
			this.drawRows();
		update(this.counter, this.paused ?
			`paused, ${format.count(this.seen - this.seenAtPause)} new` :
			format.plural(this.seen, "event"));
	}

	/** @param {Item[]} items */
	take(items) {
		for (const item of items) {
			this.seen += Number(item.type === "event");
			this.kept.push(item);
			if (this.matches(item))
				this.undrawn.push(item);
		}
		if (this.kept.length > 2 * KEPT)
			this.kept = this.kept.slice(-KEPT);
		if (this.undrawn.length > 2 * ROWS)
			this.undrawn = this.undrawn.slice(-ROWS);
	}

	/**
	 * @param {string} events globs of their names, or ""
	 * @param {AbortSignal} signal
	 */
	async follow(events, signal) {
		const { list } = this;
		const drawAndRest = () => {
			const startedAt = performance.now();
			this.draw();
			timer = setTimeout(drawAndRest,
				Math.max(DRAW_EVERY_MS, REST_PER_DRAW * (performance.now() - startedAt)));
		};
		let timer = setTimeout(drawAndRest, DRAW_EVERY_MS);
		const url = sessionUrl(this.session.id, "/events", { event: events });

		Object.assign(this, { kept: [], undrawn: [], seen: 0, following: true });
		list.clear();
		this.setPaused(false);
		try {
			for await (const items of fetchLines(url, signal, (text) => list.addMessage(text)))
				this.take(items);
			update(list.status, h("p", { class: "note" }, "The session has ended."));
		} catch (error) {
			if (signal.aborted)
				return;
			list.fail(failure("The events cannot be followed.", error));
		} finally {
			clearTimeout(timer);
		}
		this.following = false;
		this.draw();
	}
}
