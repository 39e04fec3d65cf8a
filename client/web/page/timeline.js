// The timeline's range and controls. Each zoom asks the relay again, so detail grows with it.

import { amendAddress, rangeIn, rangeQuery, sessionAddress } from "./address.js";
import { fetchSession, runsWithin } from "./api.js";
import { button, card, emptyState, failure, h, update } from "./dom.js";
import * as format from "./format.js";
import { Lanes, MAX_LANES } from "./lanes.js";
import { onRelayUpdate, relay } from "./relay.js";

/** @typedef {{begin: bigint, end: bigint}} Range */

const PIXELS_PER_BUCKET = 4;
const SHORTEST_NS = 10000000n;
/** The relay reads every index for a timeline, so a slow answer is asked for less often. */
const REST_PER_WAIT = 10;

/** @param {number} seconds */
const toNs = (seconds) => BigInt(Math.round(seconds * 1e6)) * 1000n;

/**
 * @param {Range} range
 * @param {number} factor of its length
 * @param {number} shift of its middle, in lengths
 * @returns {Range}
 */
function moved({ begin, end }, factor, shift) {
	const length = Number(end - begin);
	const middle = begin + BigInt(Math.round(length * (0.5 + shift)));
	const half = BigInt(Math.ceil(Math.max(length * factor, Number(SHORTEST_NS)) / 2));
	return { begin: middle > half ? middle - half : 0n, end: middle + half };
}

function legend() {
	return h("ul", { class: "legend" },
		h("li", { class: "data" }, "data"),
		h("li", { class: "gap" }, "gap: lost before the relay"),
		h("li", { class: "discard" }, "events discarded by the tracer"));
}

/** @param {import("./session.js").TabContext} context */
export function addTimeline({ place, session, query, signal }) {
	if (session.snapshot !== null) {
		place.append(card("Timeline", [], emptyState("A snapshot has no timeline",
			"The timeline is drawn from index files, which snapshots do not have.")));
		return;
	}
	const nextLoad = runsWithin(signal);
	const note = h("div");
	const span = h("span", { class: "faint" });
	const eventsLink = h("a", { class: "button", hidden: true }, "Events in this range");
	const plot = h("div", {
		class: "chart timeline", tabindex: "0", role: "group", dblclick: () => zoom(null),
		"aria-label": "Activity of each stream. Plus and minus zoom, the arrows move, 0 shows all.",
		keydown: onKey, hidden: true,
	});
	/** @type {[string, string, string, () => void][]} */
	const actions = [
		["←", "Earlier", "ArrowLeft", () => move(1, -0.25)],
		["→", "Later", "ArrowRight", () => move(1, 0.25)],
		["+", "Zoom in", "+", () => move(0.5, 0)],
		["−", "Zoom out", "-", () => move(2, 0)],
		["All", "Show all", "0", () => zoom(null)],
	];
	const buttons = actions.map(([label, title, , action]) =>
		button(label, action, { title, "aria-label": title }));
	const foot = h("div", { class: "foot", hidden: true }, legend());
	/** What the user chose, or null for all. */
	let chosen = rangeIn(query);
	/** @type {?Range} */
	let drawn = null;
	let drawnFor = "";
	let restUntil = 0;

	place.append(card("Timeline", [span, h("div", { class: "joined" }, ...buttons), eventsLink],
		plot, foot, note));
	const lanes = new Lanes(plot,
		(begin, end) => zoom(moved({ begin: toNs(begin), end: toNs(end) }, 1, 0)), signal);
	foot.append(lanes.readout);

	/** @param {KeyboardEvent} event */
	function onKey(event) {
		const action = actions.find(([, , key]) => key === event.key.replace("=", "+"));
		if (action && !event.ctrlKey && !event.metaKey && !event.altKey) {
			event.preventDefault();
			action[3]();
		}
	}

	/**
	 * @param {number} factor
	 * @param {number} shift
	 */
	function move(factor, shift) {
		const from = chosen || drawn;
		if (from)
			zoom(moved(from, factor, shift));
	}

	/** @param {?Range} range */
	function zoom(range) {
		chosen = range;
		amendAddress(sessionAddress(session.id, "streams", rangeQuery(range)));
		load();
	}

	/** @param {import("./types.js").Session} listed */
	function show({ activity }) {
		drawn = activity ? rangeIn({ begin: activity.begin_ns, end: activity.end_ns }) : null;
		plot.hidden = foot.hidden = eventsLink.hidden = !drawn;
		if (!activity || !drawn) {
			update(note, emptyState("No packets yet",
				"The tracer sends a packet when it is full, or at each tick of a live timer."));
			return;
		}
		const untimed = activity.gaps.filter((gap) => gap.begin_ns === null).length;
		lanes.show(activity);
		eventsLink.href = sessionAddress(session.id, "events", rangeQuery(drawn));
		update(span, format.span(drawn));
		update(note,
			activity.streams.length > MAX_LANES && h("p", { class: "note" },
				`Lanes for ${MAX_LANES} of ${format.count(activity.streams.length)} streams: ` +
				"those with losses, then the busiest."),
			untimed > 0 && h("p", { class: "note" },
				`Not drawn: ${format.plural(untimed, "gap")} whose time is not known.`));
	}

	const contents = () => JSON.stringify([session.bytes, session.packets, session.gaps]);

	async function load() {
		const run = nextLoad();
		const startedAt = performance.now();
		const wanted = contents();
		const buckets = String(Math.ceil(Math.max(place.clientWidth, 400) / PIXELS_PER_BUCKET));
		const options = { ...rangeQuery(chosen), buckets };
		restUntil = Infinity;
		try {
			show(await fetchSession(session.id, "/activity", options, run));
			drawnFor = wanted;
		} catch (error) {
			if (run.aborted)
				return;
			update(note, failure("The timeline cannot be drawn.", error));
		}
		restUntil = performance.now() + REST_PER_WAIT * (performance.now() - startedAt);
	}

	onRelayUpdate(() => {
		const isDue = contents() !== drawnFor && performance.now() >= restUntil;
		const isDragging = plot.matches(":active");
		if (isDue && !isDragging && !relay.error)
			load();
	}, signal);
}
