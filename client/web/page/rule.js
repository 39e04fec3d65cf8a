// One rule of the latency view: its percentiles, histogram and worst outliers.

import { Table, button, card, emptyState, h, tile, update } from "./dom.js";
import * as format from "./format.js";

/** @typedef {import("./types.js").Alert} Alert */
/** @typedef {import("./types.js").Summary} Summary */

const OUTLIERS_KEPT = 100;

/** @param {Summary} summary */
function histogram({ buckets, threshold_ns: threshold }) {
	const most = Math.max(...buckets.map((bucket) => bucket.count));
	return buckets.map(({ le_ns: limit, count }) => {
		const bar = h("i", { class: threshold !== null && limit > threshold ? "slow" : "" });
		// The few slow ones are what people look for, so no bar is too thin to see.
		bar.style.width = count ? `max(3px, ${100 * count / most}%)` : "0";
		return h("li", {}, h("span", {}, `≤ ${format.duration(limit)}`), h("div", {}, bar),
			h("span", { class: count ? "" : "faint" }, format.count(count)));
	});
}

/** @param {Summary} summary */
function counters(summary) {
	/** @type {[number, string][]} */
	const all = [
		[summary.slow, "slow"], [summary.timeout, "timed out"], [summary.expired, "expired"],
		[summary.open, "open"], [summary.unmatched, "ends without a begin"],
		[summary.doubtful, "doubtful"], [summary.skipped, "skipped"],
	];
	return all.filter(([count]) => count > 0)
		.map(([count, label]) => `${format.count(count)} ${label}`).join(" · ");
}

/** @param {Alert} alert */
function delayText({ end_ns: end, delay_ns: delay, uncertainty_ns: uncertainty }) {
	if (end === null)
		return `> ${format.duration(delay)}`;
	if (uncertainty === 0)
		return format.duration(delay);
	return `${format.duration(delay)} ± ${uncertainty ? format.duration(uncertainty) : "unknown"}`;
}

/** @param {Alert} alert */
const identity = (alert) => `${alert.session_id} ${alert.begin_ns} ${JSON.stringify(alert.key)}`;

export class Rule {
	/**
	 * @param {string} name
	 * @param {(alert: Alert) => void} onChoice
	 */
	constructor(name, onChoice) {
		this.onChoice = onChoice;
		/** @type {Map<string, Alert>} the newest word on each pair */
		this.outliers = new Map();
		this.chosen = "";
		this.counters = h("span", { class: "faint" });
		this.figures = h("dl", { class: "tiles flat" });
		this.histogram = h("ol", { class: "histogram", "aria-label": "Histogram of delays" });
		this.table = new Table([
			["Began", ""], ["Key", "name"], ["Alert", ""], ["Delay", "number"],
		]);
		this.note = h("div");
		this.element = card(name, [this.counters], this.figures, h("div", { class: "pair flat" },
			h("div", {}, h("h3", {}, "Delays"), this.histogram),
			h("div", { class: "outliers" }, h("h3", {}, "Worst outliers"), this.table.element,
				this.note)));
	}

	/** @param {Alert | Summary} line */
	take(line) {
		if (line.kind !== "summary") {
			this.outliers.set(identity(line), line);
			if (this.outliers.size > 2 * OUTLIERS_KEPT)
				this.outliers = new Map(this.worst());
			return;
		}
		update(this.counters, counters(line));
		update(this.figures,
			tile("Pairs", format.count(line.count)),
			tile("Median", format.duration(line.p50_ns)),
			tile("p99", format.duration(line.p99_ns)),
			tile("p99.9", format.duration(line.p999_ns)),
			tile("Longest", format.duration(line.max_ns)));
		update(this.histogram, ...histogram(line));
		this.drawOutliers();
	}

	worst() {
		return [...this.outliers].sort((a, b) => b[1].delay_ns - a[1].delay_ns)
			.slice(0, OUTLIERS_KEPT);
	}

	drawOutliers() {
		this.table.show(this.worst().map(([key, alert]) => ({
			key,
			class: key === this.chosen ? "chosen" : "",
			cells: [
				button(format.instant(alert.begin_ns, 3), () => this.choose(key),
					{ class: "link", title: "Show the events around it" }),
				format.fieldList(alert.key),
				h("span", { class: `state ${alert.kind}` }, alert.kind,
					alert.doubtful && ", doubtful"),
				delayText(alert),
			],
		})));
		update(this.note, this.outliers.size === 0 &&
			emptyState("No outliers", "No pair has passed the threshold or the timeout."));
	}

	/** @param {string} key */
	choose(key) {
		const alert = this.outliers.get(key);
		this.chosen = key;
		this.drawOutliers();
		if (alert)
			this.onChoice(alert);
	}
}
