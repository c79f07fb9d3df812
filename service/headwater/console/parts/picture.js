// A picture that the API draws. In an <img>, an SVG can neither run nor load anything.

import { send } from "./api.js";
import { button } from "./controls.js";
import { html } from "./dom.js";
import { Stage, failure } from "./stage.js";

const TYPES = { svg: "image/svg+xml", png: "image/png" };

// `owner` is the abort signal of the result that contains the picture.
export function picture(call, description, owner) {
  const stage = new Stage();
  stage.element.classList.add("picture");
  stage.run("Drawing", async () => {
    const image = html("img", { alt: description, src: await dataUrl(call, "svg", owner) });
    const save = (format) =>
      button(format.toUpperCase(), async () => {
        const download = `${call.query?.plot ?? "picture"}.${format}`;
        try {
          html("a", { download, href: await dataUrl(call, format) }).click();
        } catch (error) {
          caption.replaceChildren(failure(error));
        }
      });
    const caption = html("figcaption", "Save as", save("svg"), save("png"));
    return html("figure", image, caption);
  });
  owner.addEventListener("abort", () => stage.cancel());
  return stage.element;
}

// One at a time: each picture of a regression is a fit, and the server admits only a few at once.
let queue = Promise.resolve();

async function dataUrl(call, format, signal) {
  const drawn = queue.then(() => send({ ...call, accept: TYPES[format] }, signal));
  queue = drawn.catch(() => {});
  const blob = await (await drawn).blob();
  const reader = new FileReader();
  reader.readAsDataURL(blob);
  await new Promise((resolve) => (reader.onloadend = resolve));
  return reader.result;
}
