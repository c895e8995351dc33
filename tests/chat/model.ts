import { SCRIPTED_MODEL, Service } from "./processes";

export interface Call {
  name: string;
  arguments: object;
  /** The characters of the arguments in each delta. */
  fragment?: number;
}

export interface Reply {
  /** One delta each. */
  text?: string[];
  reasoning?: string[];
  calls?: Call[];
  pauseMs?: number;
  /** The reply stops before its end until this name is released. */
  hold?: string;
  status?: number;
  message?: string;
  /** The response ends before the reply does. */
  fault?: "cut";
}

export const says = (text: string, hold?: string): Reply => ({ text: [text], hold });
export const calls = (...list: Call[]): Reply => ({ calls: list });
export const read = (file: string): Call => ({ name: "read", arguments: { file_path: file } });
export const bash = (command: string): Call => ({ name: "bash", arguments: { command } });
export const write = (file: string, content: string): Call => ({
  name: "write",
  arguments: { file_path: file, content },
});
export const edit = (file: string, from: string, to: string): Call => ({
  name: "edit",
  arguments: { file_path: file, old_string: from, new_string: to },
});

/** The scripted model: the only part of these tests that is not real. */
export class Model {
  private constructor(private readonly service: Service) {}

  static async start(): Promise<Model> {
    return new Model(await Service.start(SCRIPTED_MODEL, []));
  }

  get url(): string {
    return this.service.url;
  }

  async script(...replies: Reply[]): Promise<void> {
    await this.post("/script", replies);
  }

  async release(hold: string): Promise<void> {
    await this.post(`/release/${hold}`, {});
  }

  /** The messages of the agent's newest request, as JSON. Requests for titles offer no tools. */
  async lastRequest(): Promise<string> {
    const response = await fetch(new URL("/requests", this.url));
    const requests = (await response.json()) as { tools?: unknown; messages: unknown }[];
    return JSON.stringify(requests.findLast((request) => request.tools)?.messages ?? []);
  }

  stop(): Promise<void> {
    return this.service.stop();
  }

  private async post(path: string, body: unknown): Promise<void> {
    const init = {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
    };
    const response = await fetch(new URL(path, this.url), init);
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
  }
}
