// Where in the dashboard we are. It is all in the address, so Back and reloading work.

/**
 * @param {string} id
 * @param {string} [tab]
 * @param {Record<string, string>} [query]
 */
export function sessionAddress(id, tab = "streams", query = {}) {
	const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
	return `#/sessions/${encodeURIComponent(id)}/${tab}${search && "?"}${search}`;
}

/** @returns {?{id: string, tab: string, query: Record<string, string>}} null for the fleet */
export function currentSession() {
	const match = /^#\/sessions\/([0-9a-f]+)\/(\w+)(?:\?(.*))?$/.exec(location.hash);
	return match &&
		{ id: match[1], tab: match[2], query: Object.fromEntries(new URLSearchParams(match[3])) };
}

/**
 * Notes a view's settings in the address, without showing the view anew.
 * @param {string} address
 */
export function amendAddress(address) {
	history.replaceState(null, "", address);
}

/**
 * @param {{begin?: ?string, end?: ?string}} times
 * @returns {?{begin: bigint, end: bigint}} in nanoseconds since 1970
 */
export function rangeIn({ begin, end }) {
	const isTime = /^\d{1,19}$/;
	if (!begin || !end || !isTime.test(begin) || !isTime.test(end))
		return null;
	return { begin: BigInt(begin), end: BigInt(end) };
}

/**
 * @param {?{begin: bigint, end: bigint}} range
 * @returns {Record<string, string>}
 */
export function rangeQuery(range) {
	return range ? { begin: String(range.begin), end: String(range.end) } : {};
}
