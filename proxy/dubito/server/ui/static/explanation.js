// Why the model is unsure: for each thing that was varied, the entropy between its variants and within them.

import { h, percent } from "./dom.js";

const CAUSES = {
  ambiguous_question: "The question is ambiguous",
  missing_knowledge: "Knowledge is missing",
  demonstrations: "The examples sway it",
  prompt: "The system prompt sways it",
  none: "No doubt to explain",
};
const VARIANTS = { clarifications: "readings", demonstrations: "example sets", prompts: "prompts" };

export function explanationView({ cause, summary, question, decomposition }) {
  const splits = Object.entries(decomposition);
  // One scale for all bars, on which a coin toss fills less than all.
  const full = Math.max(1, ...splits.map(([, split]) => split.total));
  return h(
    "section.panel.stack.explanation",
    h("div", h("h2", CAUSES[cause] ?? cause), h("p", { dir: "auto" }, summary)),
    question && h("p.follow-up", { dir: "auto" }, h("span.eyebrow", "Ask"), question),
    splits.map(([name, split]) => splitView(VARIANTS[name] ?? name, split, full)),
  );
}

function splitView(name, split, full) {
  const part = (kind) => h(`span.${kind}`, { style: { width: percent(split[kind] / full) } });
  const key = (kind, text) => h(`span.key.${kind}`, `${text} ${split[kind].toFixed(2)}`);
  const row = ({ text, answer, share }, at) =>
    h(
      "li",
      h("span.number", percent(share)),
      h("div", answer && h("p", { dir: "auto" }, answer), h("p.note", { dir: "auto" }, text ?? `Variant ${at + 1}`)),
    );
  return h(
    "figure",
    h("div.split", { aria: { hidden: true } }, part("between"), part("within")),
    h("figcaption", key("between", `Between ${name}`), key("within", "Within"), h("span", `nats, ${split.samples} samples`)),
    h("ul.rows", split.variants.map(row)),
  );
}
