// When the element that has the focus is removed, the nearest one that held it takes the focus, so
// that the next Tab goes on from there.

export function keepFocusWithin(root) {
  let path = [];
  root.addEventListener("focusin", (event) => (path = event.composedPath()));
  new MutationObserver(() => {
    if (!path.length || path[0].isConnected || document.activeElement !== document.body) return;
    const holder = path.find((one) => one.isConnected && one.checkVisibility());
    if (holder.tabIndex < 0) holder.tabIndex = -1;
    holder.focus({ preventScroll: true });
  }).observe(root, { childList: true, subtree: true });
}
