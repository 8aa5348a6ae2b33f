import { conversation, parted } from "./answer.js";
import { call } from "./api.js";
import { decimal, empty, field, h, link, query, select, table, when } from "./dom.js";
import { causeText } from "./overview.js";
import { VERDICTS, badge, bar, reportView } from "./report.js";

const PAGE = 50;
const LABELS = [["", "All"], ["right", "Right"], ["wrong", "Wrong"], ["none", "None"]];

export async function traffic(session, asked) {
  // A search that takes long comes in parts.
  const found = { rows: [], before: asked.before };
  do {
    const part = await call(`api/recent?${query({ ...asked, before: found.before })}`);
    Object.assign(found, { rows: [...found.rows, ...part.rows], before: part.before });
  } while (found.before && found.rows.length < PAGE);
  const pages = h(
    "div.pages",
    asked.before && h("a", { href: link("traffic", { ...asked, before: "" }) }, "Newest"),
    found.before && h("a.older", { href: link("traffic", { ...asked, before: found.before }) }, "Older"),
  );
  const none = empty("No answers", Object.keys(asked).length ? "None that is stored fits these filters." : "They appear here once an app has asked.");
  return h("div.stack", filters(session, asked, found.rows), found.rows.length ? rows(found.rows) : none, pages);
}

function filters(session, asked, shown) {
  const apply = (event) => {
    event.preventDefault();
    const given = Object.fromEntries(new FormData(form));
    for (const name of ["since", "before"]) given[name] &&= new Date(given[name]).getTime() / 1000;
    location.hash = link("traffic", given);
  };
  const input = (name, more) => h("input", { name, value: asked[name] ?? "", ...more });
  const named = (name) => {
    const known = h("datalist", { id: `${name}s` }, [...new Set(shown.map((row) => row[name]))].map((value) => value && h("option", { value })));
    const typed = input(name, { placeholder: "All" });
    typed.setAttribute("list", known.id);
    return [field(name, typed), known];
  };
  const local = (seconds) => {
    const time = new Date(1000 * seconds);
    return seconds ? new Date(time - 60000 * time.getTimezoneOffset()).toISOString().slice(0, 16) : "";
  };
  const search = field("Search", input("search", { type: "search", placeholder: "Prompts, answers and ids" }));
  search.classList.add("wide");
  const form = h(
    "form.filters",
    { onsubmit: apply, onchange: apply },
    search,
    named("model"),
    !session.team && named("key"),
    named("policy"),
    field("Verdict", select("verdict", [["", "All"], ...Object.entries(VERDICTS)], asked.verdict)),
    field("Label", select("label", LABELS, asked.label)),
    field("Score from", input("min_score", { type: "number", min: 0, max: 1, step: "any" })),
    field("From", input("since", { type: "datetime-local", value: local(asked.since) })),
    field("Until", input("before", { type: "datetime-local", value: "" })),
    asked.cause && field("Cause", select("cause", [["", "All"], [asked.cause, causeText(asked.cause)]], asked.cause)),
    h("button", { hidden: true }),
  );
  return form;
}

function rows(shown) {
  const line = (row) =>
    h(
      "tr.opens",
      { onclick: (event) => event.target.closest("a") || (location.hash = link("report", { id: row.id })) },
      h("td", h("a", { href: link("report", { id: row.id }) }, when(row.created))),
      h("td", h("span.scored", decimal(row.score), bar(row.score, row.verdict))),
      h("td", badge(row.verdict)),
      h("td", row.model),
      h("td", row.key ?? "–"),
      h("td", row.label === "none" ? "–" : h(`span.badge.${row.label}`, row.label)),
      h("td.question", row.question ?? "–"),
    );
  return table(["Time", "Score", "Verdict", "Model", "Key", "Label", "Question"], shown.map(line));
}

export async function entry(_, { id = "" }) {
  const { row, report, transcript } = await call(`api/entries/${encodeURIComponent(id)}`);
  const served = report.choices ?? [report];
  const told = transcript ? [transcript, ...transcript.others] : [];
  const choice = async (outcome, at) => {
    const acted = !["annotate", "observe"].includes(outcome.action) && `The policy ${row.policy} took the action ${outcome.action}.`;
    const note = told[at] ? acted : [acted, "No text is stored for this answer. That takes store_text."].filter(Boolean).join(" ");
    // The transcript's report is from before the policy acted, so the verdict is the one that was served.
    const scored = { ...(told[at]?.report ?? outcome), verdict: outcome.verdict };
    return [served.length > 1 && h("h2", `Choice ${at + 1}`), await reportView(told[at] ? parted(told[at]) : {}, scored, note)];
  };
  return h(
    "div.stack.entry",
    h("div.heading", h("span", [when(row.created), row.model, row.key].filter(Boolean).join(" · ")), h("code", id)),
    transcript && h("div.panel", conversation(transcript, told.flatMap((one) => one.report.claims))),
    await Promise.all(served.map(choice)),
  );
}
