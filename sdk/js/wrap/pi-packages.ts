// The helpers of pi's packages that an extension can use here. The build stubs their other names.

export { Type } from "typebox";

export const defineTool = <T>(tool: T): T => tool;

export const isToolCallEventType = (name: string, event: { toolName: string }): boolean =>
  event.toolName === name;

export const StringEnum = (values: readonly string[], options?: object) => ({
  type: "string",
  enum: values,
  ...options,
});

export const definePluginEntry = defineTool;

export const emptyPluginConfigSchema = () => ({ type: "object" });
