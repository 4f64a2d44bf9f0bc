import { readFile } from "node:fs/promises";
import { openai } from "@ai-sdk/openai";
import { ToolLoopAgent, jsonSchema, stepCountIs, tool } from "ai";
import { LIMIT, MODEL, SCHEMA, VARIANT, converse } from "./common.mjs";

const read_file = tool({
  inputSchema: jsonSchema(SCHEMA),
  execute: ({ path }) => readFile(path, "utf8"),
});
const agent = new ToolLoopAgent({
  model: openai(MODEL),
  tools: { read_file },
  stopWhen: stepCountIs(LIMIT),
  maxRetries: LIMIT,
});
const messages = [];

await converse(async (content) => {
  messages.push({ role: "user", content });
  const result = await agent[VARIANT === "stream" ? "stream" : "generate"]({ messages });
  const answer = await result.text;
  messages.push(...(await result.responseMessages));
  return answer;
});
