// What the reader has unfolded, filtered or asked for more of. It lasts until the page is loaded again.

import { h } from "./dom.js";
import { button } from "./parts.js";

/** @type {Map<string, unknown>} */
const made = new Map();

/** Fires "change" when the page must be drawn again. */
export const choices = new EventTarget();

/**
 * @template T
 * @param {string} key
 * @param {T} unchosen
 * @returns {T}
 */
export const choice = (key, unchosen) => (made.has(key) ? /** @type {T} */ (made.get(key)) : unchosen);

/**
 * @param {string} key
 * @param {unknown} value
 */
export function choose(key, value) {
	made.set(key, value);
	choices.dispatchEvent(new Event("change"));
}

/**
 * Shows a heading that opens and closes a body. The body is built only while it is open.
 * @param {string} key
 * @param {Child} heading
 * @param {() => Child} body
 * @param {{open?: boolean, style?: string, id?: string}} [options]
 */
export function fold(key, heading, body, options = {}) {
	const open = choice(key, !!options.open);
	return h("div", { key, class: `fold ${options.style ?? ""}`, id: options.id },
		h("button", { type: "button", "aria-expanded": String(open), onclick: () => choose(key, !open) }, heading),
		open && body());
}

/**
 * Returns the start of a list, and a button for more if there is any. So no list costs more than is on show.
 * @template T
 * @param {string} key
 * @param {T[]} all
 * @param {number} atFirst
 * @param {string} what the plural name of its items
 * @returns {[T[], Child]}
 */
export function firstOf(key, all, atFirst, what) {
	const limit = choice(key, atFirst);
	return [all.slice(0, limit), showMore(key, limit, all.length, what)];
}

/**
 * Offers to raise the limit that is chosen under key.
 * @param {string} key
 * @param {number} limit
 * @param {number} all
 * @param {string} what
 */
export const showMore = (key, limit, all, what) => all > limit &&
	h("p", { class: "more", key },
		h("small", {}, `${limit.toLocaleString("en")} of ${all.toLocaleString("en")} ${what}`),
		button("Show more", what, () => choose(key, limit * 5)));

/**
 * Shows buttons of which one is pressed.
 * @param {string} key
 * @param {string} current
 * @param {[name: string, count: number][]} options
 */
export const filters = (key, current, options) =>
	h("div", { class: "filters" }, options.map(([name, count]) =>
		h("button", {
			type: "button", key: name, "aria-pressed": String(name === current), onclick: () => choose(key, name),
		}, name, " ", h("small", {}, count))));
