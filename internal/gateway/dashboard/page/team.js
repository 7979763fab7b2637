// One team: its budget, run, teammates, timeline and blackboard.

import { act } from "./act.js";
import { readTeammateChange } from "./change.js";
import { firstOf, fold } from "./choices.js";
import { h, printable } from "./dom.js";
import { control } from "./guard.js";
import { asks } from "./inbox.js";
import { badge, button, bytes, code, count, duration, empty, gauge, label, money, section, table } from "./parts.js";
import { readEntry, readResult } from "./reader.js";
import { runView } from "./run.js";
import { tellButton } from "./steer.js";
import { legend, timeline } from "./timeline.js";
import { readTranscript } from "./transcript.js";

/** The operations that give a teammate a private workspace. */
const changing = ["write", "edit", "delete", "git.commit", "exec"];

/**
 * @param {Shown} shown
 * @param {Overview} overview
 * @param {Attention} attention
 */
export function teamView(shown, overview, attention) {
	const { team, run } = shown;
	const id = team.team_id;
	const isOurs = (/** @type {{team_id: string}} */ ask) => ask.team_id === id;
	const [entries, moreEntries] = firstOf(`entries of ${id}`, team.entries, 10, "entries");
	return h("div", { key: id },
		heading(team, overview.teams.find(isOurs)?.lead),
		asks(overview.pending.filter(isOurs), attention.questions.filter(isOurs)),
		run && runView(run, team),
		teammates(shown),
		section("Timeline", legend(), team.timeline.length ? timeline(team)
			: empty("Each task that a teammate is given appears here.")),
		section("Blackboard",
			team.blackboard_entries > team.entries.length &&
				h("small", {}, `the latest ${team.entries.length} of ${team.blackboard_entries}`),
			entries.length ? table(["Key", "Author", "Label", "Size", "Actions"], entries.map((e) => entry(id, e)))
				: empty("Nothing is published. Teammates share findings with ", code("team_bb_publish"), "."),
			moreEntries));
}

/**
 * @param {TeamDetail} team
 * @param {string | undefined} lead
 */
function heading(team, lead) {
	const { budget, team_id: id } = team;
	const shutDown = () => confirm(`Shut down ${id}, with its subteams? Results stay readable.`) &&
		act("stop", id, `${id} is shut down.`);
	return h("header", { class: "heading team" },
		h("div", {}, h("h1", {}, h("bdi", {}, team.name), " ", badge(team.state)),
			h("small", {}, id, lead && `, led by ${lead}`, team.description && `. ${team.description}`)),
		h("div", {}, h("small", {}, "Tokens"), gauge("The team's tokens", team.tokens_used, budget.max_tokens, count)),
		!!(team.cost || budget.max_cost) && h("div", {},
			h("small", {}, team.cost_incomplete ? "Cost, at least" : "Cost"),
			budget.max_cost ? gauge("The team's cost", team.cost, budget.max_cost, money)
				: h("div", {}, money(team.cost))),
		h("div", {}, h("small", {}, "Time"),
			gauge("The team's time", team.elapsed_secs, budget.timeout_secs, duration)),
		team.state !== "shut_down" && control("Shut down", id, id, shutDown, "danger"));
}

/**
 * Lists those that have failed first. In a large team, those at work come next.
 * @param {Shown} shown
 */
function teammates(shown) {
	const { members, removed, team_id: id } = shown.team;
	const atFirst = 10;
	const rank = (/** @type {Member} */ m) =>
		(m.status === "failed" ? 0 : m.detail && members.length > atFirst ? 1 : 2);
	const [listed, more] = firstOf(`teammates of ${id}`, members.toSorted((a, b) => rank(a) - rank(b)), atFirst,
		"teammates");
	const failed = members.filter((m) => m.status === "failed").length;
	return section("Teammates", failed > 0 && h("span", { class: "badge bad" }, `${failed} failed`),
		listed.length ? table(["Name", "State", "Model", "Label", "Memory", "CPU", "Tokens", "Actions"],
			listed.map((m) => teammate(m, shown)))
			: empty("Nobody is in it. The lead adds teammates with ", code("team_add"), "."),
		more,
		removed.length > 0 && fold(`removed from ${id}`, `Removed teammates (${removed.length})`, () => {
			const [targets, rest] = firstOf(`removed listed of ${id}`, removed, 50, "removed teammates");
			return [table(["Name", "Actions"], targets.map(removedTeammate)), rest];
		}));
}

