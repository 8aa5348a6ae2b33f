import { conversation, plain } from "./answer.js";
import { call, complaint, events, pageKey, read, send } from "./api.js";
import { empty, field, fill, h, problem, select } from "./dom.js";
import { reportView } from "./report.js";

let view; // Kept, so that a look at another tab loses no question.

export const playground = (session) => (view ??= build(session));

function build(session) {
  const question = h("textarea", { name: "question", rows: 4, required: true, placeholder: "Ask anything" });
  const context = h("textarea", { name: "context", rows: 3, placeholder: "Text that the answer must rest on" });
  const models = h("datalist", { id: "models" });
  const model = h("input", { name: "model", required: true, spellcheck: false });
  model.setAttribute("list", models.id);
  const profile = select("profile", ["", "fast", "balanced", "thorough"].map((value) => [value, value || "The policy's"]));
  const temperature = h("input", { name: "temperature", type: "number", min: 0, max: 2, step: "any", placeholder: "The model's" });
  const explain = h("input", { name: "explain", type: "checkbox" });
  const key = h("input", { name: "key", type: "password", placeholder: "If the upstream needs one", onchange: listModels });
  const button = h("button.primary", "Ask");
  const cancel = h("button.cancel", { type: "button", hidden: true }, "Cancel");
  const result = h(
    "div.result.stack",
    empty("How sure is the model?", "Ask something that it knows, then something that it would have to make up."),
  );
  const credential = () => ({ key: key.value.trim() || pageKey.get() });

  async function listModels() {
    const { data = [] } = await call("../v1/models", undefined, credential()).catch(() => ({}));
    fill(models, data.map(({ id }) => h("option", { value: id })));
    model.value ||= data[0]?.id ?? "";
  }

  async function ask(signal) {
    const passage = context.value.trim();
    const body = {
      model: model.value.trim(),
      messages: [{ role: "user", content: [passage, question.value].filter(Boolean).join("\n\n") }],
      temperature: temperature.value ? Number(temperature.value) : undefined,
      stream: true,
      uncertainty: { profile: profile.value || undefined, context: passage ? [passage] : undefined, live_claims: true },
    };
    if (explain.checked) body.uncertainty.explain = true;
    const response = await send("../v1/chat/completions", body, { ...credential(), signal });
    const isStream = response.ok && response.headers.get("content-type")?.includes("event-stream");
    let { text, report, error } = await follow(isStream ? events(response) : [await read(response)]);
    if (!report) throw new Error(error || "The reply holds no answer.");
    if (report.status === "pending") report = await call(`../v1/uncertainty/${report.id}?wait=300`, undefined, { ...credential(), signal });
    const source = passage && h("div.panel", conversation({ turns: [{ role: "context", text: passage }] }, report.claims));
    // What a withheld answer's report says of claims is not about the text that took its place.
    return [await reportView({ text }, report.verdict === "block" ? { ...report, claims: [] } : report, error), source];
  }

  /** Show the text as it comes, and underline each claim once it is scored. */
  async function follow(chunks) {
    const seen = { text: "" };
    const claims = [];
    for await (const chunk of chunks) {
      const said = chunk.choices?.[0]?.delta ?? chunk.choices?.[0]?.message;
      seen.text += said?.content ?? said?.refusal ?? "";
      seen.report ??= chunk.uncertainty;
      seen.error ||= chunk.error && complaint(chunk);
      claims.push(...(chunk.uncertainty_claims ?? []));
      if (seen.text) fill(result, h("div.panel.streaming", plain(seen.text, claims), h("p.note.waiting", "Scoring")));
    }
    return seen;
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (button.disabled) return;
    const asking = new AbortController();
    [button.disabled, cancel.hidden, cancel.onclick] = [true, false, () => asking.abort()];
    fill(result, h("div.panel.waiting", "Asking and sampling"));
    const failed = (error) => (asking.signal.aborted ? empty("Cancelled", "The model was stopped.") : problem(error));
    fill(result, await ask(asking.signal).catch(failed));
    [button.disabled, cancel.hidden] = [false, true];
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
    field("Temperature", temperature),
    h("label.choice", explain, "Explain any doubt"),
    session.takes_upstream_key && field("API key", key),
    models,
    button,
    cancel,
  );
  listModels();
  return h("div.playground", form, result);
}
