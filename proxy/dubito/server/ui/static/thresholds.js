// What the labels show: how near a bound is, and what each threshold would do before anyone enforces it.

import { call } from "./api.js";
import { counted, decimal, empty, field, h, link, percent, query, select, share, table } from "./dom.js";
import { bar } from "./report.js";

const BOUNDS = [0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4].map((bound) => [String(bound), percent(bound)]);

export const reviewer = {
  get: () => localStorage.getItem("dubito-reviewer") ?? reviewer.set(`Reviewer ${Math.random().toString(36).slice(2, 8)}`),
  set: (name) => (localStorage.setItem("dubito-reviewer", name), name),
};
const bound = () => localStorage.getItem("dubito-bound") ?? "0.1";
export const labels = () => call(`api/labels?${query({ reviewer: reviewer.get(), max_error: bound() })}`);

export function boundField(onchange) {
  const chosen = select("bound", BOUNDS, bound(), () => onchange(localStorage.setItem("dubito-bound", chosen.value)));
  return field("Wrong answers that may pass", chosen);
}

export function progressView({ policy, model, progress: { labels, needed, is_certified, advice } }) {
  const goal = !is_certified && needed > labels ? ` of about ${needed.toLocaleString("en")}` : "";
  const command = `dubito calibrate --config dubito.yaml --policy ${policy} --max-error ${bound()}`;
  return h(
    "div.progress",
    h("div.heading", h("h2", `${model} · ${policy}`), h("span.note", `${counted(labels, "label")}${goal}`)),
    bar(is_certified ? 1 : needed ? Math.min(0.95, labels / needed) : 0, is_certified ? "pass" : "served"),
    h("p.note", advice, is_certified && [" Run ", h("code", command), "."]),
  );
}

export async function thresholds() {
  const groups = (await labels()).groups.filter((group) => group.right + group.wrong);
  if (!groups.length) return empty("No labels yet", "Label some answers under Review, and see here what each threshold would have done.");
  const redraw = () => dispatchEvent(new HashChangeEvent("hashchange"));
  const caveat = "Only answers that were drawn at random count. Choose the bound first: trying bounds until one certifies weakens the guarantee.";
  return h("div.stack", h("div.heading", boundField(redraw)), h("p.note", caveat), groups.map(groupView));
}

function groupView(group) {
  const { policy, model, right, wrong, unscored } = group;
  const row = (flagged) => {
    const [count, all] = [flagged.right + flagged.wrong, right + wrong];
    const cells = [
      decimal(flagged.threshold),
      share(count, all),
      `${share(flagged.wrong, wrong)} (${flagged.wrong} of ${wrong})`,
      `${share(flagged.right, right)} (${flagged.right} of ${right})`,
      share(wrong - flagged.wrong, all - count),
      h("a", { href: link("traffic", { policy, model, min_score: flagged.threshold }) }, "Show what it would block"),
    ];
    return h("tr", cells.map((cell) => h("td", cell)));
  };
  return [
    h("div.panel", progressView(group)),
    table(["Threshold", "Flagged", "Wrong, caught", "Right, flagged", "Wrong among those that pass", ""], group.thresholds.map(row)),
    unscored > 0 && h("p.note", `${counted(unscored, "answer")} with no score count as passed. on_unscored: block would withhold most.`),
  ];
}
