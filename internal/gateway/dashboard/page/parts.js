// Small pieces that every view uses.

import { h } from "./dom.js";

export const count = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

/** @param {number} n An amount of money, in the currency of the config's prices. */
export const money = (n) => n >= 1 ? n.toFixed(2) : String(Number(n.toPrecision(3)));

/** @param {number} n */
export function bytes(n) {
	const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
	return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} secs */
export function duration(secs) {
	if (secs < 60) return `${Number(secs.toFixed(secs < 10 ? 1 : 0))} s`;
	if (secs < 3600) return `${Number((secs / 60).toFixed(secs < 600 ? 1 : 0))} min`;
	return `${Number((secs / 3600).toFixed(1))} h`;
}

/** @param {string} time */
export function ago(time) {
	const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
	if (minutes < 1) return "just now";
	if (minutes < 60) return `${minutes} min ago`;
	return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 60 / 24)} days ago`;
}

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** @param {{tokens_used: number, cost: number}} of */
export const spending = (of) => `${count(of.tokens_used)} tokens${of.cost ? `, cost ${money(of.cost)}` : ""}`;

/** @param {string} status of a run */
export const hasEnded = (status) => ["completed", "partial", "failed"].includes(status);

/** @param {Task} task */
export const stateOf = (task) => task.detail ?? (task.merged ? "merged" : task.status);

/** @type {Record<string, string>} */
const tones = {
	open: "busy", running: "busy", starting: "busy", planning: "busy", in_progress: "busy", checking: "busy",
	merging: "busy",
	done: "good", completed: "good", passed: "good", merged: "good",
	failed: "bad", timed_out: "bad", tests_changed: "bad", error: "bad", rejected: "bad",
	pausing: "wary", paused: "wary", partial: "wary", blocked: "wary", awaiting_approval: "wary",
	waiting_for_answer: "wary", waiting_for_model: "wary", question: "wary", approval: "wary", withheld: "wary",
};

/** @param {string} state */
export const tone = (state) => tones[state.toLowerCase()] ?? "idle";

/** @param {string} state */
export const words = (state) => state.toLowerCase().replaceAll("_", " ");

/** @param {string} state */
export const badge = (state) => h("span", { class: `badge ${tone(state)}` }, words(state));

/** @param {Label} of */
export const isPublic = (of) => of.confidentiality === "Public";

/**
 * @param {Label} of
 * @param {boolean} [released]
 */
export const label = (of, released) =>
	h("span", { class: "label" },
		h("span", { class: isPublic(of) ? undefined : "badge wary" }, of.confidentiality),
		h("small", {}, released ? "released" : of.integrity));

/**
 * Shows use against a limit, if there is one.
 * @param {string} name
 * @param {number} used
 * @param {number | undefined} limit
 * @param {(n: number) => string} show
 */
export const gauge = (name, used, limit, show) =>
	h("span", { class: "gauge" },
		h("span", {}, show(used), h("small", {}, limit ? ` of ${show(limit)}` : ", no limit")),
		!!limit && h("progress",
			{ "aria-label": name, max: limit, value: Math.min(used, limit), class: used > 0.9 * limit && "full" }));

/**
 * Shows how many of a run's tasks are done, and how many have failed.
 * @param {{tasks: number, completed: number, failed: number}} of
 */
export function progress({ tasks, completed, failed }) {
	const share = (/** @type {number} */ n) => `${(100 * n) / Math.max(tasks, 1)}%`;
	return h("span", { class: "gauge tally" },
		h("span", {}, tasks ? `${completed} of ${tasks} done` : "no tasks",
			!!failed && h("small", { class: "bad" }, `, ${failed} failed`)),
		h("svg", { height: 4, width: "100%", "aria-hidden": "true" },
			h("rect", { class: "good", height: 4, width: share(completed) }),
			h("rect", { class: "bad", height: 4, x: share(completed), width: share(failed) })));
}

/** @param {string | undefined} said */
export const text = (said) => said && h("pre", {}, said);

/** @param {Verdict | undefined} v */
export const verdict = (v) => v && [
	h("h3", {}, "Check ", badge(v.status ?? "not run"), " ", code(v.command), !!v.exit_code && ` exits ${v.exit_code}`),
	v.note && h("p", { class: "note" }, v.note), text(v.output),
	text(v.protected_changed?.map((path) => `Protected, and changed: ${path}`).join("\n")),
];

/**
 * @param {string} text
 * @param {string} about what a screen reader adds, and what tells it from other such buttons
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {string} [style]
 */
export const button = (text, about, onclick, style) =>
	h("button", { type: "button", key: `${style} ${about} ${text}`,
		class: style, "aria-label": `${text} ${about}`.trim(), onclick }, text);

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} body
 */
export const section = (title, aside, ...body) =>
	h("section", { key: title, "aria-label": title }, h("header", {}, h("h2", {}, title), aside), body);

/**
 * @param {string[]} headings
 * @param {Child} rows
 * @param {string} [style]
 */
export const table = (headings, rows, style) =>
	h("div", { class: "scroll", key: "table" },
		h("table", { class: style },
			h("thead", {}, h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)))),
			h("tbody", {}, rows)));

/** @param {Child[]} text */
export const empty = (...text) => h("p", { class: "empty" }, text);

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** @param {boolean | undefined} away */
export const awayNotice = (away) =>
	h("p", { role: "alert", class: "away", key: "away" },
		away && "navrad does not answer, so this is out of date. Trying again.");

/**
 * Returns the run that a job is part of, if it is part of one.
 * @param {string | undefined} job
 */
export const runOf = (job) => job?.match(/^run-\d+(?=\/)/)?.[0];
