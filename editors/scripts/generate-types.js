// Turns protocol/schema.json into TypeScript. Every build runs this, so the types cannot go stale.

import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { compile } from "json-schema-to-typescript";

/** @typedef {import("json-schema-to-typescript").JSONSchema} Schema */

/**
 * The compiler reads draft 4, where a `$ref` has no siblings, and takes a schema that has only
 * annotations for an object.
 * @param {string} _key
 * @param {Schema | null} value
 */
function simplify(_key, value) {
  if (
    typeof value?.description === "string" &&
    Object.keys(value).every((key) => ["description", "default"].includes(key))
  )
    return true;
  if (!value?.$ref) return value;
  const { $ref, ...siblings } = value;
  return siblings.properties ? { allOf: [{ $ref }, siblings] } : { $ref };
}

/**
 * @param {Record<string, Schema>} properties
 * @returns {Schema}
 */
function record(properties) {
  return { type: "object", properties, required: Object.keys(properties) };
}

/**
 * @param {Record<string, Schema>} table
 * @param {(entry: Schema) => Schema} convert
 */
function recordOf(table, convert) {
  return record(
    Object.fromEntries(Object.entries(table).map(([name, entry]) => [name, convert(entry)])),
  );
}

const editors = join(import.meta.dirname, "..");
const schema = JSON.parse(
  await readFile(join(editors, "../protocol/schema.json"), "utf8"),
  simplify,
);
const tables = record({
  capabilities: schema.capabilities,
  methods: recordOf(schema.methods, (group) =>
    recordOf(group, ({ params, result }) => record({ params, result })),
  ),
  events: record(schema.events),
  nodes: record(schema.nodes),
});
const types = await compile({ ...tables, $defs: schema.$defs }, "Protocol", {
  additionalProperties: false,
  bannerComment: "// Generated from protocol/schema.json by scripts/generate-types.js.",
  format: false,
});
// Apart, because the minifier picks names by the text of every file that it reads: with the types
// among those, any change to the schema would make the committed bundle stale.
const output = join(editors, "chat/src/protocol/generated");
await mkdir(output, { recursive: true });
await writeFile(join(output, "types.ts"), types);
await writeFile(join(output, "version.ts"), `export const PROTOCOL_VERSION = ${schema.version};\n`);
