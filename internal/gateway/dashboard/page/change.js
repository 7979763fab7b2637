// Patches, shown in the dialog as on a code host. The daemon audits each read.

import { call, Refusal } from "./api.js";
import { choose, firstOf, fold } from "./choices.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { lineEndChange, lineView, parseHunks } from "./hunks.js";
import { button, code, empty, label, plural, runOf } from "./parts.js";

/** A file is folded at first if it has more than this many bytes of changes, or once so many are open in all. */
const [maxOpenFile, maxOpenInAll] = [20_000, 100_000];

/** @type {Record<string, string>} */
const statusTones = { added: "good", deleted: "bad", renamed: "busy", modified: "wary" };

/** @type {Record<string, string>} */
const modes = { 100644: "plain file", 100755: "executable", 120000: "link" };

/**
 * Returns what tells, by changing, that a task should be read again.
 * @param {Shown} shown
 * @param {string} run
 * @param {string} id
 */
export function taskState(shown, run, id) {
	const task = shown.run?.run_id === run ? shown.run.tasks.find((t) => t.id === id) : undefined;
	const attempts = shown.team.timeline.filter((lane) => lane.job?.startsWith(`${run}/task:${id}:`));
	return task && [task.status, task.detail, task.check, attempts.map((lane) => lane.state)];
}

/**
 * Shows the patch of a run, of one of its tasks, or of one attempt.
 * @param {{of: string, task?: string}} query
 * @param {string} whose
 */
export const readChange = (query, whose) => openDialog(`Changes of ${whose}`, async (show, signal) => {
	const change = await call("change", query, signal);
	show(() => ({ facts: label(change.label), body: changeView(change) }));
}, { wide: true, watch: (shown) => query.task && taskState(shown, query.of, query.task) });

/**
 * Shows one of a teammate's patches, by default its latest, and offers the others.
 * @param {Teammate} target
 * @param {boolean} [replace]
 */
export const readTeammateChange = (target, replace) => {
	let { attempt } = target;
	const { team: of, teammate, teammate_id } = target;
	const watch = (/** @type {Shown} */ { team }) =>
		team.timeline.filter((lane) => lane.id.member === teammate_id).map((lane) => lane.state);
	openDialog(`Changes of ${teammate}`, async (show, signal) => {
		const all = (await call("patches", target, signal)) ?? [];
		// Its messages share one patch, which is listed under the latest of them.
		const chosen = attempt ? (all.find((p) => p.attempt === attempt) ?? all.find((p) => !p.job)) : all.at(-1);
		attempt = chosen?.attempt;
		const others = () => chosen && all.length > 1 && chooser(all, chosen, target);
		try {
			const change = await call("change", { of, teammate, teammate_id, attempt }, signal);
			show(() => ({ facts: label(change.label), body: [others(), changeView(change)] }));
		} catch (error) {
			if (!(error instanceof Refusal)) throw error;
			show(() => ({ body: [others(), empty(error.message)] })); // one that is refused must not hide the rest
		}
	}, { wide: true, watch, replace });
};

/**
 * @param {MemberPatch[]} all
 * @param {MemberPatch} chosen
 * @param {Teammate} target
 */
function chooser(all, chosen, target) {
	const title = (/** @type {MemberPatch} */ p) => (runOf(p.job) ? `${p.name} in ${runOf(p.job)}` : p.name);
	const options = all.map((p) => {
		const option = button(`#${p.attempt}: ${title(p)}`, "",
			() => readTeammateChange({ ...target, attempt: p.attempt }, true));
		option.ariaCurrent = p === chosen ? "true" : null;
		return option;
	});
	return [
		h("p", {}, `${target.teammate} has ${all.length} separate patches. These are ${title(chosen)}.`),
		h("div", { class: "choices" }, options),
	];
}

/** @param {Change} change */
function changeView({ files, notes, command }) {
	const remarks = notes?.map((note) => h("p", { class: "note wary" }, note));
	if (!files.length) return [remarks, empty("Nothing has changed.")];
	const total = (/** @type {"added" | "removed"} */ side) => files.reduce((sum, file) => sum + file[side], 0);
	const keyOf = (/** @type {FileChange} */ file) => `${command} ${file.path}`;
	const [listed, more] = firstOf(`files of ${command}`, files, 200, "files");
	let room = maxOpenInAll;
	const views = listed.map((file, i) => {
		const open = file.hunks.length <= Math.min(maxOpenFile, room) && file.status !== "deleted";
		if (open) room -= file.hunks.length;
		return fold(keyOf(file), fileHeading(file), () => fileBody(file, keyOf(file)),
			{ open, style: "file", id: `file-${i}` });
	});
	const jumps = listed.map((file, i) => h("li", {},
		h("button", { type: "button", onclick: () => jumpTo(keyOf(file), `file-${i}`) },
			h("b", { class: statusTones[file.status], title: file.status }, file.status[0].toUpperCase()),
			h("bdi", {}, file.path), counts(file))));
	return [
		h("div", { class: "summary" },
			h("p", {}, h("b", {}, `${plural(files.length, "file")} changed `),
				counts({ added: total("added"), removed: total("removed") })),
			h("p", {}, h("small", {}, "Take it with "), code(command))),
		remarks,
		h("div", { class: "change" },
			h("nav", { "aria-label": "Files" }, h("ul", {}, jumps), more),
			h("div", {}, views, more instanceof Node && empty("The list of files has more."))),
	];
}

/**
 * @param {string} key
 * @param {string} id
 */
function jumpTo(key, id) {
	choose(key, true);
	const file = document.getElementById(id);
	file?.scrollIntoView();
	file?.querySelector("button")?.focus({ preventScroll: true });
}

/** @param {{added: number, removed: number, binary?: boolean}} of */
const counts = ({ added, removed, binary }) => h("small", { class: "counts" }, binary ? "binary" : [
	!!added && h("span", { class: "good" }, `+${added.toLocaleString("en")}`), " ",
	!!removed && h("span", { class: "bad" }, `−${removed.toLocaleString("en")}`),
]);

/** @param {FileChange} file */
function fileHeading(file) {
	const [was, is] = [modes[file.old_mode ?? ""], modes[file.new_mode ?? ""]];
	const mode = was && is ? `${was} → ${is}` : is !== modes[100644] && is;
	const tags = [file.status !== "modified" && file.status, mode, lineEndChange(file.hunks)];
	return [h("code", {}, file.from && [h("bdi", {}, file.from), " → "], h("bdi", {}, file.path)),
		tags.map((tag) => tag && h("span", { class: "badge idle" }, tag)), counts(file)];
}

/**
 * @param {FileChange} file
 * @param {string} key
 */
function fileBody(file, key) {
	if (file.binary) return empty("This is a binary file, so its content is not shown.");
	if (!file.hunks) return empty("No line is changed.");
	const [lines, more] = firstOf(`lines of ${key}`, parseHunks(file.hunks), 1000, "lines");
	const showEnds = !!lineEndChange(file.hunks);
	return [h("div", { class: "lines" }, lines.map((line) => lineView(line, showEnds))), more];
}
