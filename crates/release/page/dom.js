// Makes elements, and brings them up to date without undoing a selection.

/** @typedef {{ node: Node, apply: () => void }} Change */

/**
 * Text goes in as text, never as markup.
 * @param {string} tag
 * @param {string} className
 * @param {...(string | Node)} children
 * @returns {HTMLElement}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter((child) => child !== ""));
  return made;
}

/**
 * Gives `target` these children, and touches only the nodes that differ. If one of those is
 * selected, somebody may be copying it: then all of `target` stays as it is, with the class `held`.
 * @param {HTMLElement} target
 * @param {...(string | Node)} children
 */
export function update(target, ...children) {
  const changes = compare(target, element("div", "", ...children));
  const selection = getSelection();
  const range = selection?.isCollapsed === false ? selection.getRangeAt(0) : null;
  const isHeld = changes.some(({ node }) => range?.intersectsNode(node));
  target.classList.toggle("held", isHeld);
  if (!isHeld) changes.forEach(({ apply }) => apply());
}

/** @type {(shown: Node, wanted: Node) => Change[]} What would make the children of `shown` like those of `wanted`. */
function compare(shown, wanted) {
  const [olds, news] = [[...shown.childNodes], [...wanted.childNodes]];
  const changes = olds.flatMap((old, index) => {
    const next = news.at(index);
    if (!next) return [{ node: old, apply: () => old.remove() }];
    if (old.isEqualNode(next)) return [];
    const differsOnlyInside = old.cloneNode().isEqualNode(next.cloneNode());
    return differsOnlyInside ? compare(old, next) : [{ node: old, apply: () => old.replaceWith(next) }];
  });
  return [...changes, ...news.slice(olds.length).map((node) => ({ node, apply: () => shown.appendChild(node) }))];
}
