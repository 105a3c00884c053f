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
  html(
    "dl",
    {},
    pairs.flatMap(([term, ...text]) => [html("dt", {}, term), html("dd", {}, ...text)]),
  );

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** A model of this server and a record for it, or made-up ones while it has none. */
async function example() {
  try {
    const [{ model }] = await ask("models", { limit: 1 });
    const { features } = await ask("dashboard/inside", { model });
    const values = features
      .filter((x) => x.example)
      .map((x) => [x.name, x.is_text ? x.example : JSON.parse(x.example)]);
    return { model, body: JSON.stringify(Object.fromEntries(values)) };
  } catch {
    return { model: "default", body: '{"km": 3.2, "city": "Oslo"}' };
  }
}

function requestOf(form, path) {
  const { body, model, ...rest } = Object.fromEntries(new FormData(form));
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value));
  const isDots = model === "." || model === ".."; // which a client would tidy out of a path
  if (isDots) query.set("model", model);
  const url = new URL(`.${path.replace("{model}", isDots ? "-" : encodeURIComponent(model))}`, location);
  url.search = query;
  return { url: url.href, body };
}

const curlLine = ({ url, body }) => `curl ${quoted(url)}${body == null ? "" : ` --data-raw ${quoted(body)}`}`;

async function send({ url, body }, method) {
  const response = await fetch(url, { method, body });
  const isJson = response.headers.get("Content-Type").includes("json");
  const text = isJson ? JSON.stringify(await response.json(), null, 2) : await response.text();
  const shown = text.length > ANSWER_SHOWN ? `${text.slice(0, ANSWER_SHOWN)}…` : text;
  return `${response.status} ${response.statusText}\n${shown}`;
}

function operation(path, method, { summary, parameters, requestBody, responses }, example) {
  const [output, curl] = [html("output", {}), html("pre", { class: "curl" })];
  const fields = parameters.map(({ name, description, required, schema }) => {
    const options = ["", ...(schema.enum ?? [])].map((value) => html("option", {}, value));
    const value = name === "model" ? example.model : null;
    const input = schema.enum
      ? html("select", { name }, options)
      : html("input", { name, value, required: required || null });
    return html("label", {}, name, input, html("small", {}, description));
  });
  const body =
    requestBody && html("label", {}, "body", html("textarea", { name: "body", rows: 4 }, example.body));
  const oninput = () => curl.replaceChildren(curlLine(requestOf(form, path)));
  const onsubmit = async (event) => {
    event.preventDefault();
    output.replaceChildren(html("pre", {}, await send(requestOf(form, path), method).catch(String)));
  };
  const form = html("form", { oninput, onsubmit }, fields, body, curl, html("button", {}, "Send"), output);
  oninput();
  const answers = Object.entries(responses).map(([status, { description, content }]) => {
    const type = html("code", { class: "faint" }, typeOf(Object.values(content)[0].schema));
    return [status, `${description} `, type];
  });
  return html(
    "details",
    { class: "card", open: path.endsWith("/predict") || null },
    html(
      "summary",
      {},
      html("code", {}, html("b", {}, method.toUpperCase()), path),
      html("small", {}, summary),
    ),
    form,
    definitions(answers),
  );
}

function shape([name, { description, properties }]) {
  const fields = Object.entries(properties).map(([key, x]) => [key, html("code", {}, typeOf(x))]);
  const about = description && remark(description);
  return html("details", { class: "card" }, html("summary", {}, name), about, definitions(fields));
}

const [{ info, paths, components }, given] = await Promise.all([ask("openapi.json"), example()]);
document
  .querySelector("main")
  .append(
    remark(info.description),
    ...Object.entries(paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, details]) => operation(path, method, details, given)),
    ),
    html("h2", {}, "Schemas"),
    ...Object.entries(components.schemas).map(shape),
  );
