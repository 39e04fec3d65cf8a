// A session's timeline, and its buffer sets, channels and streams.

import { fetchSession } from "./api.js";
import { Table, card, emptyState, failure, h, update } from "./dom.js";
import { FIGURE_COLUMNS, figureCells } from "./figures.js";
import * as format from "./format.js";
import { onRelayUpdate, relay } from "./relay.js";
import { addTimeline } from "./timeline.js";

const MAX_ROWS = 1000;

/**
 * @param {import("./types.js").BufferSet[]} sets
 * @returns {import("./dom.js").Row[]}
 */
function rowsOf(sets) {
	/**
	 * @param {string[]} path
	 * @param {string} kind
	 * @param {import("./types.js").Figures} figures
	 */
	const row = (path, kind, figures) => ({
		key: JSON.stringify(path),
		class: `depth-${path.length}`,
		cells: [path[path.length - 1], kind, format.count(figures.packets),
			...figureCells(figures)],
	});
	return sets.flatMap((set) => [
		row([set.directory], `${set.kind} buffers`, set),
		...set.channels.flatMap((channel) => [
			row([set.directory, channel.name], "channel", channel),
			...channel.streams.map((stream) => ({
				...row([set.directory, channel.name, stream.name],
					stream.closed ? "closed stream" : "open stream", stream),
				key: stream.id,
			})),
		]),
	]);
}

/** @param {import("./session.js").TabContext} context */
export function showStreams(context) {
	const { place, session, signal } = context;
	const table = new Table([
		["Name", "name"], ["Kind", "optional faint"], ["Packets", "number optional"],
		...FIGURE_COLUMNS,
	]);
	const note = h("div");
	let shown = "";
	let loading = false;

	async function refresh() {
		const wanted = JSON.stringify(session);
		if (loading || relay.error || wanted === shown)
			return;
		loading = true;
		try {
			const rows = rowsOf((await fetchSession(session.id, "", {}, signal)).buffer_sets || []);
			shown = wanted;
			table.show(rows.slice(0, MAX_ROWS));
			update(note,
				rows.length === 0 && emptyState("No streams yet",
					"They appear once the session is started and a traced program runs."),
				rows.length > MAX_ROWS && h("p", { class: "note" },
					`The first ${format.count(MAX_ROWS)} rows. `,
					h("code", {}, `tracerelay ls --streams ${session.id}`), " lists them all."));
		} catch (error) {
			update(note, failure("The streams cannot be listed.", error));
		}
		loading = false;
	}

	addTimeline(context);
	table.show([]);
	place.append(card("Buffers and streams", [], table.element, note));
	onRelayUpdate(refresh, signal);
}
