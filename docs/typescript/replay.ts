// Replay for a TypeScript agent: copy this file. Wrap each tool in `replayable`, and each request in `replaying`.
import { AsyncLocalStorage } from "node:async_hooks";

type Post = (url: string, message: object) => Promise<any>;
type Trials = AsyncLocalStorage<{ toolsUrl?: string | null }>;
type Replaying = <T>(request: { tools_url?: string | null }, work: () => T) => Promise<T>;
type Replayable = <A, R>(name: string, tool: (args: A) => Promise<R>) => (args: A) => Promise<R>;

const trials: Trials = new AsyncLocalStorage();

const isOn = () => process.env.TRACEMINE_REPLAY === "1";
let hasTools = false;
let latestUrl = "";

const post: Post = async (url, message) => (await fetch(url, { method: "POST", body: JSON.stringify(message) })).json();

export const replaying: Replaying = async (request, work) => {
  if (isOn() && request.tools_url) {
    latestUrl = request.tools_url;
    if (hasTools) await post(request.tools_url, { acknowledge: true });
  }
  return trials.run({ toolsUrl: request.tools_url }, work);
};

export const replayable: Replayable = (name, tool) => {
  hasTools = true;
  return async (args) => {
    if (!isOn()) return tool(args);
    const trial = trials.getStore();
    if (!trial) {
      if (latestUrl) await post(latestUrl, { name, outside_trial: true });
      throw new Error(`${name} was called outside replaying()`);
    }
    if (!trial.toolsUrl) return tool(args);
    try {
      JSON.stringify(args);
    } catch (error) {
      await post(trial.toolsUrl, { name, failed: String(error) });
      throw error;
    }
    const served = await post(trial.toolsUrl, { name, args });
    if (served.run) return tool(args);
    if ("error" in served) throw new Error(served.error);
    return served.result;
  };
};
