// The parts of the gateway's JSON that the console reads. `/openapi.json` has the whole.

/**
 * @typedef {{ input: number, output: number, cost?: number }} Usage
 * @typedef {{ id: string, name: string, arguments: string }} Call
 * @typedef {{ id: string, name: string, size: number }} Delivered
 * @typedef {{ question: string, options: string[], secret: boolean }} Field
 */

/**
 * @typedef {object} Tenant
 * @property {string} id
 * @property {string[]} agents
 * @property {number} tokens_today
 * @property {number} stored_bytes
 * @property {{ tokensPerDay: number, storedMib: number }} quotas
 */

/**
 * @typedef {object} Summary
 * @property {string} id
 * @property {string} [user]
 * @property {string} agent
 * @property {string | null} runtime
 * @property {string | null} model
 * @property {Usage} usage
 * @property {string} updated
 */

/**
 * @typedef {{ type: "text" | "reasoning", text: string }
 *   | { type: "image", media_type: string, data: string }
 *   | ({ type: "tool_call" } & Call)} Part
 * @typedef {{ id: number, at: string } & (
 *   | { role: "user" | "assistant", content: Part[] }
 *   | { role: "tool", call_id: string, content: Part[], is_error: boolean }
 *   | { role: "compaction", failure?: string, summary?: string })} Entry
 * @typedef {Summary & { messages: Entry[] }} Session
 */

/**
 * An event of a turn, or a step of its trajectory. Each type has its own fields, and a newer
 * gateway may have more types.
 * @typedef {{ type: string, [field: string]: any }} Step
 */

/**
 * @typedef {{ id: string, session: string, user?: string, expires: string } & (
 *   | { kind: "approval", call: Call, reasons: string[] }
 *   | { kind: "input", fields: Field[] })} Question
 */

/**
 * @typedef {object} Plugin
 * @property {string} id
 * @property {string} version
 * @property {string | null} description
 * @property {"bundled" | "loaded" | "installed" | "tenant"} origin
 * @property {boolean} enabled
 * @property {string | null} problem
 * @property {boolean} is_harness
 * @property {string} digest
 * @property {string | null} signer
 * @property {string | null} previous
 * @property {string[]} permissions
 */

/**
 * @typedef {"requests" | "input" | "output" | "cache_read" | "cache_write"} Counted
 * @typedef {{ model: string, payer: string, cost?: number } & Record<Counted, number>} Total
 */

export {};
