# A small shop. Start `flightlake serve`, and run `dbt build` in this directory. See docs/dbt.md.
name: shop
profile: shop

flags:
  send_anonymous_usage_stats: false

models:
  +persist_docs: {relation: true, columns: true}
