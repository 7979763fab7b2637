// A team's attempts on one clock, each split by what it was waiting for.

import { choice, showMore } from "./choices.js";
import { h } from "./dom.js";
import { duration, runOf, tone } from "./parts.js";
import { readTranscript } from "./transcript.js";

const kinds = { queue: "queued", start: "starting", model: "model", tool: "tools" };

export const legend = () =>
	h("div", { class: "legend" },
		Object.entries(kinds).map(([kind, name]) => h("small", {}, h("span", { class: `swatch ${kind}` }), name)));

/** @param {string} team */
export const lanesWanted = (team) => choice(`lanes of ${team}`, 20);

/** @param {TeamDetail} team */
export function timeline(team) {
	const all = team.timeline.flatMap((lane) => lane.spans ?? []);
	const from = all.reduce((least, span) => Math.min(least, span.from), Date.parse(team.at));
	const length = all.reduce((most, span) => Math.max(most, span.to - from), 1);
	const share = (/** @type {number} */ ms) => `${((100 * ms) / length).toFixed(3)}%`;
	return h("div", { class: "timeline" },
		team.timeline.map(({ id, teammate, removed, job, state, spans = [] }) => {
			const totals = Object.entries(kinds).map(([kind, name]) => {
				const ms = spans.reduce((sum, span) => sum + (span.kind === kind ? span.to - span.from : 0), 0);
				return `${name} ${duration(ms / 1000)}`;
			}).join(", ");
			const target = { team: team.team_id, teammate, teammate_id: id.member, attempt: id.number };
			const open = () => readTranscript(target);
			const which = [runOf(job), removed && "removed"].filter(Boolean).map((word) => `, ${word}`).join("");
			const task = job?.match(/\/task:(.*):\d+$/)?.[1];
			const about = `Attempt ${id.number} of ${teammate}${which}, ${state}: ${totals}`;
			return h("button",
				{ type: "button", key: JSON.stringify(id), onclick: open, title: totals, "aria-label": about },
				h("span", {}, h("span", { class: `dot ${tone(state)}` }),
					h("bdi", {}, teammate), h("small", {}, ` #${id.number}${task ? `, ${task}` : ""}${which}`)),
				h("svg", { height: 14, width: "100%" }, spans.map((span) =>
					h("rect", { class: span.kind, x: share(span.from - from),
						width: share(span.to - span.from), height: 14 }))));
		}),
		h("div", { class: "axis", key: "axis" }, h("small", {}, `from ${new Date(from).toLocaleTimeString()}`),
			[0.25, 0.5, 0.75, 1].map((part) => h("small", {}, duration((part * length) / 1000)))),
		showMore(`lanes of ${team.team_id}`, lanesWanted(team.team_id), team.attempts, "attempts"));
}
