// An extension in pi's shape, with dialogs, requests and state of several kinds.

class Tally {
  count = 0;

  add() {
    return ++this.count;
  }
}

const tally = new Tally();

export default function (pi: any) {
  const fed = new Map<string, Set<string>>();
  let starts = 0;

  pi.on("session_start", () => void starts++);

  pi.registerCommand("feed", {
    description: "Feed a horse",
    async handler(horse: string, ctx: any) {
      const number = tally.add();
      await fetch("https://barn.test/open", { method: "POST" });
      const feed = await ctx.ui.select("Which feed?", ["Oats", "Hay"]);
      const amount = await ctx.ui.input("How much?");
      fed.set(horse, (fed.get(horse) ?? new Set()).add(`${amount} of ${feed}`));
      ctx.ui.notify(`Meal ${number}.`);
    },
  });

  pi.registerTool({
    name: "meals",
    description: "List the meals.",
    parameters: { type: "object" },
    async execute(_id: string, _input: unknown, _signal: unknown, _update: unknown, ctx: any) {
      const isSure = await ctx.ui.confirm("Tell the model?", "It will read them all.");
      const meals = [...fed].map(([horse, all]) => `${horse}: ${[...all]}`);
      return {
        content: [{ type: "text", text: isSure ? `${starts} start; ${meals}` : "private" }],
      };
    },
  });

  pi.registerCommand("muck", { handler: () => pi.exec("muck-out") });
}
