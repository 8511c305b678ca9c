# The questions that `dbt init` asks.
fixed:
  type: flightlake
prompts:
  host:
    default: 127.0.0.1
  port:
    default: 32010
    type: int
  schema:
    hint: the schema to build models in
  threads:
    default: 4
    type: int
