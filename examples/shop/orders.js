// The shop's data, and the MCP server through which the assistant reads it.

const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { z } = require("zod");

const ORDERS = [
  { id: 1001, customer: "customer-1", item: "Leather bridle", state: "shipped" },
  { id: 1002, customer: "customer-1", item: "Hoof pick", state: "being packed" },
  { id: 1003, customer: "customer-2", item: "Winter rug", state: "delivered" },
];

/** @param {unknown} value */
const answer = (value) => ({
  content: [{ type: /** @type {const} */ ("text"), text: JSON.stringify(value) }],
});

/**
 * No tool takes a customer as an argument, so there is nothing for a model to get wrong.
 * @param {string} customer Who is asking, as Headstall says.
 */
exports.toolsFor = (customer) => {
  const own = ORDERS.filter((order) => order.customer === customer);
  const server = new McpServer({ name: "shop", version: "1.0.0" });
  server.registerTool("list_orders", { description: "List the customer's orders." }, () =>
    answer(own),
  );
  server.registerTool(
    "get_order",
    { description: "Get one of the customer's orders.", inputSchema: { id: z.number().int() } },
    ({ id }) => answer(own.find((order) => order.id === id) ?? "This customer has no such order."),
  );
  return server;
};
