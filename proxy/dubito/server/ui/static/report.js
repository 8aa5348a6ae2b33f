// A report, drawn beside the answer that it is about.

import { counted, decimal, h, percent, sentence } from "./dom.js";
import { explanationView } from "./explanation.js";

const VERDICTS = { pass: "Pass", flag: "Doubtful", block: "Withheld", unscored: "Unscored" };
const SHORTFALLS = ["score", "samples", "judge", "claims", "calibration", "escalation", "explanation"];

export const badge = (verdict) => h(`span.badge.${verdict}`, VERDICTS[verdict] ?? verdict);
export const bar = (share, kind) => h(`span.bar.${kind}`, { style: { "--share": percent(share ?? 0) } });
const kindOf = (part) => (part.score === null ? "unscored" : part.flagged ? "flag" : "pass");

/** The text, with each claim as `mark(claim, slice)` draws it. Offsets count code points, unlike JavaScript's. */
export function marked(text, claims, mark) {
  const points = Array.from(text);
  const slice = (start, end) => points.slice(start, end).join("");
  const pieces = [];
  let at = 0;
  for (const claim of claims) {
    if (claim.start < at || claim.start === claim.end) continue;
    pieces.push(slice(at, claim.start), mark(claim, slice));
    at = claim.end;
  }
  return h("p.answer", { dir: "auto" }, pieces, slice(at));
}

function shaded(claim, slice) {
  const { start, end, focus } = claim;
  const words = focus
    ? [slice(start, focus.start), h("b", slice(focus.start, focus.end)), slice(focus.end, end)]
    : slice(start, end);
  const title = [`Score ${decimal(claim.score)}`, claim.reason].filter(Boolean).join(": ");
  return h(`mark.${kindOf(claim)}`, { title, style: { "--doubt": claim.score ?? 0 } }, words);
}

export function conversation(turns) {
  const turn = ({ role, text }) => h("div.turn", h("span.eyebrow", role), h("p", { dir: "auto" }, text));
  return h("div.turns", turns.map(turn));
}

export function reportView(text, report, note) {
  return h(
    "article.report",
    h("div.panel", summary(report), text && marked(text, report.claims, shaded), note && h("p.note", note), lacks(report)),
    report.explanation && explanationView(report.explanation),
    h("div.columns", parts(report), alternatives(report)),
    signals(report),
  );
}

function summary({ score, verdict, threshold, calibrated, judge, usage }) {
  const facts = [
    score !== null && (calibrated ? "chance of being wrong" : "uncalibrated score"),
    counted(usage.samples, "sample"),
    judge && `${judge} judge`,
    counted(usage.prompt_tokens + usage.completion_tokens, "extra token"),
  ];
  const style = { "--score": percent(score ?? 0), "--threshold": percent(threshold) };
  return h(
    `div.summary.${verdict}`,
    h("span.score", decimal(score)),
    h("div", badge(verdict), h("p.note", facts.filter(Boolean).join(" · "))),
    score !== null && h("span.meter", { style, title: `Flagged from ${decimal(threshold)}` }),
  );
}

function lacks({ skipped }) {
  return SHORTFALLS.filter((name) => skipped[name]).map((name) => h("p.note", `${sentence(skipped[name].message)}.`));
}

const section = (title, rows) => rows.length > 0 && h("section.panel", h("h2", title), h("ul.rows", rows));

function parts({ claims, fields = [] }) {
  const row = (part, name) =>
    h(
      "li",
      h(`span.number.${kindOf(part)}`, decimal(part.score)),
      h("div", h("p", { dir: "auto" }, name), part.reason && h("p.note", sentence(part.reason))),
    );
  const rows = [
    ...claims.map((claim) => row(claim, claim.statement || claim.text || `Characters ${claim.start} to ${claim.end}`)),
    ...fields.map((each) => row(each, h("code", each.path || "/"))),
  ];
  return section(fields.length ? "Fields" : "Claims", rows);
}

function alternatives(report) {
  const row = ({ text, share, served, model }) =>
    h(
      "li",
      h("span.number", percent(share)),
      h(
        "div",
        h("p.clamped", { dir: "auto" }, model && h("span.tag", model), served && h("span.tag", "served"), text ?? (!served && "Another answer")),
        bar(share, served ? "served" : "rival"),
      ),
    );
  return section("Competing answers", report.alternatives.map(row));
}

function signals(report) {
  const rows = [
    ...Object.entries(report.signals).map(([name, value]) => [name, value.toFixed(3)]),
    ...Object.entries(report.skipped).map(([name, why]) => [name, `skipped: ${why.message}`]),
  ];
  const list = h("dl.signals", rows.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
  return rows.length > 0 && h("details", h("summary", "Signals"), list);
}
