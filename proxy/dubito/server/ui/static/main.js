// The address holds all that a view shows, as in `#traffic?key=search`, so that each can be linked to.

import { call, pageKey } from "./api.js";
import { empty, field, fill, h, problem } from "./dom.js";
import { overview } from "./overview.js";
import { playground } from "./playground.js";
import { review } from "./review.js";
import { thresholds } from "./thresholds.js";
import { entry, traffic } from "./traffic.js";

const VIEWS = { playground, overview, traffic, review, thresholds, report: entry };
const main = document.querySelector("main");
const signOut = document.querySelector(".sign-out");

async function show() {
  const [name, values] = location.hash.slice(1).split("?");
  // Each view fills a holder of its own, so that a slow one cannot replace the one chosen after it.
  const holder = h("div");
  fill(main, holder);
  signOut.hidden = true;
  try {
    const session = await call("api/session");
    // A team's review key asks no model.
    const isOffered = (view) => Object.hasOwn(VIEWS, view) && !(session.team && view === "playground");
    const chosen = [name, "playground", "overview"].find(isOffered);
    for (const link of document.querySelectorAll("nav a")) {
      link.ariaCurrent = link.hash === `#${chosen}` ? "page" : null;
      link.hidden = !isOffered(link.hash.slice(1));
    }
    signOut.hidden = !pageKey.get();
    fill(holder, await VIEWS[chosen](session, Object.fromEntries(new URLSearchParams(values))));
  } catch (error) {
    fill(holder, error.status === 401 ? signIn() : empty("This page is not available", error.message));
  }
}

function signIn() {
  const input = h("input", { type: "password", name: "admin-key", required: true, autofocus: true });
  const onsubmit = (event) => {
    event.preventDefault();
    pageKey.set(input.value.trim());
    show();
  };
  return h(
    "form.panel.sign-in",
    { onsubmit },
    h("h2", "Sign in"),
    field("Admin key or review key", input),
    pageKey.get() && problem(new Error("That is not this Dubito's admin_key, nor a review_key.")),
    h("button.primary", "Continue"),
  );
}

signOut.onclick = () => {
  sessionStorage.clear();
  location.reload();
};
addEventListener("hashchange", show);
show();
