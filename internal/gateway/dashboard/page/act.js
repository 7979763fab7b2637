// Doing something for the operator, and saying how that went.

import { call, Refusal } from "./api.js";
import { choice, choose } from "./choices.js";
import { h } from "./dom.js";

/** Fires "done" when the daemon's state may have been changed. */
export const actions = new EventTarget();

let timer = 0;

/** @param {string} text */
function say(text) {
	choose("said", text);
	clearTimeout(timer);
	timer = window.setTimeout(choose, 8000, "said", "");
}

export const said = () => h("p", { role: "status", class: "said", key: "said" }, choice("said", ""));

/**
 * Returns the daemon's answer, or undefined if it failed.
 * @template {keyof Answers} Verb
 * @param {Verb} verb
 * @param {unknown} request
 * @param {string} done what to say if it worked
 */
export async function act(verb, request, done) {
	try {
		const answer = await call(verb, request);
		say(done);
		return answer;
	} catch (error) {
		say(error instanceof Refusal ? error.message : "navrad did not answer, so this may or may not have been done.");
		return undefined;
	} finally {
		actions.dispatchEvent(new Event("done"));
	}
}
