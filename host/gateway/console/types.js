// The parts of the gateway's JSON that the console reads. `/openapi.json` has the whole.

/**
 * @typedef {{ input: number, output: number, cost?: number }} Usage
 * @typedef {{ id: string, name: string, arguments: string }} Call
 * @typedef {{ id: string, name: string, size: number }} Delivered
 * @typedef {{ question: string, options: string[], secret: boolean }} Field
 * @typedef {{ dollarsPerDay?: number | null, dollarsPerMonth?: number | null }} Caps
 * @typedef {{ today: number, this_month: number }} Spent
 */

/**
 * @typedef {object} Tenant
 * @property {string} id
 * @property {boolean} has_token
 * @property {boolean} suspended
 * @property {string} created
 * @property {number} tokens_today
 * @property {Record<string, number>} quotas
 * @property {Caps} caps
 * @property {Caps} user_caps
 * @typedef {Tenant & { stored_bytes: number, spent: Spent }} OwnTenant
 */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string} [title]
 * @property {string} [parent]
 * @property {string} [job]
 * @property {string} agent
 * @property {string | null} runtime
 * @property {string | null} model
 * @property {string} [chosen_model]
 * @property {Usage} usage
 * @property {string} created
 * @property {string} updated
 * @property {boolean} [is_running]
 * @property {{ id?: string, text?: string }[]} [waiting]
 */

/**
 * @typedef {{ type: "text" | "reasoning", text: string }
 *   | { type: "image", media_type: string, data: string }
 *   | ({ type: "tool_call" } & Call)} Part
 * @typedef {{ content: Part[], is_error: boolean, cause?: string, rewritten_arguments?: string }} Outcome
 * @typedef {{ id: number, at: string } & (
 *   | { role: "user", content: Part[] }
 *   | { role: "assistant", content: Part[], model?: string, usage?: Usage }
 *   | ({ role: "tool", call_id: string } & Outcome)
 *   | { role: "compaction", failure?: string, summary?: string })} Entry
 */

/**
 * @typedef {object} Result
 * @property {"completed" | "failed" | "interrupted"} status
 * @property {string} [text]
 * @property {{ code: string, message: string }} [error]
 * @property {string} [runtime]
 * @property {Delivered[]} [files]
 * @property {string[]} [messages]
 * @typedef {object} Remark
 * @property {number} after
 * @property {Result} result
 * @property {string} [unfinished_text]
 * @property {string[]} [notices]
 * @property {boolean} [was_cut_off]
 */

/**
 * An event of a turn, or a step of its trajectory. Each type has its own fields, and a newer
 * gateway may have more types.
 * @typedef {{ type: string, [field: string]: any }} Step
 */

/**
 * @typedef {{ id: string, session: string, expires: string } & (
 *   | { kind: "approval", call: Call, reasons: string[], always_ms: number }
 *   | { kind: "input", fields: Field[] })} Question
 */

/**
 * @typedef {{ id: string, model?: string, models: { id: string, thinking: string[] }[] }} Agent
 * @typedef {{ name: string, arguments: string, purpose: string }} Command
 * @typedef {{ agents: Agent[], commands: Command[] }} Choices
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
 * @property {string | null} previous_digest
 * @property {string[]} unset_secrets
 * @property {string[]} permissions
 */

/**
 * @typedef {object} Total
 * @property {string} tenant
 * @property {string} day
 * @property {string} model
 * @property {string} payer
 * @property {number} requests
 * @property {number} estimated
 * @property {number} input
 * @property {number} output
 * @property {number} [cost]
 */

export {};
