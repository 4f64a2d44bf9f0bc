import { readFile } from "node:fs/promises";
import OpenAI from "openai";
import { LIMIT, MODEL, SCHEMA, VARIANT, converse } from "./common.mjs";

const client = new OpenAI({ maxRetries: LIMIT });
const read = {
  name: "read_file",
  parameters: SCHEMA,
  parse: JSON.parse,
  function: ({ path }) => readFile(path, "utf8").catch(String),
};
let messages = [];

await converse(async (content) => {
  const runner = client.chat.completions.runTools(
    {
      model: MODEL,
      messages: [...messages, { role: "user", content }],
      tools: [{ type: "function", function: read }],
      stream: VARIANT === "stream",
    },
    { maxChatCompletions: LIMIT },
  );
  const answer = await runner.finalContent();
  messages = runner.messages;
  return answer;
});
