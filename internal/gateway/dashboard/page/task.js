// One task in the dialog: all its text, and each attempt at it. The daemon audits each read.

import { call } from "./api.js";
import { readChange, taskState } from "./change.js";
import { fold } from "./choices.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { badge, button, empty, label, plural, spending, stateOf, text, tone, verdict, words } from "./parts.js";
import { tellButton } from "./steer.js";
import { readTranscript } from "./transcript.js";

/**
 * @param {string} run
 * @param {string} id
 */
export const readTask = (run, id) => openDialog(`Task ${id}`, async (show, signal) => {
	const task = await call("task-detail", { run, task: id }, signal);
	const changed = task.has_patch || task.attempts.some((a) => a.has_patch);
	show(() => ({
		facts: [badge(stateOf(task)), label(task.label, task.released),
			changed && button("Changes", "", () => readChange({ of: run, task: id }, id)),
			task.status === "IN_PROGRESS" && tellButton(`task ${id}`, { run, task: id })],
		body: [
			text(task.task), task.context && fold(`context of ${run} ${id}`, "Context", () => text(task.context)),
			task.depends_on && empty(`It comes after ${task.depends_on.join(", ")}.`),
			task.reason && [h("h3", {}, "Why it did not complete"), text(task.reason)],
			task.attempts.length > 0 && h("h3", {}, plural(task.attempts.length, "attempt")),
			task.attempts.map((attempt) => attemptView(attempt, task.attempts.length === 1)),
			h("h3", {}, "Output"), text(task.output) || empty("There is none."),
			!task.attempts.some((a) => a.check) && task.check?.command && verdict(task.check),
		],
	}));
}, { watch: (shown) => taskState(shown, run, id) });

/**
 * @param {AttemptDetail} attempt
 * @param {boolean} alone
 */
function attemptView(attempt, alone) {
	const { target, check } = attempt;
	const name = attempt.candidate ? `candidate ${attempt.candidate}` : `attempt ${target.attempt}`;
	const query = { of: target.team, ...target };
	return h("article", { class: "attempt", key: JSON.stringify(target), "aria-label": name },
		h("header", {},
			h("p", {}, h("b", {}, h("bdi", {}, target.teammate), `, ${name} `),
				badge(attempt.passed_over ? "passed over" : attempt.state), " ",
				h("small", {}, [attempt.agent, attempt.model, spending(attempt)].filter(Boolean).join(", "))),
			h("div", { class: "actions" }, button("Transcript", `of ${name}`, () => readTranscript(target)),
				attempt.has_patch && !alone && button("Changes", `of ${name}`, () => readChange(query, name)))),
		attempt.steps && h("ol", { class: "steps", "aria-label": "Tries" }, stepsView(attempt.steps)),
		attempt.ending && !alone && empty(attempt.ending),
		check?.status && fold(`check of ${JSON.stringify(target)}`, "Its last check", () => verdict(check),
			{ open: check.status !== "passed" && !attempt.passed_over }));
}

/** @param {NonNullable<AttemptDetail["steps"]>} steps */
function stepsView(steps) {
	let tries = 0;
	return steps.map(({ kind, reason }) => {
		const [what, outcome] = kind.split(".");
		const said = what === "check" ? `try ${++tries}: ${words(outcome)}`
			: outcome === "done" ? "merged" : `not merged: ${words(reason ?? "")}`;
		return h("li", {}, h("span", { class: `badge ${tone(outcome)}` }, said));
	});
}
