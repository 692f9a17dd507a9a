// With Node 22.18 or later and "type": "module" in package.json, set command = ["node", "agent.ts"].
import { text } from "node:stream/consumers";
import { replayable, replaying } from "./replay.ts";

const lookupOrder = replayable("lookup_order", async (args) => {
  console.error("querying the real shop for", args);
  return { charges: [0] };
});

const request = JSON.parse(await text(process.stdin));
const output = await replaying(request, () =>
  request.input === "Hello"
    ? "Hello! How can I help?"
    : lookupOrder({ order_id: "70315" }).then(
        (order) => `You were charged ${order.charges}.`,
        (error) => `I could not look that up: ${error.message}`,
      ),
);
console.log(JSON.stringify({ output }));
