import { adminKey, call } from "./api.js";
import { empty, field, fill, h, problem } from "./dom.js";
import { reportView } from "./report.js";

let view; // Kept, so that a look at another tab loses no question.

export const playground = (session) => (view ??= build(session));

function build(session) {
  const question = h("textarea", { name: "question", rows: 4, required: true, placeholder: "Ask anything" });
  const context = h("textarea", { name: "context", rows: 3, placeholder: "Text that the answer must rest on" });
  const models = h("datalist", { id: "models" });
  const model = h("input", { name: "model", required: true, spellcheck: false });
  model.setAttribute("list", models.id);
  const profiles = ["", "fast", "balanced", "thorough"].map((value) => h("option", { value }, value || "The policy's"));
  const profile = h("select", { name: "profile" }, profiles);
  const explain = h("input", { name: "explain", type: "checkbox" });
  const key = h("input", { name: "key", type: "password", placeholder: "If the upstream needs one", onchange: listModels });
  const button = h("button.primary", "Ask");
  const result = h(
    "div.result",
    { aria: { live: "polite" } },
    empty("How sure is the model?", "Ask something that it knows, then something that it would have to make up."),
  );
  const request = (path, body) => call(`../v1/${path}`, body, key.value.trim() || adminKey.get());

  async function listModels() {
    const { data = [] } = await request("models").catch(() => ({}));
    fill(models, data.map(({ id }) => h("option", { value: id })));
    model.value ||= data[0]?.id ?? "";
  }

  async function ask() {
    const passage = context.value.trim();
    const messages = [{ role: "user", content: [passage, question.value].filter(Boolean).join("\n\n") }];
    const uncertainty = { profile: profile.value || undefined, context: passage ? [passage] : undefined };
    if (explain.checked) uncertainty.explain = true;
    const reply = await request("chat/completions", { model: model.value.trim(), messages, uncertainty });
    let report = reply.uncertainty;
    if (!report) return empty("The policy's profile is off", "Choose a profile to have the answer scored.");
    if (report.status === "pending") report = await request(`uncertainty/${report.id}?wait=300`);
    const message = reply.choices?.[0]?.message;
    return reportView(message?.content ?? message?.refusal, report, reply.error?.message);
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (button.disabled) return;
    button.disabled = true;
    fill(result, h("div.panel.waiting", "Asking and sampling"));
    fill(result, await ask().catch(problem));
    button.disabled = false;
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  }

  const form = h(
    "form.panel.asking",
    { onsubmit, onkeydown },
    field("Question", question),
    field("Context (optional)", context),
    field("Model", model),
    field("Profile", profile),
    h("label.choice", explain, "Explain any doubt"),
    session.takes_upstream_key && field("API key", key),
    models,
    button,
  );
  listModels();
  return h("div.playground", form, result);
}
