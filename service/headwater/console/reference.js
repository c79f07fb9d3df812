// The API reference: Swagger UI, in the console's theme.

import "./parts/theme.js";

const spec = await (await fetch("openapi.json")).json();

// Swagger UI fills in a parameter's `example`, and not the `examples` of its schema.
for (const operation of Object.values(spec.paths).flatMap(Object.values)) {
  for (const parameter of operation.parameters ?? []) {
    if (parameter.in === "path") parameter.example = parameter.schema.examples?.[0];
  }
}

// Swagger UI makes a landmark of the operations, and none of the introduction above them.
const asHeader =
  (Info, { React }) =>
  (props) =>
    React.createElement("header", { role: "banner" }, React.createElement(Info, props));

SwaggerUIBundle({
  spec,
  dom_id: "#reference",
  deepLinking: false, // it would put a link inside each operation's button
  tryItOutEnabled: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null, // by default, Swagger UI sends the schema's address to an online validator
  plugins: [() => ({ wrapComponents: { InfoContainer: asHeader } })],
});
