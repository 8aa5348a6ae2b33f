// Scores are hidden here, since a label that leans on the score would flatter it.

import { callView, conversation, parted, rendered } from "./answer.js";
import { call } from "./api.js";
import { counted, empty, field, fill, h, link, problem, query, when } from "./dom.js";
import { boundField, labels, progressView, reviewer } from "./thresholds.js";

// A click this soon after a card appears was meant for the one before.
const UNSEEN_MS = 400;

// It outlasts a reload, so that a reviewer gets the same card back.
const hand = {
  get: () => JSON.parse(sessionStorage.getItem("dubito-hand") ?? '{"skipped": []}'),
  set: (changes) => sessionStorage.setItem("dubito-hand", JSON.stringify({ ...hand.get(), ...changes })),
};

export async function review(session, { id }) {
  if (!session.stores_text) {
    const setting = h("code", "store_text: true");
    return empty("Review needs store_text", "Dubito keeps no prompt or answer, so there is nothing to read. Set ", setting, ".");
  }
  const [desk, standing] = [h("div.stack"), h("div.panel.stack.standing")];

  async function deal(notice) {
    const [entry] = id ? [await call(`api/entries/${encodeURIComponent(id)}`)] : await call("api/review", hand.get());
    if (!id) hand.set({ holding: entry?.row.id });
    fill(desk, notice, entry ? await card(entry, (label) => finish(entry, label)) : nothingLeft(deal));
    scrollTo(0, 0);
    showStanding(standing);
  }

  async function finish({ row }, label) {
    let notice;
    if (label) {
      // An answer may expire while it is read, or another reviewer may have been quicker.
      await call(`api/entries/${row.id}/label?${query({ reviewer: reviewer.get() })}`, label).catch((error) => {
        if (id || ![404, 409].includes(error.status)) throw error;
        notice = problem(error);
      });
    } else if (!id) hand.set({ skipped: [...hand.get().skipped, row.id] });
    if (id) location.hash = "#review";
    else await deal(notice);
  }

  await deal();
  return h("div.review", desk, standing);
}

function nothingLeft(deal) {
  const { skipped } = hand.get();
  const again = () => deal(hand.set({ skipped: [] }));
  const offer = skipped.length > 0 && h("button.link", { onclick: again }, `Look again at ${counted(skipped.length, "skipped answer")}`);
  return empty("Nothing awaits a label", offer || "More answers are drawn as they come.");
}

async function showStanding(panel) {
  const asked = (panel.asked = Symbol());
  const found = await labels().catch((error) => void fill(panel, problem(error)));
  if (!found || panel.asked !== asked) return;
  const again = () => showStanding(panel);
  const name = h("input", { name: "reviewer", value: reviewer.get(), maxLength: 100 });
  name.onchange = () => again(name.value.trim() && reviewer.set(name.value.trim()));
  const past = ({ id, created, correct }) =>
    h("li", h(`span.badge.${correct ? "right" : "wrong"}`, correct ? "right" : "wrong"), when(created), h("a", { href: link("review", { id }) }, "Change"));
  fill(
    panel,
    h("div.filters", field("Your name", name), boundField(again)),
    found.groups.map(progressView),
    hand.get().skipped.length > 0 && h("p.note", "Skipped answers go to others. If hard ones stay unlabelled, the bound flatters the model."),
    h("details", h("summary", `${counted(found.given, "label")} given by you`), h("ul.history", found.history.map(past))),
  );
}

async function card({ row, transcript }, finish) {
  const [wrong, marks, status] = [new Set(), [], h("div")];
  const button = (kind, name, label) => h(`button.${kind}`, { code: `Key${name[0]}`, onclick: () => send(label()) }, name, h("kbd", name[0]));
  const labelled = (correct) => () => ({ correct, claims: [...wrong].map(({ start, end }) => ({ start, end, correct: false })) });
  const buttons = [button("right", "Right", labelled(true)), button("wrong", "Wrong", labelled(false)), button("skip", "Skip", () => null)];
  const claims = transcript.report.claims.length > 1 ? transcript.report.claims : [];
  let isBusy = true;

  function enable() {
    for (const each of buttons) each.disabled = isBusy || (each === buttons[0] && wrong.size > 0);
  }

  async function send(label) {
    enable((isBusy = true));
    await finish(label).catch((error) => enable(fill(status, problem(error)), (isBusy = false)));
  }

  function choosable(claim, words) {
    const onclick = () => {
      if (!wrong.delete(claim)) wrong.add(claim);
      for (const each of marks) each.ariaPressed = wrong.has(each.claim);
      enable();
    };
    const onkeydown = (event) => void (event.key === "Enter" && onclick());
    marks.push(h("mark.choosable", { role: "button", tabIndex: 0, claim, onclick, onkeydown }, words()));
    return marks.at(-1);
  }

  const { text, calls } = parted(transcript);
  const answer = [text && (await rendered(text, claims, choosable)), calls.map(callView)];
  enable();
  setTimeout(() => enable((isBusy = false)), UNSEEN_MS);
  return h(
    "article.panel.stack",
    conversation(transcript),
    h("div", h("span.eyebrow", ["Answer", row.model, row.key].filter(Boolean).join(" · ")), answer),
    h("p.note", "It is wrong if any part of it is.", claims.length > 0 && " Click the claims that are."),
    h("div.choices", buttons),
    status,
  );
}

// By the key's place, so that it works in any keyboard layout.
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.target.closest?.("input, select, textarea")) return;
  [...document.querySelectorAll(".choices button")].find((button) => button.code === event.code)?.click();
});
