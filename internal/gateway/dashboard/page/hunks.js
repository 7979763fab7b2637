// The changed lines of one file, with their numbers.

import { h } from "./dom.js";

/** @typedef {{kind: string, text: string, old?: number, now?: number, other?: string}} Line */

/** @type {Record<string, string>} */
const kinds = { "+": "added", "-": "removed", "@": "hunk", "\\": "remark" };

/**
 * @param {string} hunks
 * @returns {Line[]}
 */
export function parseHunks(hunks) {
	let [old, now] = [0, 0];
	const lines = hunks.split("\n").filter(Boolean).map((text) => {
		const kind = kinds[text[0]] ?? "kept";
		if (kind === "hunk") [old, now] = (text.match(/-(\d+)\S* \+(\d+)/) ?? []).slice(1).map(Number);
		return {
			kind, text,
			old: kind === "removed" || kind === "kept" ? old++ : undefined,
			now: kind === "added" || kind === "kept" ? now++ : undefined,
		};
	});
	pairUp(lines);
	return lines;
}

/**
 * Where as many lines are added as were just removed, gives each the text of its counterpart.
 * @param {Line[]} lines
 */
function pairUp(lines) {
	const endOf = (/** @type {string} */ kind, /** @type {number} */ from) => {
		let end = from;
		while (lines[end]?.kind === kind) end++;
		return end;
	};
	for (let start = 0; start < lines.length;) {
		const middle = endOf("removed", start);
		const end = endOf("added", middle);
		for (let i = start; end - middle === middle - start && i < middle; i++) {
			const [before, after] = [lines[i], lines[i + middle - start]];
			[before.other, after.other] = [after.text, before.text];
		}
		start = Math.max(end, start + 1);
	}
}

/**
 * Says how a file's line ends change, if they do.
 * @param {string} hunks
 */
export function lineEndChange(hunks) {
	const [oldCRLF, oldLF] = [/(^|\n)[- ][^\n]*\r(\n|$)/, /(^|\n)[- ]([^\n]*[^\r\n])?(\n(?!\\)|$)/];
	const [newCRLF, newLF] = [/\n\+[^\n]*\r(\n|$)/, /\n\+([^\n]*[^\r\n])?(\n(?!\\)|$)/];
	if (oldLF.test(hunks) && newCRLF.test(hunks)) return "line ends: LF → CRLF";
	if (oldCRLF.test(hunks) && newLF.test(hunks)) return "line ends: CRLF → LF";
	return "";
}

/**
 * @param {Line} line
 * @param {boolean} showEnds marks each carriage return at the end of a line, as git does
 */
export function lineView(line, showEnds) {
	const visible = (/** @type {string} */ text) => text.replace(/\r$/, showEnds ? "^M" : "");
	const text = visible(line.text);
	return h("div", { class: `line ${line.kind}`, "data-old": line.old, "data-new": line.now },
		h("span", {}, line.other ? markDifference(text, visible(line.other)) : text));
}

/**
 * Marks the part of a line in which it differs from its counterpart, if they have much in common.
 * @param {string} text
 * @param {string} counterpart
 */
function markDifference(text, counterpart) {
	const [own, other] = [text, counterpart].map((line) => line.slice(1).match(/[\p{L}\p{M}\p{N}_]+|./gsu) ?? []);
	const most = Math.min(own.length, other.length);
	let [head, tail] = [0, 0];
	while (head < most && own[head] === other[head]) head++;
	while (head + tail < most && own.at(-1 - tail) === other.at(-1 - tail)) tail++;
	const end = own.length - tail;
	if (3 * (head + tail) < most || head === end) return text;
	return [text[0] + own.slice(0, head).join(""), h("mark", {}, own.slice(head, end).join("")),
		own.slice(end).join("")];
}
