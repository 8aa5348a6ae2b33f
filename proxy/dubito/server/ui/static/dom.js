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
