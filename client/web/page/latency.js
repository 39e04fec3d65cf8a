// Runs `tracerelay track` on a session, with the rule that a form describes.

import { amendAddress, sessionAddress } from "./address.js";
import { fetchLines, runsWithin, sessionUrl } from "./api.js";
import { showAround } from "./around.js";
import { card, emptyState, failure, field, fill, h, prose } from "./dom.js";
import { canBeFollowed } from "./figures.js";
import { relay } from "./relay.js";
import { Rule } from "./rule.js";

/** @typedef {import("./types.js").Session} Session */

const SOURCES = [
	["", "A pair of events"],
	["wakeup", "Scheduler wake-up"],
	["offcpu", "Off-CPU time"],
	["syscall", "System calls"],
	["block", "Block I/O"],
	["rules", "The file of rules"],
];
const KINDS = ["slow", "timeout", "expired", "summary"];
const MESSAGES_KEPT = 5;

/**
 * The sessions in which a pair may begin or end as well.
 * @param {Session} session
 * @param {string | undefined} chosen
 */
function partners(session, chosen) {
	const others = (relay.listing ? relay.listing.sessions : [])
		.filter((other) => other.id !== session.id);
	return h("select", { name: "with" }, h("option", { value: "" }, "No other session"),
		...others.map(({ id, directory }) =>
			h("option", { value: id, selected: id === chosen }, directory)));
}

/**
 * @param {Record<string, string>} query
 * @param {Session} session
 */
function ruleForm(query, session) {
	const live = canBeFollowed(session);
	/**
	 * @param {string} label
	 * @param {string} name
	 * @param {string} placeholder
	 * @param {boolean} required
	 */
	const input = (label, name, placeholder, required) => field(label,
		h("input", { name, placeholder, required, value: query[name] || "", spellcheck: "false" }));
	const source = h("select", { name: "source", change: enable },
		...SOURCES.map(([value, label]) =>
			h("option", { value, selected: value === query.source }, label)));
	const pair = h("fieldset", {},
		input("Begin event", "begin", "app:request_begin", true),
		input("End event", "end", "app:request_end", true),
		input("Key fields", "key", "id,vtid", true),
		input("Key at the end", "end-key", "the same", false));
	const limits = h("fieldset", {},
		input("Slow after", "threshold", "10ms", true), input("Timeout", "timeout", "none", false));
	const reach = h("select", { name: "reach" }, h("option", { value: "all" }, "From the start"),
		live && h("option", { value: "new", selected: query.reach === "new" }, "From now on"));

	function enable() {
		pair.disabled = source.value !== "";
		limits.disabled = source.value === "rules";
	}

	enable();
	return h("form", { class: "form rule" }, field("Measure", source), pair, limits,
		field("Together with", partners(session, query.with)), field("Events", reach),
		h("button", { class: "primary" }, "Track"));
}

/**
 * @param {Record<string, string>} settings as in the form
 * @returns {Record<string, string>} as `tracerelay track` takes them
 */
function optionsFor({ source, reach, ...options }) {
	return {
		...options,
		...(source === "rules" ? { rules: "yes" } : { preset: source }),
		"from-start": reach === "all" ? "yes" : "",
	};
}

/** @param {import("./session.js").TabContext} context */
export function showLatency({ place, session, query, signal }) {
	const form = ruleForm(query, session);
	const progress = h("span", { class: "faint", role: "status" });
	const status = h("div", {}, emptyState("Find slow operations",
		"Name the events that begin and end an operation, and the field that pairs them. " +
		"The presets are for sessions of `tracerelay perf`."));
	const results = h("div", { class: "stack" });
	const around = h("div", { class: "around" });
	const nextRun = runsWithin(signal);
	const nextChoice = runsWithin(signal);

	/** @param {string} text */
	function onMessage(text) {
		status.append(h("p", { class: "note" }, ...prose(text)));
		if (status.childElementCount > MESSAGES_KEPT)
			status.children[0].remove();
	}

	async function track() {
		const settings = Object.fromEntries([...new FormData(form)]
			.map(([name, value]) => [name, String(value).trim()]));
		const url = sessionUrl(session.id, "/latency", optionsFor(settings));
		const run = nextRun();
		/** @type {Map<string, Rule>} */
		const rules = new Map();

		/** @param {string} name */
		function ruleNamed(name) {
			const rule = rules.get(name) ||
				new Rule(name, (alert) => showAround(around, alert, nextChoice()));
			if (!rules.has(name))
				results.append(rule.element);
			rules.set(name, rule);
			return rule;
		}

		nextChoice();
		amendAddress(sessionAddress(session.id, "latency", settings));
		[status, results, around].forEach((part) => fill(part));
		fill(progress, "Tracking…");
		try {
			for await (const lines of fetchLines(url, run, onMessage))
				for (const line of lines.filter(({ kind }) => KINDS.includes(kind)))
					ruleNamed(line.rule).take(line);
			fill(progress, "All that is stored is read.");
		} catch (error) {
			if (run.aborted)
				return;
			fill(progress);
			fill(status, failure("The rule cannot be tracked.", error));
		}
	}

	form.addEventListener("submit", (event) => {
		event.preventDefault();
		track();
	});
	place.append(card("Rule", [progress], form, status), results, around);
	if (query.reach && form.checkValidity())
		track();
}
