// An extension's dialogs. A plugin cannot wait for its user, so the host asks and calls again.
//
// The handler then runs from its start, and gets the earlier answers. Its variables were not stored,
// and its earlier requests are answered from a record, so nothing happens twice.

import type { Variables } from "./variables.ts";

export interface Dialog {
  question: string;
  /** Empty for any text. */
  options: string[];
}

/** `undefined` if the user has given no answer. */
export type Ask = (dialog: Dialog) => Promise<string | undefined>;

/** What the host gives back with each answer. */
interface Progress {
  answers: (string | null)[];
  responses: { status: number; headers: [string, string][]; body: string }[];
}

export type Attempt<T> = { result: T } | { dialog: Dialog; progress: Progress };

/** A gate with more ways through its dialogs than this blocks. */
const MOST_WAYS = 32;

/** Runs `handler` until it returns or comes to a dialog that has no answer yet. */
export async function attempt<T>(progress: Progress, handler: (ask: Ask) => Promise<T>) {
  const [answers, { promise, resolve }] = [
    [...progress.answers],
    Promise.withResolvers<Attempt<T>>(),
  ];
  const ask: Ask = async (dialog) => {
    if (answers.length === 0) {
      resolve({ dialog, progress });
      await new Promise(() => {});
    }
    return answers.shift() ?? undefined;
  };
  // It is named in a string, so that a plugin that makes no request needs no `fetch`.
  const [global, name] = [globalThis as any, "fetch"];
  const real = global[name];
  global[name] &&= recording(real, progress.responses);
  try {
    return await Promise.race([promise, handler(ask).then((result) => ({ result }))]);
  } finally {
    global[name] = real;
  }
}

/** The progress in the `extra` of a call or an invocation. */
export function progressIn(extra: string | undefined): Progress {
  const { answers, resume } = JSON.parse(extra ?? "{}");
  return resume ? { ...resume, answers: [...resume.answers, answers?.[0] ?? null] } : start();
}

/** What has the host ask. */
export function requestFor({ dialog, progress }: { dialog: Dialog; progress: Progress }): string {
  return JSON.stringify({ ask: [dialog], resume: progress });
}

/**
 * Runs a gate once for each answer to its dialogs. If some answers pass the call and others block
 * it, the user is asked for an approval, which stands for the first answer that passes it.
 */
export async function explore<T extends { tag: string }>(
  variables: Variables,
  gate: (ask: Ask) => Promise<T>,
) {
  const [ways, { responses }] = [[[] as string[]], start()];
  const [decisions, questions] = [[] as T[], new Set<string>()];
  for (const answers of ways) {
    const ended = await attempt({ answers, responses }, gate);
    if ("result" in ended && answers.length === 0) {
      return ended.result;
    }
    // What follows an answer is not kept, since the user has not given that answer.
    variables.reset();
    if ("result" in ended) {
      decisions.push(ended.result);
    } else if (ended.dialog.options.length === 0 || ways.length > MOST_WAYS) {
      throw new Error(
        `a gate can ask only for a choice, which this is not: ${ended.dialog.question}`,
      );
    } else {
      questions.add(ended.dialog.question);
      ways.push(...ended.dialog.options.map((option) => [...answers, option]));
    }
  }
  const passed = decisions.find(({ tag }) => tag !== "block");
  if (passed?.tag === "rewrite") {
    throw new Error("a gate cannot both ask about a call and change it");
  }
  return passed ? { tag: "ask", val: [...questions].join("\n") } : decisions[0];
}

function start(): Progress {
  return { answers: [], responses: [] };
}

function recording(send: (...given: unknown[]) => Promise<any>, responses: Progress["responses"]) {
  let count = 0;
  return async (...given: unknown[]) => {
    const at = count++;
    if (!responses[at]) {
      const response = await send(...given);
      const body = (await response.bytes()).toBase64();
      responses[at] = { status: response.status, headers: [...response.headers], body };
    }
    return new (globalThis as any)["Response"](
      Uint8Array.fromBase64(responses[at].body),
      responses[at],
    );
  };
}
