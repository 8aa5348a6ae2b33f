// An answer and its conversation, with claims marked in place. Offsets count code points, unlike JavaScript's.

import { call } from "./api.js";
import { decimal, h } from "./dom.js";

export const kindOf = (part) => (part.score === null ? "unscored" : part.flagged ? "flag" : "pass");

/** A run of text that starts at an offset, with each claim's part of it as `mark(claim, words)` draws it. */
function marked({ text, start }, claims, mark) {
  if (start === null) return text;
  const points = Array.from(text);
  const end = start + points.length;
  const slice = (from, to) => points.slice(Math.max(0, from - start), Math.max(0, to - start)).join("");
  const pieces = [];
  let at = start;
  for (const claim of claims) {
    const [from, to] = [Math.max(at, claim.start), Math.min(end, claim.end)];
    if (from >= to) continue;
    pieces.push(slice(at, from), mark(claim, (a = from, b = to) => slice(Math.max(a, from), Math.min(b, to))));
    at = to;
  }
  return [pieces, slice(at, end)];
}

export function shaded(claim, words) {
  const { start, end, focus } = claim;
  const title = [`Score ${decimal(claim.score)}`, claim.reason].filter(Boolean).join(": ");
  const said = focus ? [words(start, focus.start), h("b", words(focus.start, focus.end)), words(focus.end, end)] : words();
  return h(`mark.${kindOf(claim)}`, { title, style: { "--doubt": claim.score ?? 0 } }, said);
}

export const plain = (text, claims, mark = shaded) => h("div.answer", { dir: "auto" }, marked({ text, start: 0 }, claims, mark));

/** The server parses the Markdown into tags and texts, none of which is a link, an image or HTML. */
export async function rendered(text, claims, mark = shaded) {
  if (/^\s*[{[]/.test(text) && !claims.length) return h("pre", indented(text));
  const draw = (node) =>
    node.tag ? h(node.tag, node.tag === "ol" ? { start: node.first ?? 1 } : {}, node.children.map(draw)) : marked(node, claims, mark);
  const nodes = await call("api/markdown", text).catch(() => null);
  return nodes ? h("div.answer.markdown", { dir: "auto" }, nodes.map(draw)) : plain(text, claims, mark);
}

function indented(json) {
  try {
    return JSON.stringify(JSON.parse(json), null, 2);
  } catch {
    return json;
  }
}

/** A stored answer has its calls written out after its text. */
export function parted({ answer, calls }) {
  const written = calls.map((one) => `${one.name}(${one.arguments})`).join("\n");
  return { text: written ? answer.slice(0, -written.length).trimEnd() : answer, calls };
}

export const callView = (one) => h("pre.call", `${one.name}(${indented(one.arguments)})`);

/** The turns, with the sentences that `claims` quote as their evidence marked. */
export function conversation({ turns, is_cut }, claims = []) {
  const quotes = [...new Set(claims.map(quoteOf).filter(Boolean))];
  const turn = ({ role, text }) => {
    const place = (quote) => Array.from(text.slice(0, text.indexOf(quote))).length;
    const found = quotes
      .filter((quote) => role !== "assistant" && text.includes(quote))
      .map((quote) => ({ quote, start: place(quote), end: place(quote) + Array.from(quote).length }))
      .sort((a, b) => a.start - b.start);
    const said = marked({ text, start: 0 }, found, ({ quote }, words) => h("mark.evidence", { quote }, words()));
    return h("div.turn", h("span.eyebrow", role), h("p", { dir: "auto" }, said));
  };
  return h("div.turns", turns.map(turn), is_cut && h("p.note.cut", "This prompt was too long to keep whole. Parts of it are left out."));
}

const quoteOf = (claim) => claim.evidence?.replace(/…$/, "");

export function showEvidence(claim) {
  for (const mark of document.querySelectorAll("mark.evidence")) {
    if (mark.classList.toggle("chosen", mark.quote === quoteOf(claim))) mark.scrollIntoView({ block: "center" });
  }
}
