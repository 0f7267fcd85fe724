# The generator knows few media types, so it is told how to treat the others.
content_type_overrides:
  "*/*": application/octet-stream
  application/json5: application/octet-stream
  application/openmetrics-text: text/plain
  application/wasm: application/octet-stream
