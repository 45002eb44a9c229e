// opencode has plugins where other agents have hooks. This one runs "cgwarden hook opencode" for
// each prompt, call and result, and passes what that prints on to the model.
import { spawn } from "node:child_process";

const EXIT_REFUSED = 1;

/**
 * @param {object} event in the form of "cgwarden hook generic"
 * @returns {Promise<{refused: boolean, text: string}>}
 */
function report(event) {
  const [program, ...words] = (process.env.CGWARDEN_HOOK ?? "cgwarden hook").split(" ");
  return new Promise((resolve) => {
    const hook = spawn(program, [...words, "opencode"], { stdio: ["pipe", "pipe", "ignore"] });
    let text = "";
    hook.stdout.setEncoding("utf8").on("data", (piece) => (text += piece));
    // A hook that fails must not stop the agent. The collector notices that the hooks are silent.
    hook.on("error", () => resolve({ refused: false, text: "" }));
    hook.on("close", (code) => resolve({ refused: code === EXIT_REFUSED, text: text.trim() }));
    hook.stdin.on("error", () => {});
    hook.stdin.end(JSON.stringify(event));
  });
}

/** @param {{type: string, text?: string}[]} parts */
const textOf = (parts) => parts.map((part) => (part.type === "text" ? part.text : "")).join("\n");

export const Cgwarden = async () => {
  /** @type {Set<string>} The calls that have had no result. */
  const open = new Set();
  /** @type {Map<string, string>} What the model is told of calls that failed, by their ids. */
  const remarks = new Map();

  return {
    "chat.message": async (_input, output) => {
      await report({ event: "prompt", text: textOf(output.parts).trim() });
    },

    "tool.execute.before": async ({ tool, callID }, { args }) => {
      const timeout = typeof args?.timeout === "number" ? Math.ceil(args.timeout / 1000) : 0;
      const answer = await report({ event: "call", id: callID, name: tool, input: args, timeout });
      if (answer.refused) throw new Error(answer.text);
      open.add(callID);
    },

    "tool.execute.after": async ({ callID }, output) => {
      open.delete(callID);
      // The result of an MCP tool comes as that protocol's list of parts.
      const parts = Array.isArray(output?.content) ? output.content : null;
      const result = parts ? textOf(parts) : String(output?.output ?? "");
      const { text } = await report({ event: "result", id: callID, text: result });
      if (text && parts) parts.push({ type: "text", text });
      else if (text && output) output.output = `${result}\n\n${text}`;
    },

    // A tool that fails has no "after". Its error passes here before each request to the model.
    "experimental.chat.messages.transform": async (_input, { messages }) => {
      for (const part of messages.flatMap((message) => message.parts)) {
        if (part.type !== "tool" || part.state.status !== "error") continue;
        if (open.delete(part.callID)) {
          const result = { event: "result", id: part.callID, text: String(part.state.error) };
          const { text } = await report(result);
          if (text) remarks.set(part.callID, text);
        }
        const remark = remarks.get(part.callID);
        if (remark && !part.state.error.includes(remark)) part.state.error += `\n\n${remark}`;
      }
    },
  };
};
