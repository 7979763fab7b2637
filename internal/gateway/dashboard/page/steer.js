// Messages to work that is under way, and retries of work that is over.

import { act } from "./act.js";
import { closeDialog, openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { control } from "./guard.js";
import { button } from "./parts.js";

/**
 * Shows a box for a message. Its text outlasts a redraw, and a refusal.
 * @param {string} verb
 * @param {string} whom
 * @param {object} target as the verb steer takes it
 * @param {() => void} [then] is called once it has been sent
 */
export function composer(verb, whom, target, then) {
	const key = JSON.stringify(target);
	const send = async () => {
		const box = [...document.querySelectorAll("textarea")].findLast((each) => each.dataset.key === key);
		if (!box || box.readOnly) return;
		box.readOnly = true;
		const sent = await act("steer", { ...target, message: box.value }, `Sent to ${whom}.`);
		box.readOnly = false;
		if (!sent) return;
		box.value = "";
		then?.();
	};
	return h("div", { class: "composer", key },
		h("textarea", { key, rows: 2, "aria-label": `Message to ${whom}`, placeholder: `Write to ${whom}` }),
		control(verb, whom, target, send, "primary"));
}

/**
 * @param {string} whom
 * @param {object} target
 */
export const tellButton = (whom, target) => button("Tell", whom, () => {
	openDialog(`Tell ${whom}`, async (show) => show(() => ({
		body: [h("p", { class: "empty" }, "It is read at the next model call, and answers any open question."),
			composer("Send", whom, target, closeDialog)],
	})));
	/** @type {HTMLElement | null} */ (document.querySelector("dialog textarea"))?.focus();
});

/** @param {string} run */
export const retryButton = (run) => control("Retry", run, run, async () => {
	if (!confirm(`Start a new run with the tasks that ${run} did not complete? It has a new budget.`)) return;
	const next = await act("retry", run, `Retrying ${run}.`);
	if (next) location.hash = next;
});
