// What a teammate and its model said, with each tool's answer under its call. The daemon audits each read.

import { call, second } from "./api.js";
import { choice, choose, filters, firstOf, fold } from "./choices.js";
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { button, count, duration, empty, money, plural, text } from "./parts.js";
import { readResult } from "./reader.js";

/** @typedef {{id?: string, name: string, arguments: string, answer?: string, unread?: boolean}} Use */
/** @typedef {{told: Message[], turn: Turn, uses: Use[]}} Step One model call. */

/** @param {Teammate} target */
export function readTranscript(target) {
	/** @type {Turn[]} */
	let turns = [];
	let { attempt } = target;
	openDialog(`Transcript of ${target.teammate}`, async (show, signal) => {
		for (let timeout = 0, ended = false; !ended; timeout = 20 * second) {
			const page = await call("transcript", { ...target, attempt, after: turns.length, timeout }, signal);
			({ attempt, ended } = page);
			turns = turns.concat(page.turns ?? []);
			const steps = pairCalls(turns);
			show(() => ({
				facts: [h("small", {}, `attempt ${attempt}`),
					page.ended && button("Result", "", () => readResult({ ...target, attempt }))],
				body: transcriptView(steps, page, `transcript ${target.teammate_id} ${attempt}`),
			}));
		}
	});
}

/**
 * Gives each answer to the call that it belongs to. A request that failed is sent again, answers and all.
 * An answer is unread if the attempt ended before the model could reply to it.
 * @param {Turn[]} turns
 * @returns {Step[]}
 */
function pairCalls(turns) {
	/** @type {Use[]} */
	let latest = [];
	return turns.map((turn) => {
		const told = (turn.sent ?? []).filter((message) => {
			const same = message.role === "tool" ? latest.filter((use) => use.id === message.tool_call_id) : [];
			const use = same.find((each) => each.answer === undefined) ?? same[0];
			if (use) Object.assign(use, { answer: message.content, unread: !turn.model });
			return !use;
		});
		const uses = (turn.reply?.tool_calls ?? []).map(({ id, function: f }) => ({ id, ...f }));
		if (uses.length) latest = uses;
		return { told, turn, uses };
	});
}

/**
 * Goes by how agents, and the tools of the task board, word a refusal.
 * @param {Use} use
 */
const isRefused = ({ answer = "" }) => /^(Error: |<tool_use_error>|\{"action":"[^"]*",[^\n]*"ok":false)/.test(answer);

/** @param {Use} use */
const exitCode = ({ name, answer }) =>
	(name.endsWith("exec_run") ? Number(answer?.match(/^\{[^\n]*"exit_code":\s*(-?\d+)/)?.[1] ?? 0) : 0);

/**
 * @param {Step[]} steps
 * @param {Transcript} page
 * @param {string} key
 */
function transcriptView(steps, { ended, ending }, key) {
	const uses = steps.flatMap((step) => step.uses);
	const filter = String(choice(key, "Tool calls"));
	const views = steps.map((step, i) => ({ step, key: `${key} ${i}` }))
		.filter(({ step }) => filter !== "Refused" || step.uses.some(isRefused));
	const [shown, more] = firstOf(`${key} steps`, views, 500, "model calls");
	return [
		h("div", { class: "summary" },
			filters(key, filter, [["Tool calls", uses.length], ["Refused", uses.filter(isRefused).length]]),
			h("small", {}, plural(steps.filter((step) => step.turn.model).length, "model call"), ", ",
				`${count(steps.reduce((sum, step) => sum + step.turn.usage.total_tokens, 0))} tokens`)),
		shown.map((view) => stepView(view.step, view.key, filter === "Refused")), more,
		ended ? [h("h3", {}, "The attempt ended"), text(ending)]
			: empty("It is still at work. Each reply appears as it ends."),
	];
}

/**
 * A turn with no model had no reply, and the attempt's ending says why.
 * @param {Step} step
 * @param {string} key
 * @param {boolean} onlyRefused
 */
function stepView({ told, turn, uses }, key, onlyRefused) {
	const calls = uses.map((use, i) => (!onlyRefused || isRefused(use)) && useView(use, `${key} call ${i}`));
	if (onlyRefused) return h("div", { key }, calls);
	const facts = [turn.model, `${count(turn.usage.total_tokens)} tokens`, turn.cost && `cost ${money(turn.cost)}`,
		duration(turn.latency_ms / 1000)].filter(Boolean).join(", ");
	const reasoning = turn.reply?.reasoning_content;
	return h("div", { key },
		told.map((message, i) => (message.role === "system"
			? fold(`${key} told ${i}`, "Instructions", () => text(message.content))
			: message.content && [h("h3", {}, message.role === "user" ? "It was told" : message.role),
				longText(message.content, `${key} told ${i}`)])),
		reasoning && fold(`${key} reasoning`, "Reasoning", () => text(reasoning)),
		turn.reply?.content && [h("h3", { class: "reply" }, "It said ", h("small", {}, facts)),
			longText(turn.reply.content, `${key} reply`)],
		turn.model && turn.error && [h("h3", {}, "The model call failed"), text(turn.error)],
		calls.length > 0 && h("div", { title: facts }, calls));
}

/**
 * @param {Use} use
 * @param {string} key
 */
function useView(use, key) {
	const [refused, status] = [isRefused(use), exitCode(use)];
	const heading = [h("b", {}, use.name), h("code", { class: "clipped" }, use.arguments.slice(0, 200)),
		refused && h("span", { class: "badge bad" }, "refused"),
		!!status && h("span", { class: "badge wary" }, `exit ${status}`),
		use.answer === undefined && h("small", {}, "no answer")];
	return fold(key, heading, () => [
		use.arguments.length > 30 && longText(readable(use.arguments), `${key} arguments`),
		use.answer !== undefined && [h("h3", {}, "Answer"), longText(use.answer, `${key} answer`)],
	], { open: refused || use.unread, style: refused ? "call refused" : "call" });
}

/**
 * Lays a call's arguments out by name, so that a file's content reads as it is.
 * @param {string} json
 */
function readable(json) {
	try {
		const show = (/** @type {unknown} */ value) => (typeof value === "string" ? value : JSON.stringify(value));
		return Object.entries(JSON.parse(json)).map(([name, value]) => `${name}: ${show(value)}`).join("\n");
	} catch {
		return json; // a model can write anything
	}
}

/**
 * Shows the start of a text, and the rest when asked.
 * @param {string} whole
 * @param {string} key
 */
function longText(whole, key) {
	const start = whole.slice(0, 1500).split("\n", 14).join("\n").toWellFormed();
	if (whole.length - start.length < 200 || choice(key, false)) return text(whole);
	const lines = plural(whole.split("\n").length, "line");
	return [text(`${start}…`), h("p", { class: "more" }, button(`Show all ${lines}`, "", () => choose(key, true)))];
}
