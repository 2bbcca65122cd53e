// Every element is built here, and a string only ever becomes a text node or an attribute.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

// h("a.big", {href}, "text") makes <a class="big">. The attributes may be left out.
function builder(create) {
  return (selector, ...rest) => {
    const [tag, ...classes] = selector.split(".");
    const element = create(tag);
    if (classes.length) element.setAttribute("class", classes.filter(Boolean).join(" "));
    return fill(element, rest[0]?.constructor === Object ? rest.shift() : null, rest);
  };
}

export const h = builder((tag) => document.createElement(tag));
export const svg = builder((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

// Gives parent these children, and keeps the elements that it can, so that a refresh spoils no click or selection.
export function show(parent, ...children) {
  const wanted = [...fill(document.createDocumentFragment(), null, children).childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((next, i) => {
    const now = parent.childNodes[i];
    if (!now) parent.append(next);
    else if (now.nodeName !== next.nodeName) now.replaceWith(next);
    else if (now.nodeType === Node.TEXT_NODE) now.data === next.data || (now.data = next.data);
    else update(now, next);
  });
}

function update(now, next) {
  for (const name of now.getAttributeNames()) next.hasAttribute(name) || now.removeAttribute(name);
  for (const { name, value } of next.attributes) now.getAttribute(name) === value || now.setAttribute(name, value);
  now.onclick = next.onclick;
  show(now, ...next.childNodes);
}

export const link = (place) => "#" + new URLSearchParams(place);
