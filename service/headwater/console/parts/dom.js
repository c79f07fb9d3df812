// Building elements. A string among the children always becomes text, never markup.

// html("td.number", {title: "…"}, "1.5"). The attributes may be left out; `onclick` and the like
// are listeners, and `style` is an object of CSS properties. Null and false children are skipped.
export const html = (selector, ...rest) => build("http://www.w3.org/1999/xhtml", selector, rest);
export const svg = (selector, ...rest) => build("http://www.w3.org/2000/svg", selector, rest);

export function replace(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) fragment.append(child);
  }
  element.replaceChildren(fragment);
  return element;
}

function build(namespace, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag);
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.entries(value).forEach((e) => element.style.setProperty(...e));
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  return replace(element, rest);
}
