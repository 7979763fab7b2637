// Results, answers and entries, shown in the dialog. The daemon audits each read.

import { act } from "./act.js";
import { call } from "./api.js";
import { firstOf } from "./choices.js";
import { closeDialog, openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { control } from "./guard.js";
import { badge, empty, isPublic, label, text, verdict, words } from "./parts.js";

/**
 * Offers to release exactly what is on show.
 * @param {Label} of
 * @param {boolean | undefined} released
 * @param {object} target
 */
function releaser(of, released, target) {
	const release = () => {
		if (!confirm("Let every lead read this, whatever its clearance? That cannot be undone.")) return;
		closeDialog();
		return act("release", target, "Released.");
	};
	return [label(of, released), !isPublic(of) && !released && control("Release", "", target, release, "danger")];
}

/** @param {Teammate} target */
export const readResult = (target) => openDialog(`Result of ${target.teammate}`, async (show) => {
	const { result: r } = await call("inspect", target);
	show(() => ({
		facts: [h("small", {}, `attempt ${r.attempt}`), badge(r.status),
			releaser(r.label, r.released, { ...target, attempt: r.attempt })],
		body: [r.reason && h("h3", {}, `Why it ended: ${words(r.reason)}`), text(r.error), text(r.stderr),
			h("h3", {}, "Output"), text(r.output) || empty("It gave no output."), verdict(r.check)],
	}));
});

/** @param {{team: string, key: string}} target */
export const readEntry = (target) => openDialog(target.key, async (show) => {
	const { entry } = await call("inspect", target);
	show(() => ({
		facts: releaser(entry.label, entry.released, { ...target, seq: entry.seq }), body: text(entry.value),
	}));
});

/**
 * A release covers the tasks' outputs too, so they are shown.
 * @param {string} id
 */
export const readRun = (id) => openDialog(`Answer of ${id}`, async (show) => {
	const { run } = await call("inspect", { run: id });
	show(() => {
		const [tasks, more] = firstOf(`outputs of ${id}`, run.tasks, 50, "tasks");
		return {
			facts: [badge(run.status), releaser(run.label, run.released, { run: id })],
			body: [text(run.error), verdict(run.check), run.output && h("h3", {}, "Answer"), text(run.output),
				run.notes?.map((note) => h("p", { class: "note" }, note)),
				tasks.map((task) =>
					[h("h3", {}, `Task ${task.id} `, badge(task.status)), text(task.reason), text(task.output),
						verdict(task.check)]),
				more],
		};
	});
});
