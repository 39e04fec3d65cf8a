// Shows the view that the address names, and whether the relay answers.

import { currentSession } from "./address.js";
import { DashboardError, runsWithin } from "./api.js";
import { failure, update } from "./dom.js";
import { showFleet } from "./fleet.js";
import * as format from "./format.js";
import { followRelay, onRelayUpdate, relay } from "./relay.js";
import { showSession } from "./session.js";

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

const nextView = runsWithin(new AbortController().signal);

function showView() {
	const place = currentSession();
	if (place)
		showSession(element("view"), place, nextView());
	else
		showFleet(element("view"), nextView());
}

function showLink() {
	const { error, listing, history } = relay;
	const last = history[history.length - 1];
	const isOurs = error instanceof DashboardError;
	const title = isOurs ? "The dashboard has stopped." : "The relay cannot be read.";
	const since = last ? ` Shown as of ${format.moment(new Date(last.time * 1000))}.` : "";
	const away = (listing && !error && listing.relays || []).filter((each) => !each.up);

	element("link").className = `state ${error ? "cut-short" : listing ? "active" : ""}`;
	update(element("link"), error ? "Not connected" : listing ? "Connected" : "Connecting");
	update(element("trouble"), error !== null && failure(title + since, error),
		...away.map((each) => failure(
			`The relay ${each.relay} is away, so its sessions are left out.`, each.error)));
	document.body.classList.toggle("stale", error !== null);
}

window.addEventListener("hashchange", () => {
	showView();
	element("view").focus({ preventScroll: true });
	window.scrollTo(0, 0);
});

document.addEventListener("keydown", (event) => {
	const search = document.querySelector("input[type=search]");
	if (event.key === "/" && search instanceof HTMLElement &&
		!(event.target instanceof HTMLInputElement)) {
		event.preventDefault();
		search.focus();
	}
});

onRelayUpdate(showLink);
showView();
followRelay();
