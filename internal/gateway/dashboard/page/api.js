// Calls to the daemon, under the login that this browser holds.

const stored = "navrad-session";

/** The daemon's own no, as against its absence. */
export class Refusal extends Error {}

export class LoggedOut extends Refusal {}

/** A Go duration. */
export const second = 1e9;

/** The seconds after which a call is given up, since a connection can die without a word. */
const patience = (/** @type {string} */ verb) => (["change", "stop", "retry"].includes(verb) ? 360 : 40);

/**
 * @template {keyof Answers} Verb
 * @param {Verb} verb
 * @param {unknown} request
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Verb]>}
 */
export async function call(verb, request, signal) {
	const headers = { Authorization: `Bearer ${localStorage.getItem(stored)}` };
	const timeout = AbortSignal.timeout(patience(verb) * 1000);
	const response = await fetch(`api/${verb}`, {
		method: "POST", headers, body: JSON.stringify(request),
		signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
	});
	if (response.ok) return response.json();
	const Kind = { 400: Refusal, 401: LoggedOut }[response.status] ?? Error;
	throw new Kind((await response.text()).trim());
}

/** @param {string} code */
export async function logIn(code) {
	localStorage.setItem(stored, await call("login", code));
}

export async function logOut() {
	const sent = call("logout", {});
	localStorage.removeItem(stored); // even if the daemon never answers
	await sent;
}

/** @param {unknown} error */
export const reason = (error) => (error instanceof Refusal ? error.message : "navrad does not answer.");

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
