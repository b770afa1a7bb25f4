// Renders results from DOM nodes and text, so that a name is never parsed as HTML.

export function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const createNote = (text) => createElement("p", { className: "note" }, text);
export const createBadge = (outcome) => createElement("span", { className: `badge ${outcome}` }, outcome.replace("_", " "));
export const createTime = (isoTime) => createElement("time", { dateTime: isoTime }, new Date(isoTime).toLocaleString());
export const createRow = (cells, tag = "td") => createElement("tr", {}, ...cells.map((cell) => createElement(tag, {}, cell)));

/** `descriptions` maps each registered cue's name to its question. */
export function renderVerdict(title, { verdict, message, cues }, descriptions) {
  const rows = Object.entries(cues).map(([name, cue]) =>
    createRow([
      descriptions[name] ?? name,
      createBadge(cue.passed ? "pass" : "fail"),
      cue.score.toFixed(2),
      createElement("span", { title: `Set by: ${cue.threshold_source}` }, cue.threshold.toFixed(2)),
    ]),
  );
  const table = createElement("table", {}, createRow(["Cue", "Result", "Score", "Threshold"], "th"), ...rows);
  const heading = createElement("h2", {}, createBadge(verdict), " ", title);
  return [heading, createElement("p", {}, message), ...(rows.length ? [createElement("div", { className: "scroll" }, table)] : [])];
}

export function renderPlots({ plots }) {
  return plots.flatMap(({ title, caption, url }) => [
    createElement("h3", {}, title),
    createNote(caption),
    createElement("img", { src: url, alt: title }),
  ]);
}
