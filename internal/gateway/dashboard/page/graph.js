// A run's tasks, each in a column to the right of all that it depends on.

import { h } from "./dom.js";
import { empty, stateOf, tone, words } from "./parts.js";
import { readTask } from "./task.js";

const [width, height, across, down] = [160, 46, 200, 56];
const maxTasks = 40;

/** The node that was last scrolled to. */
let followed = "";

/**
 * @param {Task[]} tasks
 * @returns {Map<string, {x: number, y: number}>}
 */
function layOut(tasks) {
	const needs = new Map(tasks.map((task) => [task.id, task.depends_on ?? []]));
	/** @type {Map<string, number>} */
	const columns = new Map();
	/** @type {(id: string) => number} */
	const column = (id) => {
		if (!columns.has(id)) {
			columns.set(id, 0); // a plan's cycles stay on the board, blocked
			columns.set(id, Math.max(-1, ...(needs.get(id) ?? []).filter((need) => needs.has(need)).map(column)) + 1);
		}
		return columns.get(id) ?? 0;
	};
	// A task stands just before the first that needs it, so that its arrow passes behind no other.
	const needers = Map.groupBy([...needs].flatMap(([id, all]) => all.map((need) => ({ id, need }))), (e) => e.need);
	for (const id of [...needs.keys()].sort((a, b) => column(b) - column(a))) {
		const next = needers.get(id)?.map((edge) => column(edge.id));
		if (next) columns.set(id, Math.max(column(id), Math.min(...next) - 1));
	}
	const stacks = Map.groupBy(needs.keys(), column);
	const leftmost = Math.min(...stacks.keys());
	const tallest = Math.max(...[...stacks.values()].map((ids) => ids.length));
	return new Map([...stacks].flatMap(([n, ids]) =>
		ids.map((id, row) =>
			[id, { x: 2 + (n - leftmost) * across, y: 2 + (row + Math.min((tallest - ids.length) / 2, 3)) * down }])));
}

/**
 * @param {string} text
 * @param {number} n
 */
const cut = (text, n) => ([...text].length > n ? `${[...text].slice(0, n - 1).join("")}…` : text);

/**
 * Draws the tasks around one, if any of them waits for another.
 * @param {RunDetail} run
 * @param {TaskRow | undefined} focus
 */
export function graph(run, focus) {
	if (!focus) return null;
	const first = Math.max(Math.min(run.tasks.indexOf(focus) - maxTasks / 2, run.tasks.length - maxTasks), 0);
	const tasks = run.tasks.slice(first, first + maxTasks);
	if (!tasks.some((task) => task.depends_on)) return null;
	const places = layOut(tasks);
	const at = (/** @type {string} */ id) => places.get(id) ?? { x: 0, y: 0 };
	const edges = tasks.flatMap((task) => (task.depends_on ?? []).filter((need) => places.has(need)).map((need) => {
		const [a, b] = [at(need), at(task.id)];
		const bend = b.x - (across - width) / 2;
		const fromY = a.y + height / 2;
		const toY = b.y + height / 2;
		const curve = `C${bend} ${fromY} ${bend} ${toY} ${b.x} ${toY}`;
		return h("path", { d: `M${a.x + width} ${fromY}H${b.x - across + width}${curve}` });
	}));
	const nodes = tasks.map((task) => {
		const state = stateOf(task);
		const after = task.depends_on ? `, after ${task.depends_on.join(", ")}` : "";
		const about = `Task ${task.id}, ${words(state)}${after}: ${task.task}`;
		return h("g", {
			key: task.id, class: tone(state), role: "button",
			"data-focus": task === focus && `${run.run_id} ${task.id}`,
			transform: `translate(${at(task.id).x} ${at(task.id).y})`, onclick: () => readTask(run.run_id, task.id),
		}, h("title", {}, about), h("rect", { width, height, rx: 7 }),
		h("text", { x: 12, y: 20 }, cut(task.id, 16)),
		h("text", { x: 12, y: 37, class: "minor" }, cut(`${words(state)}, ${task.member || "anyone"}`, 23)));
	});
	const corners = [...places.values()];
	const size = { width: Math.max(...corners.map((p) => p.x)) + width + 2,
		height: Math.max(...corners.map((p) => p.y)) + height + 2 };
	return [h("div", { class: "scroll graph", key: "graph" }, h("svg", size, edges, nodes)),
		run.tasks.length > maxTasks &&
			empty(`The graph has tasks ${first + 1} to ${first + maxTasks} of ${run.tasks.length}.`)];
}

/** Brings the task that most needs a look into view, once. The reader may then scroll away from it. */
export function followGraph() {
	const node = document.querySelector("[data-focus]");
	const frame = node?.closest(".graph");
	const name = node ? `${node.getAttribute("data-focus")} ${frame?.clientWidth}` : "";
	if (node && frame && name !== followed) {
		const [inner, outer] = [node.getBoundingClientRect(), frame.getBoundingClientRect()];
		frame.scrollBy(inner.x - outer.x - (outer.width - inner.width) / 2,
			inner.y - outer.y - (outer.height - inner.height) / 2);
	}
	followed = name;
}
