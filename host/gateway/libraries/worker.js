// What the console's worker takes from npm. `scripts/bundle` builds it into `console/vendor`.

export { EventSourceParserStream } from "eventsource-parser/stream";
