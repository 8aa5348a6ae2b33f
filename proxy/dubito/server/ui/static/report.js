// A report, drawn beside the answer that it is about.

import { callView, kindOf, rendered, showEvidence } from "./answer.js";
import { counted, decimal, dollars, h, percent, sentence } from "./dom.js";
import { explanationView } from "./explanation.js";

export const VERDICTS = { pass: "Pass", flag: "Doubtful", block: "Withheld", unscored: "Unscored" };
const SHORTFALLS = ["score", "samples", "witnesses", "judge", "claims", "calibration", "escalation", "revision", "explanation"];

export const badge = (verdict) => h(`span.badge.${verdict}`, VERDICTS[verdict] ?? verdict);
export const bar = (share, kind) => h(`span.bar.${kind}`, { style: { "--share": percent(share ?? 0) } });

/** `said` has the answer's `text` and `calls`, as far as they are known. */
export async function reportView(said, report, note) {
  const { text, calls = [] } = said;
  const answer = [text && (await rendered(text, report.claims)), calls.map(callView)];
  return h(
    "article.report",
    h("div.panel", summary(report), answer, note && h("p.note", note), lacks(report)),
    report.explanation && explanationView(report.explanation),
    h("div.columns", parts(report, said), alternatives(report)),
    signals(report),
  );
}

function summary({ score, verdict, threshold, calibrated, judge, usage }) {
  const facts = [
    score !== null && (calibrated ? "chance of being wrong" : "uncalibrated score"),
    counted(usage.samples, "sample"),
    judge && `${judge} judge`,
    counted(usage.prompt_tokens + usage.completion_tokens, "extra token"),
    usage.cost > 0 && dollars(usage.cost),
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

function parts({ claims, fields = [] }, { text, calls = [] }) {
  const row = (part, name) =>
    h(
      "li",
      h(`span.number.${kindOf(part)}`, decimal(part.score)),
      h(
        "div",
        h("p", { dir: "auto" }, name),
        part.reason && h("p.note", sentence(part.reason)),
        part.evidence && h("button.link.quote", { title: "Show it in its source", onclick: () => showEvidence(part) }, part.evidence),
      ),
    );
  const named = ({ path, tool_call_id }) => {
    const call = calls.find(({ id }) => id === tool_call_id);
    const value = path ? valueAt(call ? call.arguments : text, path) : undefined;
    return [call?.name, path || (!call && "/"), value && `= ${value}`].filter(Boolean).join(" ");
  };
  const rows = [
    ...claims.map((claim) => row(claim, claim.statement || claim.text || `Characters ${claim.start} to ${claim.end}`)),
    ...fields.map((each) => row(each, h("code", named(each)))),
  ];
  return section(fields.length ? "Fields" : "Claims", rows);
}

function valueAt(json, pointer) {
  const keys = pointer.split("/").slice(1).map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  try {
    return JSON.stringify(keys.reduce((value, key) => value[key], JSON.parse(json)));
  } catch {
    return undefined;
  }
}

function alternatives(report) {
  const row = ({ text, share, served, model }) =>
    h(
      "li",
      h("span.number", percent(share)),
      h(
        "div",
        h("p.rival-text", { dir: "auto" }, model && h("span.tag", model), served && h("span.tag", "this answer"), text ?? (!served && "Another answer")),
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
