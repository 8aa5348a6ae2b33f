import { call } from "./api.js";
import { counted, decimal, empty, field, fill, h, percent, problem } from "./dom.js";
import { badge, bar, conversation, reportView } from "./report.js";

const BINS = 20;
const ROWS = 100;
const ORDERS = {
  "Newest first": (a, b) => b.created - a.created,
  "Most doubtful first": (a, b) => (b.score ?? -1) - (a.score ?? -1),
};

export async function traffic() {
  const all = await call("api/recent");
  if (!all.length) return empty("No traffic yet", "Answers appear here once an app, or the playground, has asked.");
  const choose = (name, values) => h("select", { name, onchange: draw }, values.map((v) => h("option", { value: v }, v || "All")));
  const filters = ["model", "key", "verdict"].map((name) =>
    choose(name, ["", ...[...new Set(all.map((row) => row[name]).filter(Boolean))].sort()]),
  );
  const order = choose("order", Object.keys(ORDERS));
  const shown = h("div.stack");

  function draw() {
    const rows = all.filter((row) => filters.every(({ name, value }) => !value || row[name] === value));
    fill(shown, overview(rows), table(rows.sort(ORDERS[order.value])));
  }

  draw();
  return h("div.stack", h("div.filters", [...filters, order].map((select) => field(select.name, select))), shown);
}

function overview(rows) {
  const share = (verdict) => percent(rows.filter((row) => row.verdict === verdict).length / (rows.length || 1));
  const tile = (name, value) => h("div", h("span.eyebrow", name), h("span.figure", value));
  const tiles = [["Latest answers", rows.length], ["Doubtful", share("flag")], ["Withheld", share("block")], ["Unscored", share("unscored")]];
  return h("div.panel.overview", tiles.map((each) => tile(...each)), histogram(rows));
}

function histogram(rows) {
  const counts = Array(BINS).fill(0);
  for (const { score } of rows) if (score !== null) counts[Math.min(BINS - 1, Math.floor(score * BINS))]++;
  const column = (count, bin) =>
    h("span", {
      title: `${decimal(bin / BINS)} to ${decimal((bin + 1) / BINS)}: ${counted(count, "answer")}`,
      style: { height: percent(count / Math.max(1, ...counts)), "--doubt": percent(bin / (BINS - 1)) },
    });
  return h("figure", h("div.histogram", counts.map(column)), h("figcaption", h("span", "0, sure"), h("span", "1, doubtful")));
}

function table(rows) {
  const line = (row) =>
    h(
      "tr",
      { onclick: () => open(row.id) },
      h("td", h("button.link", new Date(1000 * row.created).toLocaleTimeString())),
      h("td", h("span.scored", decimal(row.score), bar(row.score, row.verdict))),
      h("td", badge(row.verdict)),
      h("td", row.model),
      h("td", row.key ?? "–"),
      h("td.question", row.question ?? "–"),
    );
  const head = h("tr", ["Time", "Score", "Verdict", "Model", "Key", "Question"].map((name) => h("th", name)));
  return h(
    "div.panel.scrolls",
    h("table", h("thead", head), h("tbody", rows.slice(0, ROWS).map(line))),
    rows.length > ROWS && h("p.note", `The first ${ROWS} of ${rows.length} are shown.`),
  );
}

async function open(id) {
  const body = await call(`api/entries/${id}`).then(details, problem);
  const close = h("button", { onclick: () => dialog.close() }, "Close");
  const dialog = h("dialog", { onclose: () => dialog.remove() }, h("div.heading", h("code", id), close), body);
  document.body.append(dialog);
  dialog.showModal();
}

function details({ row, report, transcript }) {
  if (!transcript) return reportView(null, report, "No text is stored for this answer. That takes store_text.");
  const note = !["annotate", "observe"].includes(row.action) && `The policy ${row.policy} took the action ${row.action}.`;
  return [conversation(transcript.turns), reportView(transcript.answer, transcript.report, note)];
}