/** @param {Teammate} target */
function removedTeammate(target) {
	const about = `of ${target.teammate}, removed`;
	return h("tr", { key: String(target.teammate_id) },
		h("th", { scope: "row" }, h("bdi", {}, target.teammate), h("small", {}, `teammate id ${target.teammate_id}`)),
		h("td", {}, h("div", { class: "actions" }, button("Transcript", about, () => readTranscript(target)),
			button("Result", about, () => readResult(target)),
			button("Changes", about, () => readTeammateChange(target)))));
}

/**
 * @param {Member} m
 * @param {Shown} shown
 */
function teammate(m, { team, cpus }) {
	const target = { team: team.team_id, teammate: m.name, teammate_id: team.ids[m.name] };
	const usage = Object.hasOwn(team.usage, m.name) && team.usage[m.name];
	const cpu = cpus.get(m.name);
	const signal = (/** @type {string} */ name) =>
		act("signal", { ...target, signal: name }, `Sent ${name} to ${m.name}.`);
	const terminate = () => confirm(`Terminate ${printable(m.name)}? What it has done so far is kept.`) &&
		signal("terminate");
	const working = m.status === "working";
	const paused = m.detail === "paused" || m.detail === "pausing";
	const unmeasured = (/** @type {string | undefined} */ limit) =>
		h("small", {}, !working ? "–" : limit ? `limit ${limit}` : "no limit");
	return h("tr", { key: String(target.teammate_id) },
		h("th", { scope: "row" }, h("bdi", {}, m.name), h("small", {}, m.team ? `team ${m.team}` : m.persona)),
		h("td", {}, badge(m.detail ?? m.status),
			h("small", {}, paused && !working && `${m.status} `, m.reason, !!m.backlog && ` ${m.backlog} more to do`)),
		h("td", {}, m.model, h("small", {}, m.agent && `${m.agent}, `, m.mode)),
		h("td", {}, label(m.label)),
		h("td", { class: "minor" }, usage
			? gauge(`Memory of ${m.name}`, usage.memory_bytes, m.limits.memory_bytes, bytes)
			: unmeasured(m.limits.memory_bytes ? bytes(m.limits.memory_bytes) : undefined)),
		h("td", { class: "minor" }, cpu !== undefined ? gauge(`CPUs of ${m.name}`, cpu, m.limits.cpus,
			(n) => String(Number(n.toFixed(2)))) : unmeasured(m.limits.cpus?.toString())),
		h("td", { class: "minor" }, gauge(`Tokens of ${m.name}`, m.tokens_used, team.budget.max_tokens, count),
			!!m.cost && h("small", {}, `cost ${money(m.cost)} `), m.tokens_estimated && h("small", {}, "estimated")),
		h("td", {}, h("div", { class: "actions" },
			m.status !== "idle" && button("Transcript", `of ${m.name}`, () => readTranscript(target)),
			["done", "failed"].includes(m.status) && button("Result", `of ${m.name}`, () => readResult(target)),
			m.status !== "idle" && m.operations?.some((o) => changing.includes(o)) &&
				button("Changes", `of ${m.name}`, () => readTeammateChange(target)),
			working && tellButton(m.name, target),
			paused && control("Resume", m.name, target, () => signal("resume")),
			!paused && working && !m.team && control("Pause", m.name, target, () => signal("pause")),
			working && control("Terminate", m.name, target, terminate, "danger"))));
}

/**
 * @param {string} team
 * @param {Entry} e
 */
const entry = (team, e) =>
	h("tr", { key: e.key }, h("th", { scope: "row" }, code(e.key)),
		h("td", {}, h("bdi", {}, e.author)), h("td", {}, label(e.label, e.released)),
		h("td", {}, bytes(e.size)), h("td", {},
			h("div", { class: "actions" }, button("Read", e.key, () => readEntry({ team, key: e.key })))));
