// The one dialog, and what keeps it current.

import { said } from "./act.js";
import { Refusal, reason } from "./api.js";
import { choices } from "./choices.js";
import { h, render } from "./dom.js";
import { guarded, holdAll } from "./guard.js";
import { awayNotice, button, empty } from "./parts.js";

const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("reader"));
const [notice, content] = dialog.children;

/** @typedef {() => {facts?: Child, body: Child}} Build It is called again after each choice. */
/** @typedef {(show: (build: Build) => void, signal: AbortSignal) => Promise<void>} Load */
/** @typedef {{watch?: (shown: Shown) => unknown, wide?: boolean, replace?: boolean}} Options */

/**
 * What is open, last, and what Back returns to. seen is what a view's watch gave before it was last loaded.
 * @type {({title: string, load: Load, build: Build, seen?: string} & Options)[]}
 */
let views = [];
let loading = new AbortController();
/** @type {Shown | undefined} */
let shown;

choices.addEventListener("change", draw);
dialog.addEventListener("close", () => {
	if (dialog.open) return; // it has been opened again
	loading.abort();
	views = [];
	content.replaceChildren();
	holdAll();
});

export function closeDialog() {
	dialog.close();
}

/**
 * Opens the dialog on what load shows. It is run again whenever watch gives something new.
 * @param {string} title
 * @param {Load} load
 * @param {Options} [options]
 */
export function openDialog(title, load, options) {
	if (!dialog.open) views = [];
	if (options?.replace) views.pop();
	views.push({ title, load, build: () => ({ body: empty("Reading…") }), ...options });
	enter();
}

function back() {
	views.pop();
	enter();
}

function enter() {
	dialog.showModal();
	draw();
	/** @type {HTMLElement} */ (content.lastChild).focus(); // so that keys scroll it, and not the page
	reload();
}

/**
 * Takes the page's latest news. Each read is audited, so the dialog reads again only when it has cause to.
 * @param {Shown | undefined} latest
 * @param {boolean} away
 */
export function updateDialog(latest, away) {
	shown = latest;
	guarded(() => render(notice, awayNotice(away), dialog.open && said()));
	if (views.length && !away && views.at(-1)?.seen !== watched()) reload();
}

const watched = () => JSON.stringify([shown && views.at(-1)?.watch?.(shown)]);

async function reload() {
	const view = views.at(-1);
	if (!view) return;
	loading.abort();
	loading = new AbortController();
	const { signal } = loading;
	view.seen = watched();
	const show = (/** @type {Build} */ build) => {
		if (signal.aborted) return;
		view.build = build;
		draw();
	};
	await view.load(show, signal).catch((error) => {
		show(() => ({ body: empty(reason(error)) }));
		if (!signal.aborted && !(error instanceof Refusal)) view.seen = undefined; // so that it is tried again
	});
}

function draw() {
	const view = views.at(-1);
	if (!view) return;
	const { facts, body } = view.build();
	dialog.classList.toggle("wide", !!view.wide);
	guarded(() => render(content,
		h("header", {},
			views.length > 1 && button("Back", "", back),
			h("h2", { id: "reader-title" }, view.title),
			h("div", { class: "actions" }, facts),
			button("Close", "", closeDialog)),
		h("div", { class: "page", key: view.title, tabindex: 0 }, body)));
}
