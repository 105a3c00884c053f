// The OpenAPI document as a page, with a form to try each operation.

import { html, remark } from "./elements.js";
import { ask } from "./server.js";

const ANSWER_SHOWN = 20_000;

function typeOf(schema) {
  if (schema.$ref) return schema.$ref.split("/").at(-1);
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (schema.items) return `${typeOf(schema.items)}[]`;
  return (schema.oneOf ?? schema.anyOf)?.map(typeOf).join(" | ") ?? schema.type ?? "any";
}

const definitions = (pairs) =>
  html("dl", {}, pairs.flatMap(([term, ...text]) => [html("dt", {}, term), html("dd", {}, ...text)]));

async function send(form, method, path) {
  const { body, model, ...rest } = Object.fromEntries(new FormData(form));
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value));
  const address = `.${path.replace("{model}", encodeURIComponent(model))}?${query}`;
  const response = await fetch(address, { method, body });
  const text = JSON.stringify(await response.json(), null, 2);
  const shown = text.length > ANSWER_SHOWN ? `${text.slice(0, ANSWER_SHOWN)}…` : text;
  return `${response.status} ${response.statusText}\n${shown}`;
}

function operation(path, method, { summary, parameters, requestBody, responses }) {
  const output = html("output", {});
  const fields = parameters.map(({ name, description, required, schema }) => {
    const options = ["", ...(schema.enum ?? [])].map((value) => html("option", {}, value));
    const input = schema.enum ? html("select", { name }, options) : html("input", { name, required });
    return html("label", {}, name, input, html("small", {}, description));
  });
  const body = requestBody && html("label", {}, "body", html("textarea", { name: "body", rows: 4 }, "{}"));
  const onsubmit = async (event) => {
    event.preventDefault();
    output.replaceChildren(html("pre", {}, await send(event.target, method, path).catch(String)));
  };
  const answers = Object.entries(responses).map(([status, { description, content }]) => {
    const type = html("code", { class: "faint" }, typeOf(content["application/json"].schema));
    return [status, `${description} `, type];
  });
  return html(
    "details",
    { class: "card" },
    html("summary", {}, html("code", {}, html("b", {}, method.toUpperCase()), path), html("small", {}, summary)),
    definitions(answers),
    html("form", { onsubmit }, fields, body, html("button", {}, "Send"), output),
  );
}

function shape([name, { description, properties }]) {
  const fields = Object.entries(properties).map(([key, x]) => [key, html("code", {}, typeOf(x))]);
  const about = description && remark(description);
  return html("details", { class: "card" }, html("summary", {}, name), about, definitions(fields));
}

const { info, paths, components } = await ask("openapi.json");
document.querySelector("main").append(
  remark(info.description),
  ...Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, details]) => operation(path, method, details)),
  ),
  html("h2", {}, "Schemas"),
  ...Object.entries(components.schemas).map(shape),
);
