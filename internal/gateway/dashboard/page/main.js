// The page's state, and the loop that keeps it current.

import { actions, said } from "./act.js";
import { call, LoggedOut, logIn, logOut, Refusal, reason, second, sleep } from "./api.js";
import { choice, choices, choose } from "./choices.js";
import { closeDialog, updateDialog } from "./dialog.js";
import { h, render } from "./dom.js";
import { followGraph } from "./graph.js";
import { guarded } from "./guard.js";
import { inbox, needsOf } from "./inbox.js";
import { doubtRun, look } from "./look.js";
import { awayNotice, button, code, empty } from "./parts.js";
import { sidebar } from "./server.js";
import { teamView } from "./team.js";

/**
 * place is the team or the run in the address, or "" for what needs the operator.
 * @type {{overview?: Overview, attention?: Attention, gpus?: GPUs, place?: string, shown?: Shown, missing?: string,
 *   away?: boolean, loggedOut?: string}}
 */
let state = {};
let waiting = new AbortController();
/** @type {string | undefined} */
let drawnPlace;

/** How long the last refresh kept the daemon busy, in milliseconds. */
let effort = 0;

/** How long a refresh may take, in milliseconds, before the page says that it is out of date. */
const overdueAfter = 4000;

function draw() {
	guarded(drawPage);
	if (drawnPlace !== undefined && drawnPlace !== state.place) {
		scrollTo(0, 0);
		document.querySelector("main")?.focus({ preventScroll: true });
	}
	drawnPlace = state.place;
	followGraph();
	updateDialog(state.shown, !!state.away);
}

function drawPage() {
	const { overview, attention, shown } = state;
	const app = /** @type {Element} */ (document.getElementById("app"));
	const needs = overview && attention ? needsOf(overview, attention) : [];
	const total = needs.length + (attention?.unlisted ?? 0);
	document.title = total ? `(${total}) navrad` : "navrad";
	if (state.loggedOut) {
		const advice = h("p", {}, "Run ", code("navrad dashboard"), " on the host, and open the link that it prints.");
		return render(app, banner(0),
			h("main", { class: "alone", key: "login" }, h("h1", {}, "Log in"), h("p", {}, state.loggedOut), advice));
	}
	render(app, banner(total),
		awayNotice(state.away),
		overview && attention && [
			h("main", { tabindex: -1 }, shown ? teamView(shown, overview, attention)
				: state.missing ? empty(state.missing) : inbox(overview, attention)),
			sidebar(overview, needs, state.gpus, shown?.team.team_id),
		],
		said());
}

/** @param {number} needs */
function banner(needs) {
	const home = { href: "#", "aria-current": state.place === "" && "page", onclick: () => choose("menu", false) };
	return h("header", { class: "banner" },
		h("img", { src: "icon.svg", alt: "", width: 22, height: 22 }), h("strong", {}, "navrad"),
		state.overview && [h("a", home, "Needs you", needs > 0 && [" ", h("span", { class: "badge wary" }, needs)]),
			button("Teams", "", showTeams, "quiet")],
		h("span", { class: "gap" }),
		button("Theme", "", switchTheme, "quiet"),
		!state.loggedOut && button("Log out", "", () => logOut().finally(wake), "quiet"));
}

/** On a narrow screen, the list of teams takes the place of the page. */
function showTeams() {
	choose("menu", !choice("menu", false));
	/** @type {HTMLElement | null} */ (document.querySelector("aside nav"))?.focus();
}

function switchTheme() {
	const root = document.documentElement.dataset;
	const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
	root.theme = dark ? "light" : "dark";
	localStorage.setItem("navrad-theme", root.theme);
}

/** Waits for an event, or for a second, since clocks and meters move without one. */
async function refresh() {
	if (location.hash.startsWith("#login=")) {
		const given = location.hash.slice("#login=".length);
		history.replaceState(null, "", location.pathname);
		await logIn(given).catch((error) => { state.loggedOut = reason(error); });
	}
	const hurry = !state.overview || waiting.signal.aborted;
	waiting = new AbortController();
	const overview = await call("overview",
		{ after: state.overview?.revision, timeout: hurry ? 0 : second }, waiting.signal);
	const began = performance.now();
	const place = location.hash.slice(1);
	const [attention, found] = await Promise.all([call("attention", {}),
		place ? look(place, state.shown).then((shown) => ({ shown }), absent) : {}]);
	effort = performance.now() - began;
	state = { overview, attention, place, ...found, gpus: state.gpus };
	call("gpus", {}).then((gpus) => { state.gpus = gpus; }, () => {});
}

/** @param {unknown} error */
function absent(error) {
	if (!(error instanceof Refusal) || error instanceof LoggedOut) throw error;
	return { missing: error.message };
}

const wake = () => waiting.abort();
addEventListener("hashchange", wake);
addEventListener("hashchange", closeDialog);
addEventListener("resize", followGraph);
document.addEventListener("visibilitychange", wake);
choices.addEventListener("change", draw);
actions.addEventListener("done", doubtRun);
actions.addEventListener("done", wake);
document.documentElement.dataset.theme = localStorage.getItem("navrad-theme") ?? "";

function showAway() {
	state.away = true;
	draw();
}

for (;;) {
	const overdue = setTimeout(showAway, overdueAfter);
	try {
		await refresh();
	} catch (error) {
		if (error instanceof LoggedOut) {
			state = { loggedOut: state.loggedOut ?? error.message };
			closeDialog();
		} else if (!waiting.signal.aborted) {
			state.away = true;
		}
	}
	clearTimeout(overdue);
	queueMicrotask(draw); // apart, so that no fault in a view can end this loop
	const busyRest = Math.min(Math.max(3 * effort, 250), 2000); // the teams have first call on the daemon
	const rest = document.hidden || state.loggedOut ? 10_000 : state.away ? 2000 : busyRest;
	if (!waiting.signal.aborted) await Promise.race([sleep(rest),
		new Promise((resolve) => { waiting.signal.onabort = resolve; })]);
}
