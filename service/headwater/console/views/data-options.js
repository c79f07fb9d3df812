// The controls for an upload's options.

import { field, select, textArea } from "../parts/controls.js";
import { html } from "../parts/dom.js";

const DETECT = ["", "Detect"];
const ONE_A_LINE = "Column names, one a line.";

// Each kind of control makes its element, and reads the option's value from its text.
const text = (placeholder) => [html("input", { placeholder }), String];
const whole = (placeholder) => [html("input", { type: "number", min: 0, placeholder }), Number];
const choice = (...values) => [select([DETECT, ...values], () => {}), String];
const lines = () => [textArea("", () => {}, 2), (value) => value.split("\n").filter(Boolean)];
const flag = () => [choice(["true", "Yes"], ["false", "No"])[0], JSON.parse];

// `read` returns the options that are set.
export function uploadOptions(onchange) {
  const options = [
    ["format", "Format", choice("csv", "tsv", "json", "jsonl", "parquet", "xlsx", "text")],
    ["encoding", "Encoding", text("utf-8")],
    ["separator", "Separator", choice("comma", "semicolon", "tab", "pipe", "space", "none")],
    ["quotes", "Quotes wrap cells", flag()],
    ["comments", "Comments start with #", flag()],
    ["decimal", "Decimal mark", choice("point", "comma")],
    ["date_order", "Date order", choice("dmy", "mdy", "ymd")],
    ["sheet", "Sheet", text("The first")],
    ["orient", "JSON orient", choice("columns", "index", "records")],
    ["header_row", "Header row", whole("Detect"), "Counted from 1; 0 if there is none."],
    ["skip_first", "Skip first", whole("Detect"), "Rows to leave out below the names."],
    ["skip_last", "Skip last", whole("0"), "Rows to leave out at the end."],
    ["totals", "Totals", choice("keep", "drop")],
    ["row_names", "Row names", flag(), "A first cell in each row that has no header."],
    ["pad_rows", "Pad rows", flag(), "Take a short row's last cells to be missing."],
    ["missing", "Missing values", lines(), "Such as -999, one a line."],
    ["as_text", "As text", lines(), ONE_A_LINE],
    ["as_number", "As number", lines(), ONE_A_LINE],
    ["merge_spellings", "Merge spellings", lines(), ONE_A_LINE],
  ];
  const fields = options.map(([, label, [control], hint]) => {
    control.addEventListener("change", onchange);
    return field(label, control, hint);
  });
  const read = () =>
    Object.fromEntries(
      options
        .filter(([, , [control]]) => control.value)
        .map(([name, , [control, parse]]) => [name, parse(control.value)]),
    );
  return { fields, read };
}
