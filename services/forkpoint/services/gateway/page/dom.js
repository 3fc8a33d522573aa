// Everything on the page is made here, so text from a feed is only ever text.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const made = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") made.onclick = value;
    else made.setAttribute(name, value);
  }
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

// A child that looks the same is left in place, so that a refresh takes no focus and swallows no click.
export function update(parent, children) {
  const old = new Map([...parent.children].map((child) => [child.outerHTML, child]));
  children.forEach((child, place) => {
    const kept = old.get(child.outerHTML) ?? child;
    old.delete(child.outerHTML);
    if (parent.children[place] !== kept) parent.insertBefore(kept, parent.children[place] ?? null);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

export function age(time, now) {
  const minutes = Math.max(0, (new Date(now) - new Date(time)) / 60000);
  if (minutes < 1) return "under 1 min";
  return minutes < 120 ? `${Math.floor(minutes)} min` : `${Math.floor(minutes / 60)} h`;
}

export const clock = (time) => new Date(time).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hour12: false });
