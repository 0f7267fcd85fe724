// Checks what a handler returns. The engine would otherwise panic, and name no field.

/** A type of the contract. A name stands for a plain type. */
export type Shape =
  | string
  | { list: Shape }
  | { option: Shape }
  | { record: Record<string, Shape> }
  | { variant: Record<string, Shape> }
  | { enum: string[] };

const NUMBERS = /^[suf]\d+$/;

/** Throws unless `value`, which is at `path`, has the shape. */
export function requireShape(value: any, shape: Shape, path: string): void {
  const must = (holds: boolean, what: string) => {
    if (!holds) {
      const given = value === null ? "null" : Array.isArray(value) ? "an array" : typeof value;
      throw `${path} must be ${what}, but is ${given}`;
    }
  };
  if (typeof shape === "string") {
    must(shape !== "string" || typeof value === "string", "a string");
    must(shape !== "json" || typeof value === "string", "a string, from JSON.stringify");
    must(shape !== "bool" || typeof value === "boolean", "true or false");
    must(!NUMBERS.test(shape) || ["number", "bigint"].includes(typeof value), "a number");
  } else if ("option" in shape) {
    if (value !== undefined && value !== null) {
      requireShape(value, shape.option, path);
    }
  } else if ("list" in shape) {
    must(Array.isArray(value) || (shape.list === "u8" && value instanceof Uint8Array), "an array");
    if (Array.isArray(value)) {
      value.forEach((item, at) => requireShape(item, shape.list, `${path}[${at}]`));
    }
  } else if ("record" in shape) {
    const keys = Object.keys(shape.record);
    must(typeof value === "object" && value !== null, `an object with ${keys.join(", ")}`);
    keys.forEach((key) => requireShape(value[key], shape.record[key], `${path}.${key}`));
  } else if ("variant" in shape) {
    const tags = Object.keys(shape.variant);
    must(tags.includes(value?.tag), `an object whose tag is one of ${tags.join(", ")}`);
    requireShape(value.val, shape.variant[value.tag], `${path}.val`);
  } else {
    must(shape.enum.includes(value), `one of ${shape.enum.join(", ")}`);
  }
}
