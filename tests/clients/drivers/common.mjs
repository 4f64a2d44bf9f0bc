// What the Node drivers share. Each runs as `DRIVER VARIANT PROMPT...`, in the task's folder.
export const LIMIT = 40;
export const MODEL = "gpt-4.1";
export const SCHEMA = {
  type: "object",
  properties: { path: { type: "string" } },
  required: ["path"],
};
const [variant, ...prompts] = process.argv.slice(2);
export const VARIANT = variant;

export async function converse(ask) {
  for (const prompt of prompts) {
    try {
      console.log("answer:", await ask(prompt));
    } catch (error) {
      console.log("raised:", error.name, error.message);
    }
  }
}
