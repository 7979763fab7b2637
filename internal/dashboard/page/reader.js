// The dialog that shows what agents wrote. The daemon audits each read.

import { call, reason, second } from "./api.js";
import { h, render } from "./dom.js";
import { badge, button, count, empty, isPublic, label } from "./parts.js";

const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("reader"));
const maxDiffLines = 20_000;
let reading = new AbortController();
dialog.addEventListener("close", () => dialog.open || reading.abort());

/**
 * @param {string} title
 * @param {(show: (facts: Child, ...body: Child[]) => void, signal: AbortSignal) => Promise<void>} load
 */
async function read(title, load) {
	reading.abort();
	reading = new AbortController();
	const { signal } = reading;
	/** @type {(facts: Child, ...body: Child[]) => void} */
	const show = (facts, ...body) => signal.aborted || render(dialog,
		h("header", {}, h("h2", { id: "reader-title" }, title), h("div", { class: "actions" }, facts, button("Close", "", () => dialog.close()))),
		h("div", { class: "page", key: title, tabindex: 0 }, body));
	show(null, empty("Reading…"));
	dialog.showModal();
	await load(show, signal).catch((error) => show(null, empty(reason(error))));
}

/** @param {string | undefined} said */
const text = (said) => said && h("pre", {}, said);

/**
 * Offers to release exactly what is on show.
 * @param {Label} of
 * @param {boolean | undefined} released
 * @param {object} target
 * @param {Act} act
 */
function releaser(of, released, target, act) {
	const release = () => {
		if (!confirm("Let every lead read this, whatever its clearance? That cannot be undone.")) return;
		dialog.close();
		return act("release", target, "Released.");
	};
	return [label(of, released), !isPublic(of) && !released && button("Release", "", release, "danger")];
}

/** @typedef {{team: string, teammate: string, attempt?: number}} Teammate */

/**
 * @param {Teammate} target
 * @param {Act} act
 */
export const readResult = (target, act) => read(`Result of ${target.teammate}`, async (show) => {
	const { result: r } = await call("inspect", target);
	show([badge(r.status), releaser(r.label, r.released, { ...target, attempt: r.attempt }, act)],
		r.reason && h("h3", {}, r.reason), text(r.error), text(r.stderr), text(r.output) || empty("It gave no output."));
});

/**
 * @param {{team: string, key: string}} target
 * @param {Act} act
 */
export const readEntry = (target, act) => read(target.key, async (show) => {
	const { entry } = await call("inspect", target);
	show(releaser(entry.label, entry.released, { ...target, seq: entry.seq }, act), text(entry.value));
});

/**
 * A release covers the tasks' outputs too, so they are shown.
 * @param {string} id
 * @param {Act} act
 */
export const readRun = (id, act) => read(`Answer of ${id}`, async (show) => {
	const { run } = await call("inspect", { run: id });
	show([badge(run.status), releaser(run.label, false, { run: id }, act)], text(run.error), text(run.output), run.notes?.map(text),
		run.tasks.map((task) => [h("h3", {}, `Task ${task.id}: ${task.task}`), text(task.reason), text(task.output)]));
});

/**
 * @param {string} run
 * @param {string} id
 */
export const readTask = (run, id) => read(`Task ${id}`, async (show) => {
	for (const task of (await call("inspect", { run })).run.tasks.filter((t) => t.id === id)) {
		show([badge(task.detail ?? task.status), label(task.label), task.has_patch && button("Diff", "", () => readDiff({ of: run, task: id }, id))],
			h("h3", {}, "Task"), text(task.task), h("h3", {}, "Output"), text(task.reason), text(task.output) || empty("There is none."));
	}
});

/**
 * @param {object} query
 * @param {string} whose
 */
export const readDiff = (query, whose) => read(`Diff of ${whose}`, async (show) => {
	const patch = await call("diff", query);
	const lines = patch.diff.split(/(?<=\n)/);
	const kind = (/** @type {string} */ line) => (line.startsWith("diff ") ? "file" : { "+": "added", "-": "removed", "@": "hunk" }[line[0]]);
	show(label(patch.label), patch.notes?.map((note) => empty(note)),
		patch.diff ? h("pre", { class: "diff" }, lines.slice(0, maxDiffLines).map((line) => h("span", { class: kind(line) }, line))) : empty("Nothing has changed."),
		lines.length > maxDiffLines && empty(`That is ${maxDiffLines} lines of ${lines.length}. navrad diff prints them all.`));
});

/** @param {Message | undefined} m */
const said = (m) => [text(m?.content), m?.tool_calls?.map(({ function: f }) => h("pre", { class: "call" }, `${f.name} ${f.arguments}`))];

/**
 * @param {Teammate} target
 * @param {Act} act
 */
export const readTranscript = (target, act) => read(`Transcript of ${target.teammate}`, async (show, signal) => {
	/** @type {Transcript} */
	let all = { attempt: target.attempt ?? 0, ended: false, turns: [] };
	for (let timeout = 0; !all.ended; timeout = 20 * second) {
		const page = await call("transcript", { ...target, attempt: all.attempt, after: all.turns.length, timeout }, signal);
		all = { ...page, turns: all.turns.concat(page.turns) };
		const result = all.ended && button("Result", "", () => readResult({ ...target, attempt: all.attempt }, act));
		show([h("small", {}, `attempt ${all.attempt}`), result], all.turns.map((turn) => [
			turn.sent?.map((m) => (m.role === "system" ? h("details", {}, h("summary", {}, "system"), said(m)) : [h("h3", {}, m.role), said(m)])),
			h("h3", { class: "reply" }, turn.model, h("small", {}, ` ${count(turn.usage.total_tokens)} tokens, ${turn.latency_ms} ms`)),
			said(turn.reply), text(turn.error),
		]), all.ended ? !all.turns.length && empty("No model replied.") : empty("It is still at work. Each reply appears as it ends."));
	}
});
