import { adminKey, call } from "./api.js";
import { empty, field, fill, h, problem } from "./dom.js";
import { playground } from "./playground.js";
import { review } from "./review.js";
import { traffic } from "./traffic.js";

const VIEWS = { "#playground": playground, "#traffic": traffic, "#review": review };
const main = document.querySelector("main");

async function show() {
  const chosen = Object.hasOwn(VIEWS, location.hash) ? location.hash : "#playground";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === chosen ? "page" : null;
  // Each view fills a holder of its own, so that a slow one cannot replace the one chosen after it.
  const holder = h("div");
  fill(main, holder);
  try {
    fill(holder, await VIEWS[chosen](await call("api/session")));
  } catch (error) {
    fill(holder, error.status === 401 ? signIn() : empty("This page is not available", error.message));
  }
}

function signIn() {
  const input = h("input", { type: "password", name: "admin-key", required: true, autofocus: true });
  const onsubmit = (event) => {
    event.preventDefault();
    adminKey.set(input.value.trim());
    show();
  };
  return h(
    "form.panel.sign-in",
    { onsubmit },
    h("h2", "Sign in"),
    field("Admin key", input),
    adminKey.get() && problem(new Error("That is not this Dubito's admin_key.")),
    h("button.primary", "Continue"),
  );
}

addEventListener("hashchange", show);
show();
