// Elements are only ever built here, from text nodes, so that a model's text cannot become markup.

/** `h("p.note", {title: "…"}, "text", child)`. Children that are null, false or "" are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const { style = {}, aria = {}, ...properties } = rest[0]?.constructor === Object ? rest.shift() : {};
  Object.assign(element, properties);
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  for (const [name, value] of Object.entries(aria)) element.setAttribute(`aria-${name}`, value);
  return fill(element, rest);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

export const percent = (share) => `${Math.round(100 * share)}%`;
export const decimal = (score) => (score === null ? "–" : score.toFixed(2));
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text[0].toUpperCase() + text.slice(1);
export const field = (name, input) => h("label.field", h("span", name), input);
export const problem = (error) => h("p.problem", { role: "alert" }, error.message);
export const empty = (title, ...text) => h("div.empty", h("h2", title), h("p", text));
export const share = (part, whole) => (whole ? percent(part / whole) : "–");
const decimals = (amount) => (amount && amount < 0.1 ? Math.max(4, 1 - Math.floor(Math.log10(amount))) : 2);
export const dollars = (amount) => (amount === null ? "–" : `$${amount.toFixed(decimals(amount))}`);
export const when = (seconds) => new Date(1000 * seconds).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });

/** `choices` are `[value, text]` pairs. */
export const select = (name, choices, chosen, onchange) =>
  h("select", { name, onchange }, choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));

export function table(titles, rows) {
  const head = h("tr", titles.map((title) => h("th", title)));
  return h("div.panel.scrolls", h("table", h("thead", head), h("tbody", rows)));
}

/** A query string without the empty values. With a view's name before it, it is a link to that view. */
export const query = (values) => String(new URLSearchParams(Object.entries(values).filter(([, value]) => value || value === 0)));
export const link = (view, values = {}) => [`#${view}`, query(values)].filter(Boolean).join("?");
