// The page's address is `#view`, followed by the choices made in it: `#watch/tickets/day`.

export function address(view, ...choices) {
  const parts = choices.map((choice) => encodeURIComponent(choice ?? ""));
  return `#${[view, ...parts].join("/").replace(/\/+$/, "")}`;
}

// URLSearchParams decodes a malformed escape as it stands, where decodeURIComponent would throw.
const decode = (part) => new URLSearchParams(`part=${part}`).get("part");
export const readAddress = () => location.hash.slice(1).split("/").map(decode);

// Records a view's choices, so that a reload keeps them. A late reply may call this after the user
// has left the view, and then it does nothing.
export function keepInAddress(view, ...choices) {
  if (readAddress()[0] === view) history.replaceState(null, "", address(view, ...choices));
}
