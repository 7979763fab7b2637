// What concerns the whole server: its teams and its load.

import { choice, choose, filters, firstOf, fold } from "./choices.js";
import { h } from "./dom.js";
import { bytes, code, empty, gauge, section, tone, words } from "./parts.js";

/**
 * @param {Overview} overview
 * @param {Need[]} needs
 * @param {GPUs | undefined} gpus
 * @param {string | undefined} current
 */
export function sidebar(overview, needs, gpus, current) {
	return h("aside", { class: choice("menu", false) && "open" },
		teamList(overview.teams, needs, current),
		section("Server", h("small", {}, overview.mode),
			load("At work", gauge("Attempts at work", overview.slots, overview.max_parallel, String), overview.queued),
			load("Sandboxes", gauge("Sandboxes", overview.sandboxes, overview.max_sandboxes, String)),
			overview.notes && fold("limits", "Not all limits hold here",
				() => overview.notes?.map((note) => h("p", {}, note)))),
		section("Model queues", null, overview.models.length
			? overview.models.map((m) =>
				load(m.model, gauge(`Requests to ${m.model}`, m.busy, m.parallel, String), m.waiting))
			: empty("No model is known. Add one under ", code("[models]"), ", or start Ollama.")),
		(gpus?.gpus || gpus?.problem) &&
			section("GPUs", null, gpus.problem && empty(gpus.problem), gpus.gpus?.map((gpu) => [
			load(gpu.name, gpu.percent !== null && h("span", { class: "gauge" }, `${gpu.percent}% busy`,
				h("progress", { "aria-label": gpu.name, max: 100, value: gpu.percent }))),
			gpu.used_mib !== null && load("Memory",
				gauge(`Memory of ${gpu.name}`, gpu.used_mib, gpu.total_mib ?? 0, (n) => bytes(n * 2 ** 20))),
		])));
}

/**
 * @param {string} name
 * @param {Child} meter
 * @param {number} [queued]
 */
const load = (name, meter, queued) =>
	h("div", { class: "load" }, h("span", {}, name, !!queued && h("small", {}, `${queued} waiting`)), meter);

/**
 * @param {Overview["teams"]} all
 * @param {Need[]} needs
 * @param {string | undefined} current
 */
function teamList(all, needs, current) {
	const marks = Map.groupBy(needs, (need) => need.team);
	const needy = all.filter((team) => marks.has(team.team_id));
	const filter = choice("teams", "All");
	const [teams, more] = firstOf("teams shown",
		filter === "All" ? all : needy.map((team) => ({ ...team, depth: 0 })), 100, "teams");
	return h("nav", { "aria-label": "Teams", tabindex: -1 }, h("h2", {}, "Teams"),
		all.length > 1 && filters("teams", filter, [["All", all.length], ["Need you", needy.length]]),
		teams.length ? tree(teams, 0, marks, current) : empty(all.length ? "None needs you." : "None yet."), more);
}

/**
 * Takes the teams at one depth, with their subteams, from the front of a list.
 * @param {Overview["teams"]} teams
 * @param {number} depth
 * @param {Map<string, Need[]>} marks
 * @param {string | undefined} current
 * @returns {Element}
 */
function tree(teams, depth, marks, current) {
	const items = [];
	while (teams[0]?.depth === depth) {
		const [team] = teams.splice(0, 1);
		const run = team.run_status && `${team.run_id} ${words(team.run_status)}`;
		const doing = team.working || (team.state === "open" && !run)
			? `${team.working} of ${team.teammates} working` : run ?? words(team.state);
		const kinds = Map.groupBy(marks.get(team.team_id) ?? [], (need) => need.kind);
		const link = h("a", {
			href: `#${team.team_id}`, "aria-current": team.team_id === current && "page",
			onclick: () => choose("menu", false),
		}, h("span", { class: `dot ${tone(team.working ? team.state : team.run_status ?? "")}` }),
		h("b", {}, team.name), h("small", {}, `${team.team_id}, ${doing}`),
		kinds.size > 0 && h("span", { class: "marks" }, [...kinds].map(([kind, { length }]) =>
			h("span", { class: `badge ${tone(kind)}` }, kind, length > 1 && ` ×${length}`))));
		items.push(h("li", { key: team.team_id }, link,
			teams[0]?.depth > depth && tree(teams, depth + 1, marks, current)));
	}
	return h("ul", {}, items);
}
