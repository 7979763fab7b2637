// Fetching the team and the run on show, without what the last look already gave.

import { call } from "./api.js";
import { hasEnded } from "./parts.js";
import { lanesWanted } from "./timeline.js";

/** How long a run that has ended is taken to be unchanged, in milliseconds. It can be released, or carried on. */
const endedRunAge = 10_000;

let runReadAt = 0;

/** Has the next look read the run again, even if it has ended. */
export function doubtRun() {
	runReadAt = 0;
}

/**
 * @param {string} id a team's, for it and its latest run, or a run's
 * @param {Shown | undefined} last
 * @returns {Promise<Shown>}
 */
export async function look(id, last) {
	let run = id.startsWith("run-") ? await lookAtRun(id, last?.run) : undefined;
	const teamID = run?.team_id ?? id;
	const before = last?.team.team_id === teamID ? last.team : undefined;
	const team = await lookAtTeam(teamID, before);
	if (!run && team.run_id) run = await lookAtRun(team.run_id, last?.run);
	return { team, run, cpus: before ? cpusBetween(before, team) : new Map() };
}

/**
 * @param {string} id
 * @param {RunDetail | undefined} shown
 */
async function lookAtRun(id, shown) {
	const last = shown?.run_id === id ? shown : undefined;
	if (last && hasEnded(last.status) && Date.now() - runReadAt < endedRunAge) return last;
	runReadAt = Date.now();
	const run = await call("run-detail", { run: id, since: last?.cursor });
	if (!run.changes || !last) return run;
	const tasks = new Map([...last.tasks, ...run.tasks].map((task) => [task.id, task]));
	const { objective, check_command } = last;
	return { objective, check_command, ...run, tasks: [...tasks.values()] };
}

/**
 * @param {string} id
 * @param {TeamDetail | undefined} last
 * @returns {Promise<TeamDetail>}
 */
async function lookAtTeam(id, last) {
	const known = new Map(last?.timeline.map((lane) => [JSON.stringify(lane.id), lane.spans]));
	// An attempt's end is stored a moment after it happened.
	const since = last && new Date(Date.parse(last.at) - 5000);
	const team = await call("team-detail", { team: id, since, lanes: lanesWanted(id) });
	const isNew = (/** @type {Lane} */ lane) => !lane.spans && !known.has(JSON.stringify(lane.id));
	if (last && team.timeline.some(isNew)) return lookAtTeam(id, undefined); // older attempts have come into view
	for (const lane of team.timeline) lane.spans ??= known.get(JSON.stringify(lane.id));
	return team;
}

/**
 * @param {TeamDetail} before
 * @param {TeamDetail} now
 */
function cpusBetween(before, now) {
	const secs = (Date.parse(now.at) - Date.parse(before.at)) / 1000;
	return new Map(Object.entries(now.usage).filter(([name]) => Object.hasOwn(before.usage, name))
		.map(([name, usage]) => [name, Math.max(usage.cpu_secs - before.usage[name].cpu_secs, 0) / secs]));
}
