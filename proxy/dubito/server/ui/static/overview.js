import { call } from "./api.js";
import { counted, decimal, dollars, empty, field, h, link, percent, query, select, sentence, share, table, when } from "./dom.js";
import { bar } from "./report.js";

const RANGES = [["1", "The last hour"], ["24", "The last day"], ["168", "The last week"], ["720", "The last 30 days"]];
const CAUSES = {
  contradicted: "The sources say otherwise",
  not_found: "The sources do not say it",
  samples_differ: "Samples give another answer",
  samples_silent: "Samples do not say it",
  witness: "A witness disputes it",
  logprobs: "The model was unsure of a word",
  field: "A field is in doubt",
  calibration: "The calibration flags it",
  asserts_nothing: "It asserts nothing",
};
export const causeText = (cause) => CAUSES[cause] ?? sentence(cause.replaceAll("_", " "));

export async function overview(_, { hours = "24", key, model }) {
  const found = await call(`api/overview?${query({ hours, key, model })}`);
  const narrowed = (more) => link("overview", { hours, key, model, ...more });
  const range = select("hours", RANGES, hours, () => (location.hash = narrowed({ hours: range.value })));
  const scope = (key || model) && h("p", [key, model].filter(Boolean).join(" · "), " ", h("a", { href: link("overview", { hours }) }, "Show all"));
  const head = h("div.heading", field("Period", range), scope);
  if (!found.total.answers) return [head, empty("No traffic yet", "Answers appear here once an app, or the playground, has asked.")];
  const listed = (more) => link("traffic", { key, model, since: Math.floor(found.since), ...more });
  return h(
    "div.stack",
    head,
    tiles(found),
    charts(found),
    groups("Key", found.keys, (name) => narrowed({ key: name })),
    groups("Model", found.models, (name) => narrowed({ model: name })),
    h("div.columns", causes("Why answers were flagged", found.flags, listed), causes("Why scores are missing", found.lacks, listed)),
  );
}

const overhead = ({ cost, answer_cost }) => (answer_cost ? `+${share(cost, answer_cost)}` : "–");

function tiles({ total, scores }) {
  const { answers, flagged, withheld, unscored, cost, unpriced } = total;
  const tile = ([name, value]) => h("div", h("span.eyebrow", name), h("span.figure", value));
  const shares = Object.entries({ Flagged: flagged, Withheld: withheld, Unscored: unscored }).map(([name, n]) => [name, share(n, answers)]);
  const column = (count, bin) =>
    h("span", {
      title: `${decimal(bin / scores.length)} to ${decimal((bin + 1) / scores.length)}: ${counted(count, "answer")}`,
      style: { height: percent(count / Math.max(1, ...scores)), "--doubt": percent(bin / (scores.length - 1)) },
    });
  return [
    h(
      "div.panel.overview",
      [["Answers", answers.toLocaleString("en")], ...shares, ["Extra cost", dollars(cost)], ["On the bill", overhead(total)]].map(tile),
      h("figure", h("div.histogram", scores.map(column)), h("figcaption", h("span", "0, sure"), h("span", "1, doubtful"))),
    ),
    unpriced > 0 && h("p.note", `Money leaves out ${counted(unpriced, "answer")} with no known price. Set `, h("code", "prices"), "."),
  ];
}

function charts({ periods, since, seconds }) {
  const chart = (title, tone, measure, text) => {
    const most = Math.max(...periods.map(measure));
    const column = (period, at) =>
      h("span", { title: `${when(since + at * seconds)}: ${text(measure(period))}`, style: { height: percent(measure(period) / (most || 1)) } });
    return h(
      `figure.panel.${tone}`,
      h("div.heading", h("h2", title), h("span.note", `up to ${text(most)}`)),
      h("div.histogram.periods", periods.map(column)),
      h("figcaption", h("span", when(since)), h("span", "now")),
    );
  };
  return h(
    "div.charts",
    chart("Answers", "served", (period) => period.answers, String),
    chart("Flagged", "flag", (period) => period.flagged / (period.answers || 1), percent),
    chart("Unscored", "unscored", (period) => period.unscored / (period.answers || 1), percent),
    chart("Extra cost", "pass", (period) => period.cost ?? 0, (cost) => dollars(periods.some((p) => p.cost !== null) ? cost : null)),
  );
}

function groups(title, rows, linkTo) {
  const row = ([name, sum]) => {
    const shares = [sum.flagged, sum.withheld, sum.unscored].map((count) => share(count, sum.answers));
    const cells = [name ? h("a", { href: linkTo(name) }, name) : "–", sum.answers, ...shares, dollars(sum.cost), overhead(sum)];
    return h("tr", cells.map((cell) => h("td", cell)));
  };
  return table([title, "Answers", "Flagged", "Withheld", "Unscored", "Extra cost", "On the bill"], rows.map(row));
}

function causes(title, counts, listed) {
  const row = ([cause, count]) =>
    h("li", h("span.number", count), h("div", h("a", { href: listed({ cause }) }, causeText(cause)), bar(count / counts[0][1], "served")));
  return h("section.panel.causes", h("h2", title), counts.length ? h("ul.rows", counts.map(row)) : h("p.note", "There are none."));
}
