// Scores are hidden here, since a label that leans on the score would flatter it.

import { call } from "./api.js";
import { counted, empty, fill, h, problem } from "./dom.js";
import { conversation, marked } from "./report.js";

let labelled = 0;

export async function review(session) {
  if (!session.stores_text) {
    const setting = h("code", "store_text: true");
    return empty("Review needs store_text", "Dubito keeps no prompt or answer, so there is nothing to read. Set ", setting, ".");
  }
  const holder = h("div.review");
  let queue = [];
  let previous = null;

  async function next() {
    if (!queue.length) queue = await call("api/review", {});
    const back = previous && h("button.link", { onclick: goBack }, "Change the last label");
    const progress = h("div.heading", h("span.note", `${counted(labelled, "label")} given`), back);
    const done = () => empty("Nothing awaits a label", "With a few hundred labels, run ", h("code", "dubito calibrate --max-error 0.1"), ".");
    fill(holder, progress, queue.length ? card(queue[0], save) : done());
    holder.querySelector("article")?.focus({ preventScroll: true });
  }

  async function save(label) {
    // An answer may expire while it is read.
    const saved = await call(`api/entries/${queue[0].row.id}/label`, label).catch((error) => {
      if (error.status !== 404) throw error;
    });
    const item = queue.shift();
    previous = saved && item;
    labelled += saved ? 1 : 0;
    await next().catch((error) => fill(holder, problem(error)));
  }

  function goBack() {
    queue.unshift(previous);
    previous = null;
    labelled--;
    next();
  }

  await next();
  return holder;
}

function card({ row, transcript }, save) {
  const wrong = new Set();
  const status = h("div");
  const button = (kind, name, correct) => h(`button.${kind}`, { onclick: () => send(correct) }, name, h("kbd", name[0]));
  const buttons = [button("right", "Right", true), button("wrong", "Wrong", false)];
  const claims = transcript.report.claims.length > 1 ? transcript.report.claims : [];

  function enable() {
    buttons[0].disabled = wrong.size > 0;
    buttons[1].disabled = false;
  }

  async function send(correct) {
    for (const each of buttons) each.disabled = true;
    const listed = [...wrong].map(({ start, end }) => ({ start, end, correct: false }));
    await save({ correct, claims: listed }).catch((error) => fill(status, problem(error)));
    enable();
  }

  function choosable(claim, slice) {
    const onclick = () => {
      if (!wrong.delete(claim)) wrong.add(claim);
      mark.ariaPressed = wrong.has(claim);
      enable();
    };
    const onkeydown = (event) => {
      if (event.key === "Enter") onclick();
    };
    const mark = h("mark.choosable", { role: "button", tabIndex: 0, onclick, onkeydown }, slice(claim.start, claim.end));
    return mark;
  }

  const onkeydown = (event) => {
    if (!event.ctrlKey && !event.metaKey && !event.repeat) buttons[["r", "w"].indexOf(event.key.toLowerCase())]?.click();
  };
  return h(
    "article.panel.stack",
    { tabIndex: -1, onkeydown },
    conversation(transcript.turns),
    h("div", h("span.eyebrow", ["Answer", row.model, row.key].filter(Boolean).join(" · ")), marked(transcript.answer, claims, choosable)),
    h("p.note", "It is wrong if any part of it is.", claims.length > 0 && " Click the claims that are."),
    h("div.choices", buttons),
    status,
  );
}
