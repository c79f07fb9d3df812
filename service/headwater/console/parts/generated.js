// A control for any field of a request, chosen by its schema. An undefined value is left out of the
// request. Nothing is checked here: the server refuses a wrong value, and names its field.

import { decode } from "./address.js";
import { Button, Check, Group, Menu, Text } from "./controls.js";
import { DatasetMenu } from "./datasets.js";
import { useModels } from "./models.js";
import { describe, isDatasetId, isModelName, mayBeColumn, titleOf } from "./schema.js";
import { html } from "./ui.js";

// `columns` are the names in the request's data set. `names` gives texts for fixed values.
export function Generated({ name, schema, columns, names = {}, ...given }) {
  const field = describe(schema);
  const props = { label: titleOf(name), hint: field.description, ...given };
  const control = controlFor(name, field, columns, names, props);
  if (!field.takesNull) return control;
  const { label, value, onValue } = props;
  return html`<div class="stack">
    ${value !== null && control}
    <${Check} label="${label}: none" value=${value === null}
      onValue=${(none) => onValue(none ? null : undefined)} />
  </div>`;
}

function controlFor(name, field, columns, names, props) {
  const { words, open, byDefault, description } = field;
  const only = (test) => open.length > 0 && open.every(test);
  const record = open.find((one) => one.properties);
  const item = open.length === 1 && open[0].items && describe(open[0].items);
  const isColumn = (one) => mayBeColumn(one) && /column/i.test(name + description);
  const isColumnList = (one) => one.items && isColumn(one.items);
  const menu = (values) => {
    const choices = values.map((one) => [one, names[one] ?? String(one)]);
    const hasDefault = values.includes(byDefault);
    return html`<${Menu} ...${props} value=${props.value ?? (hasDefault ? byDefault : undefined)}
      choices=${hasDefault ? choices : [[undefined, "Default"], ...choices]} />`;
  };

  if (!open.length) return menu(words);
  if (!words.length && only(({ type }) => type === "boolean")) {
    if (byDefault != null) return html`<${Check} ...${props} value=${props.value ?? byDefault} />`;
    names = { true: "Yes", false: "No", ...names };
    return menu([true, false]);
  }
  if (record && open.length === 1) {
    return html`<${OptionalRecord} ...${props} words=${words} record=${record} columns=${columns} />`;
  }
  if (item && item.open.length === 1 && item.open[0].properties) {
    return html`<${Records} ...${props} record=${item.open[0]} columns=${columns} />`;
  }
  if (only(isDatasetId))
    return html`<${DatasetMenu} ...${props} others=${[[undefined, "None"]]} />`;
  if (only(isModelName))
    return html`<${ModelName} ...${props} words=${words} byDefault=${byDefault} />`;
  if (columns && only(isColumn)) return menu(columns);
  if (columns && only((one) => isColumn(one) || isColumnList(one))) {
    return html`<${Columns} ...${props} columns=${columns} single=${open.some(isColumn)} />`;
  }
  if (item) {
    const lines = [props.value ?? []].flat().map(write).join("\n");
    const read = (text) => text.split("\n").filter(Boolean).map(readerFor(item));
    return html`<${Text} ...${props} rows="2" placeholder="One a line" value=${lines}
      onValue=${(text) => props.onValue(nonEmpty(read(text)))} />`;
  }
  const suggestions = [...words, ...((open.some(isColumn) && columns) || [])];
  const isJson = only(({ type }) => type === "object" || type === "array");
  return html`<${Text} ...${props} suggestions=${suggestions} value=${write(props.value)}
    placeholder=${isJson ? "JSON" : write(byDefault)}
    onValue=${(text) => props.onValue(text === "" ? undefined : readerFor(field)(text))} />`;
}

const nonEmpty = (list) => (list.length ? list : undefined);
const write = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? undefined));

// A text is read as JSON if the field takes that type. Where it also takes strings, a number must
// be written as JSON would write it, so that a long id or `1.0` stays as it was typed.
const readerFor = (field) => (text) => {
  const takes = (type) => field.open.some((one) => (one.type ?? type) === type);
  const value = decode(text);
  const type = Array.isArray(value) ? "array" : typeof value;
  if (type !== "number") return type !== "string" && value !== null && takes(type) ? value : text;
  const isExact = String(value) === text || !takes("string");
  return isExact && (takes("number") || takes("integer")) ? value : text;
};

function ModelName({ words, byDefault, ...props }) {
  const names = useModels().map(({ id }) => id);
  return html`<${Text} ...${props} placeholder=${byDefault} suggestions=${[...words, ...names]}
    onValue=${(text) => props.onValue(text || undefined)} />`;
}

// With `single`, one column is sent as a string and not as a list.
export function Columns({ label, hint, columns, single, value, onValue }) {
  const chosen = [value ?? []].flat();
  const toggle = (name) => (on) => {
    const names = on ? [...chosen, name] : chosen.filter((one) => one !== name);
    onValue(single && names.length === 1 ? names[0] : nonEmpty(names));
  };
  return html`<${Group} label=${label} hint=${hint}>
    <div class="ticks">
      ${[...new Set([...columns, ...chosen])].map(
        (name) =>
          html`<${Check} label=${name} value=${chosen.includes(name)} onValue=${toggle(name)} />`,
      )}
    </div>
  <//>`;
}

const recordFields = (record, columns, value, onValue) =>
  Object.entries(record.properties).map(
    ([name, schema]) =>
      html`<${Generated} name=${name} schema=${schema} columns=${columns} value=${value[name]}
        onValue=${(one) => onValue({ ...value, [name]: one })} />`,
  );

// An object of further options, which is off until it is ticked or chosen.
function OptionalRecord({ words, record, columns, ...props }) {
  const { label, value, onValue } = props;
  const isOn = typeof value === "object";
  const custom = isOn ? value : {};
  const choices = [[undefined, "Default"], ...words, [custom, "Set below"]];
  const toggle = (on) => onValue(on ? {} : undefined);
  return html`<div class="stack">
    ${
      words.length
        ? html`<${Menu} ...${props} choices=${choices} />`
        : html`<${Check} ...${props} onValue=${toggle} />`
    }
    ${
      isOn &&
      html`<div class="nested" role="group" aria-label="${label} options">
      ${recordFields(record, columns, custom, onValue)}
    </div>`
    }
  </div>`;
}

function Records({ label, hint, record, columns, value = [], onValue }) {
  const one = (item, at) =>
    html`<div class="nested" role="group" aria-label="${label} ${at + 1}">
      ${recordFields(record, columns, item, (changed) => onValue(value.with(at, changed)))}
      <${Button} onPress=${() => onValue(nonEmpty(value.toSpliced(at, 1)))}>Remove<//>
    </div>`;
  return html`<${Group} label=${label} hint=${hint}>
    ${value.map(one)}
    <${Button} aria-label="Add to ${label}" onPress=${() => onValue([...value, {}])}>Add<//>
  <//>`;
}
