// Data: drop a file; see its columns, notices and distributions.

import { json } from "../parts/api.js";
import { button, field, frame, more, select } from "../parts/controls.js";
import { DatasetMenu, isNumeric, nameOf } from "../parts/datasets.js";
import { card, notices, table } from "../parts/display.js";
import { html, replace, svg } from "../parts/dom.js";
import { count, number } from "../parts/numbers.js";
import { picture } from "../parts/picture.js";
import { Snippets, pythonCall } from "../parts/snippets.js";
import { Stage } from "../parts/stage.js";
import { uploadOptions } from "./data-options.js";

const MAX_GROUPS = 12;

export function data() {
  const stage = new Stage();
  const snippets = new Snippets();
  const datasets = new DatasetMenu("houses.csv", () => stage.run("Reading", inspect));
  const uploads = new Map(); // a data set's id -> the call that made it
  let lastFile;
  let uploading = 0;

  const options = uploadOptions(() => lastFile && upload(lastFile));
  const chooser = html("input.unseen", {
    type: "file",
    onchange: () => {
      if (chooser.files.length) upload(chooser.files[0]);
      chooser.value = ""; // so that the same file can be chosen again, after it is edited
    },
  });
  const zone = html(
    "label.drop",
    chooser,
    html("strong", "Drop a file, or choose one"),
    html("small", "CSV, TSV, JSON, Parquet, xlsx or text"),
  );

  function upload(file) {
    lastFile = file;
    const call = uploadCall(file, options.read());
    snippets.show(call);
    stage.run(`Uploading ${file.name}`, async (signal) => {
      uploading++;
      const { id } = await json(call, signal).finally(() => uploading--);
      uploads.set(id, call);
      await datasets.list(id, signal);
      return inspect(signal);
    });
  }

  async function inspect(signal) {
    const dataset = await datasets.read(signal);
    const made =
      uploads.get(dataset.id) ?? uploadCall({ name: datasets.example ?? nameOf(dataset) });
    const plot = distribution(dataset, signal, (call) => snippets.show(made, call));
    const size = `${count(dataset.rows, "row")} · ${count(dataset.columns.length, "column")}`;
    const target = datasets.element.value;
    const next = html(
      "p.links",
      html("a", { href: `#regress/${target}` }, "Fit a regression to it"),
      html("a", { href: `#train/${target}` }, "Train a classifier on it"),
      html("a", { href: `#label//${target}` }, "Label its texts"),
      datasets.example &&
        html("a", { href: `console/examples/${target}`, download: true }, "Download it"),
    );
    return [
      notices(dataset.notices),
      card(
        nameOf(dataset),
        `${size} · ${datasets.origin ?? dataset.format}`,
        columnTable(dataset, plot.choose),
        next,
      ),
      plot.element,
      card("First rows", "", firstRows(dataset)),
    ];
  }

  const element = frame({
    title: "Data",
    lede: "Drop a table to see how it was read and what is in it.",
    controls: [
      zone,
      field("Data set", datasets.element),
      more("How to read the file", options.fields),
    ],
    results: stage.element,
    snippets,
  });
  element.addEventListener("dragover", () => zone.classList.add("over"));
  element.addEventListener("dragleave", () => zone.classList.remove("over"));
  element.addEventListener("drop", ({ dataTransfer: { files } }) => {
    zone.classList.remove("over");
    if (files.length) upload(files[0]);
  });

  function refresh(wanted) {
    if (uploading) return; // coming back to the view must not abort an upload
    stage.run("Reading", (signal) => datasets.list(wanted, signal).then(() => inspect(signal)));
  }
  return { element, refresh };
}

function uploadCall(file, options = {}) {
  const python = [
    pythonCall("dataset = client.upload", options, file.name),
    "print(dataset.id, dataset.rows, dataset.columns)",
  ];
  return { path: "v1/datasets", query: { name: file.name, ...options }, file, python };
}

function columnTable({ columns }, choose) {
  const numeric = (name) => (column) => (isNumeric(column) ? number(column[name]) : "");
  return table(
    "Columns",
    [
      ["Column", ({ name }) => button(name, () => choose(name)), "link"],
      ["Type", ({ type }) => type, "quiet"],
      ["Missing", ({ missing }) => number(missing)],
      ["Distinct", ({ distinct }) => number(distinct)],
      ["Mean", numeric("mean")],
      ["SD", numeric("sd")],
      ["Values", (column) => (column.median == null ? levels(column) : spread(column)), "words"],
    ],
    columns,
  );
}

const levels = ({ levels }) =>
  html("span.clipped", (levels ?? []).map(({ value, count }) => `${value} (${count})`).join(", "));

// A box plot the height of a line, between the least and the greatest value.
function spread({ min, q1, median, q3, max }) {
  const x = (value) => 1 + (98 * (value / 2 - min / 2)) / (max / 2 - min / 2 || 1);
  const label = `Quartiles ${[q1, median, q3].map((value) => number(value)).join(", ")}`;
  const box = svg(
    "svg",
    { viewBox: "0 0 100 12", role: "img", "aria-label": label },
    svg("path", { d: "M1 6H99" }),
    svg("rect", { x: x(q1), width: x(q3) - x(q1), y: 1, height: 10, rx: 1 }),
    svg("path", { d: `M${x(median)} 1V11` }),
  );
  return html("span.spread", { title: label }, html("span", number(min)), box, number(max));
}

function distribution({ id, columns }, owner, onCall) {
  const groups = columns.filter(({ distinct }) => distinct > 1 && distinct <= MAX_GROUPS);
  const column = select(columns.map(nameOf), draw);
  const kind = select([["", "Automatic"], "histogram", "box", "violin", "bar", "line"], draw);
  const by = select([["", "Nothing"], ...groups.map(nameOf)], draw);
  const place = html("div");
  let drawing;

  function draw() {
    drawing?.abort();
    drawing = new AbortController();
    const [plot, group] = [kind.value || undefined, by.value || undefined];
    const query = { column: column.value, plot, by: group };
    const call = { path: `v1/datasets/${id}/plot`, query };
    const signal = AbortSignal.any([owner, drawing.signal]);
    replace(place, picture(call, `The distribution of ${column.value}`, signal));
    const python = [
      "",
      pythonCall("svg = client.plot_dataset", query, id),
      'with open("plot.svg", "wb") as file:',
      "    file.write(svg)",
    ];
    onCall({ ...call, accept: "image/svg+xml", output: "plot.svg", python });
  }

  function choose(name) {
    column.value = name;
    kind.value = "";
    column.focus();
    place.scrollIntoView({ block: "nearest" });
    draw();
  }

  draw();
  const menus = html(
    "div.row",
    field("Column", column),
    field("Plot", kind),
    field("Group by", by),
  );
  return { element: card("Distribution", "", menus, place), choose };
}

function firstRows({ columns, head }) {
  const column = (one) => [
    one.name,
    (row) => html("span.clipped", String(row[one.name] ?? "–")),
    isNumeric(one) ? "number" : "words",
  ];
  return table("First rows", columns.map(column), head);
}
