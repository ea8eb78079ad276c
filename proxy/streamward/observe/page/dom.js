// Changes the page without disturbing its reader. Every value goes in as text.

export const byId = (id) => document.getElementById(id);

// Text that has not changed is left alone, so that a selection survives.
export function put(element, text, tone) {
  if (element.textContent !== text) element.textContent = text;
  if (tone) element.dataset.tone = tone;
}

// Every search, and so every incident, has a link: the search is the URL's fragment.
export function putSearch(link, text, query = text) {
  put(link, text);
  link.href = `#${encodeURIComponent(query)}`;
}

export function stamp(template) {
  const row = byId(template).content.firstElementChild.cloneNode(true);
  row.slots = Object.fromEntries([row, ...row.querySelectorAll("[data-slot]")].map((slot) => [slot.dataset.slot, slot]));
  return row;
}

// Makes `list` show `items`. A row whose key is still wanted is kept, and only its text changes.
export function sync(list, template, items, keyOf, fill) {
  const wanted = new Map(items.map((item) => [keyOf(item), item]));
  const rows = new Map([...list.children].map((row) => [row.dataset.key, row]));
  for (const [key, row] of rows) if (!wanted.has(key)) row.remove();
  let next = list.firstElementChild;
  for (const [key, item] of wanted) {
    const row = rows.get(key) ?? stamp(template);
    row.dataset.key = key;
    fill(row.slots, item);
    if (row === next) next = next.nextElementSibling;
    else list.insertBefore(row, next);
  }
}

// While `change` runs, the first of `marks` that is in view stays where it is, if the reader has scrolled at all.
export function keepingPlace(scroller, marks, change) {
  const edge = Math.max(scroller.getBoundingClientRect().top, 0);
  const places = scroller.scrollTop > 0 ? [...marks].map((mark) => [mark, mark.getBoundingClientRect()]) : [];
  change();
  const anchor = places.find(([mark, before]) => mark.isConnected && before.height && before.bottom > edge);
  if (anchor) scroller.scrollTop += anchor[0].getBoundingClientRect().top - anchor[1].top;
}
