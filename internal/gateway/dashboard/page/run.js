// One run: its objective, how far it is, its check, its tasks and its merge queue.

import { readChange } from "./change.js";
import { choice, choose, filters, firstOf } from "./choices.js";
import { h } from "./dom.js";
import { graph } from "./graph.js";
import {
	badge, button, code, count, duration, empty, hasEnded, money, plural, progress, section, stateOf, table, words,
} from "./parts.js";
import { readRun } from "./reader.js";
import { retryButton, tellButton } from "./steer.js";
import { readTask } from "./task.js";

/** The groups of tasks, in the order in which they need a look. */
const groups = ["Failed", "At work", "Blocked", "Waiting", "Done"];

/** @param {Task} task */
const groupOf = (task) =>
	({ FAILED: "Failed", IN_PROGRESS: "At work", BLOCKED: "Blocked", COMPLETED: "Done" })[task.status] ?? "Waiting";

/**
 * @param {RunDetail} run
 * @param {TeamDetail} team
 */
export function runView(run, team) {
	const id = run.run_id;
	const grouped = Map.groupBy(run.tasks, groupOf);
	const [completed, failed] = [grouped.get("Done")?.length ?? 0, grouped.get("Failed")?.length ?? 0];
	const ended = hasEnded(run.status);
	const retries = ended && !run.carried_on && (completed < run.tasks.length || !run.tasks.length);
	const inOrder = groups.flatMap((group) => grouped.get(group) ?? []);
	return section("Run",
		h("div", { class: "actions" },
			run.released && h("small", {}, "released"),
			!ended && tellButton(id, { run: id }),
			ended && button("Answer", `of ${id}`, () => readRun(id)),
			!!run.files_changed && button("Changes", `of ${id}`, () => readChange({ of: id }, id), "primary"),
			retries && retryButton(id)),
		otherRuns(team, id),
		h("div", { key: id },
			objective(run),
			h("dl", { class: "facts" },
				fact(id, badge(run.detail ?? run.status)),
				fact("Tasks", progress({ tasks: run.tasks.length, completed, failed })),
				run.check_command &&
					fact("Check", checkView(run.check, ended), h("small", {}, code(run.check_command))),
				fact("Tokens", count(run.tokens_used)),
				!!run.cost && fact(run.cost_incomplete ? "Cost, at least" : "Cost", money(run.cost)),
				fact("Time", duration(run.elapsed_secs))),
			run.error && h("p", { class: "note bad" }, run.error),
			run.carried_on && h("p", { class: "note" }, "It was carried on in ",
				h("a", { href: `#${run.carried_on}` }, run.carried_on), "."),
			graph(run, inOrder[0]),
			run.tasks.length ? taskList(run, inOrder, grouped)
				: empty(ended ? "It had no tasks." : "It has no tasks yet."),
			mergeQueue(run)));
}

/**
 * @param {string} name
 * @param {Child[]} value
 */
const fact = (name, ...value) => h("div", { key: name }, h("dt", {}, name), h("dd", {}, value));

/**
 * @param {TeamDetail} team
 * @param {string} current
 */
function otherRuns(team, current) {
	const [runs, more] = firstOf(`runs of ${team.team_id}`, team.runs.toReversed(), 8, "runs");
	return team.runs.length > 1 && h("nav", { class: "tabs", "aria-label": "Runs" },
		runs.map(({ run_id: id, status }) => h("a", { key: id, href: `#${id}`, "aria-current": id === current && "page" },
			id, " ", h("small", {}, words(status)))), more);
}

/** @param {RunDetail} run */
function objective({ run_id: id, objective: whole = "" }) {
	const start = whole.slice(0, 300).split("\n", 3).join("\n").toWellFormed();
	const cut = start.length < whole.trimEnd().length && !choice(`objective of ${id}`, false);
	return h("p", { class: "objective prose" }, cut ? `${start}… ` : whole,
		cut && button("Show all", "of the objective", () => choose(`objective of ${id}`, true)));
}

/**
 * @param {Verdict | undefined} check
 * @param {boolean} ended
 */
const checkView = (check, ended) => [badge(check?.status ?? (ended ? "not run" : "to come")), " ",
	h("small", { class: "inline" }, [check?.tries && check.tries > 1 && `${check.tries} tries`,
		check?.baseline && `${words(check.baseline)} before the work`].filter(Boolean).join(", "))];

