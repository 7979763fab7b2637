// What needs the operator: questions, approvals, failures and withheld results.

import { act } from "./act.js";
import { firstOf } from "./choices.js";
import { h } from "./dom.js";
import { control } from "./guard.js";
import { ago, badge, button, code, empty, hasEnded, label, progress, section } from "./parts.js";
import { readResult, readRun } from "./reader.js";
import { composer, retryButton } from "./steer.js";
import { readTranscript } from "./transcript.js";

/**
 * Lists all that needs the operator, each with its team and a word for it.
 * @param {Overview} overview
 * @param {Attention} attention
 */
export const needsOf = ({ pending }, { questions, notices }) => [
	...questions.map((q) => ({ team: q.team_id, kind: "question" })),
	...pending.map((p) => ({ team: p.team_id, kind: "approval" })),
	...notices.map((n) => ({ team: n.target.team, kind: n.kind })),
];

/**
 * @param {Overview} overview
 * @param {Attention} attention
 */
export function inbox(overview, attention) {
	if (!overview.teams.length) return welcome();
	const needs = needsOf(overview, attention).length;
	const [runs, more] = firstOf("runs under way", attention.runs, 10, "runs");
	return h("div", { key: "inbox" },
		h("header", { class: "heading" }, h("h1", {}, needs ? "Needs you" : "Nothing needs you"),
			h("small", {}, "Questions, approvals, failures and withheld results appear here, from every team.")),
		asks(overview.pending, attention.questions),
		noticeList("Failures", attention.notices.filter((n) => n.kind === "failed")),
		noticeList("Withheld results", attention.notices.filter((n) => n.kind === "withheld")),
		!!attention.unlisted && empty(`${attention.unlisted} older ones appear as these are dismissed.`),
		runs.length > 0 && section("Runs under way", null, runs.map((run) =>
			h("article", { class: "item", key: run.run_id, "aria-label": run.run_id },
				h("div", {}, runTitle(run), h("small", {}, run.team_id)), progress(run))), more));
}

const welcome = () =>
	h("div", { class: "alone" }, h("h1", {}, "No teams yet"),
		h("p", {}, "Give one a job, and it appears here as it works:"),
		h("pre", {}, 'navrad run "Find the errors that this project drops"'),
		h("p", {}, "Or let your own agent lead teams:"), h("pre", {}, "navrad connect claude-code"));

/**
 * Shows what holds work up until the operator acts.
 * @param {Pending[]} pending
 * @param {Question[]} questions
 */
export function asks(pending, questions) {
	const [approvals, more] = firstOf("approvals", pending, 5, "approvals");
	return h("div", { class: "asks", key: "asks" }, questions.map(question), approvals.map(approval), more);
}

/** @param {Question} q */
function question(q) {
	const view = section(`${q.teammate} asks`, button("Transcript", `of the question of ${q.teammate}`,
		() => readTranscript(q.asker)),
	h("small", {}, h("a", { href: `#${q.team_id}` }, q.team_id), q.task && `, task ${q.task}`),
	h("p", { class: "objective prose" }, q.question), composer("Answer", q.teammate, q.asker));
	view.setAttribute("data-key", JSON.stringify([q.asker, q.question]));
	return view;
}

/** @param {Pending} p */
function approval(p) {
	const what = p.task_id ? `task ${p.task_id} of ${p.run_id}` : `the plan of ${p.run_id}`;
	const decision = { run: p.run_id, task: p.task_id, plan: !p.task_id };
	const refuse = () => {
		const why = prompt(`Why do you refuse ${what}?`);
		return why !== null && act("decide", { ...decision, reject: true, reason: why }, `Refused ${what}.`);
	};
	const [tasks, more] = firstOf(`tasks of ${what}`, p.tasks, 20, "tasks");
	return section(`Approve ${what}?`, null,
		h("small", {}, h("a", { href: `#${p.run_id}` }, p.team_id)), h("p", { class: "objective prose" }, p.objective),
		h("ol", { class: "plan" }, tasks.map((task) => h("li", {},
			h("p", {}, h("b", {}, task.id), " ",
				h("small", {}, task.member || "anyone", task.depends_on && `, after ${task.depends_on.join(", ")}`)),
			h("div", { class: "prose" }, task.task, task.context && h("small", {}, task.context),
				task.check && h("small", {}, "Check: ", code(task.check)))))), more,
		h("div", { class: "actions" }, control("Refuse", what, decision, refuse),
			control("Approve", what, decision, () => act("decide", decision, `Approved ${what}.`), "primary")));
}

/**
 * @param {string} title
 * @param {Notice[]} all
 */
function noticeList(title, all) {
	const [notices, more] = firstOf(title, all, 10, title.toLowerCase());
	const keys = all.map((n) => n.key);
	const dismissAll = () => confirm(`Dismiss all ${keys.length}? They stay readable in their teams.`) &&
		act("dismiss", keys, `Dismissed ${keys.length}.`);
	return all.length > 0 && section(title,
		all.length > 3 && control("Dismiss all", title.toLowerCase(), keys, dismissAll, "quiet"), notices.map(notice),
		more);
}

/** @param {RunBrief} run */
const runTitle = (run) => h("p", { class: "title" }, h("a", { href: `#${run.run_id}` }, run.run_id),
	h("span", { class: "clipped" }, run.objective), badge(run.status));

/** @param {Notice} n */
function notice(n) {
	const { run, target } = n;
	const name = run ? run.run_id : `${target.teammate} in ${target.team}`;
	const withheld = n.kind === "withheld";
	const retries = run && !withheld && hasEnded(run.status) && (run.completed < run.tasks || !run.tasks);
	return h("article", { class: "item", key: n.key, "aria-label": name },
		h("div", {},
			run ? runTitle(run) : h("p", { class: "title" },
				h("a", { href: `#${target.team}` }, h("bdi", {}, target.teammate)),
				!withheld && badge("failed")),
			n.why && h("p", { class: "prose" }, n.why),
			h("small", {}, h("bdi", {}, n.team_name), ` (${target.team}), ${ago(n.at)}`)),
		withheld ? label(n.label) : run && progress(run),
		h("div", { class: "actions" },
			!run && button("Result", `of ${name}`, () => readResult(target)),
			!run && !withheld && button("Transcript", `of ${name}`, () => readTranscript(target)),
			run && hasEnded(run.status) && button("Answer", `of ${name}`, () => readRun(run.run_id)),
			retries && retryButton(run.run_id),
			control("Dismiss", `${n.kind} ${name}`, n.key, () => act("dismiss", [n.key], "Dismissed."), "quiet")));
}