/**
 * @param {RunDetail} run
 * @param {TaskRow[]} inOrder
 * @param {Map<string, TaskRow[]>} grouped
 */
function taskList({ run_id: id }, inOrder, grouped) {
	const [groupKey, searchKey] = [`group of ${id}`, `search of ${id}`];
	const group = choice(groupKey, "All");
	const sought = choice(searchKey, "");
	const lowered = sought.trim().toLowerCase();
	const found = (group === "All" ? inOrder : grouped.get(group) ?? [])
		.filter((task) => !lowered || `${task.id} ${task.task}`.toLowerCase().includes(lowered));
	const [tasks, more] = firstOf(`tasks of ${id}`, found, 8, "tasks");
	const offered = groups.filter((name) => grouped.has(name) || name === group);
	/** @type {[string, number][]} */
	const counts = offered.map((name) => [name, grouped.get(name)?.length ?? 0]);
	const oninput = (/** @type {Event} */ event) =>
		choose(searchKey, /** @type {HTMLInputElement} */ (event.target).value);
	return [
		inOrder.length > 8 && h("div", { class: "summary", key: "filters" },
			filters(groupKey, group, [["All", inOrder.length], ...counts]),
			h("input", { type: "search", placeholder: "Find a task", "aria-label": "Find a task", value: sought,
				oninput })),
		table(["Task", "State", "Teammate", "Check", "Files", "Tokens", "Time"],
			tasks.map((task) => taskRow(id, task)), "tasks"),
		!found.length && empty("No task matches."), more,
	];
}

/**
 * @param {string} run
 * @param {TaskRow} task
 */
function taskRow(run, task) {
	const { check } = task;
	const why = task.conflicts ? `It is being done again after a conflict in ${task.conflicts.join(", ")}.`
		: task.waiting_for ?? (task.status !== "COMPLETED" && task.reason);
	const effort = [check?.tries && check.tries > 1 && `${check.tries} tries`,
		task.candidates > 1 && `${task.candidates} candidates`].filter(Boolean).join(", ");
	return h("tr", { key: task.id },
		h("th", { scope: "row" },
			h("div", { class: "title" }, taskLink(run, task), h("span", { class: "clipped" }, task.task)),
			why && h("small", { class: "clipped" }, why)),
		h("td", {}, badge(stateOf(task))),
		h("td", { class: "minor" }, h("bdi", {}, task.member)),
		h("td", {}, check?.status && badge(check.status), h("small", {}, effort)),
		h("td", { class: "minor" }, task.files_changed),
		h("td", {}, !!task.tokens_used && [h("span", { class: "minor" }, count(task.tokens_used)),
			!!task.cost && h("small", {}, `cost ${money(task.cost)}`)]),
		h("td", { class: "minor" }, !!task.elapsed_secs && duration(task.elapsed_secs)));
}

/**
 * @param {string} run
 * @param {Task} task
 */
const taskLink = (run, task) =>
	h("button", { type: "button", class: "link", key: task.id, "aria-label": `Open task ${task.id}`,
		onclick: () => readTask(run, task.id) }, task.id);

/** @param {RunDetail} run */
function mergeQueue(run) {
	const merging = run.tasks.filter((task) => task.detail === "merging");
	const redone = run.tasks.filter((task) => task.conflicts && task.detail !== "merging");
	const merged = run.tasks.filter((task) => task.merged)
		.map((task) => ({ task, at: Date.parse(task.ended_at ?? "") }))
		.sort((a, b) => b.at - a.at).map(({ task }) => task);
	if (!run.merges || !(merging.length + redone.length + merged.length)) return null;
	const stage = (/** @type {string} */ name, /** @type {TaskRow[]} */ all) => {
		const [tasks, more] = firstOf(`${name} of ${run.run_id}`, all, 12, "tasks");
		return all.length > 0 &&
			fact(name, h("div", { class: "ids" }, tasks.map((t) => taskLink(run.run_id, t)), more));
	};
	return h("div", { class: "merges", role: "group", "aria-label": "Merge queue", key: "queue" },
		h("h3", {}, "Merge queue ", h("small", {}, plural(merged.length, "task"), " merged",
			run.gated && ". Each merge must pass the run's check.")),
		h("dl", { class: "facts" },
			stage("Being merged", merging), stage("Being redone after a conflict", redone),
			stage("Merged, latest first", merged)));
}
