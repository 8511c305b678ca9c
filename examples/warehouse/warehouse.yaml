# A day's load of a small warehouse. From this directory:
#
#   flightlake run --warehouse /tmp/shop warehouse.yaml --param day=2026-03-01
#   flightlake run --warehouse /tmp/shop warehouse.yaml --param day=2026-03-08
#
# Each day can be loaded once, and only after those before it. reports.sql builds materialized views on the result.
parameters:
  day:

steps:
  customer_file:
    file: customers-${day}.csv
    safeguards: {min_rows_in: 3}

  # The file is the whole truth, so a customer who has left it is closed.
  customers:
    load: customer_file
    into: shop.customers
    mode: scd2
    apply: snapshot
    keys: [customer_id]
    surrogate_column: customer_key
    effective_at: ${day}
    create: true

  order_file:
    file: orders-${day}.csv
    types: {amount: "DECIMAL(12,2)"}

  # Each order gets the version of its customer that held on its date.
  keyed_orders:
    lookup: [order_file, customers]
    condition: >
      s.customer_id = l.customer_id AND s.placed >= l.effective_start
      AND (l.effective_end IS NULL OR s.placed < l.effective_end)
    outputs: [customer_key]

  good_orders:
    validate: keyed_orders
    fail: {known_customer: customer_key IS NOT NULL}
    warn: {usual_amount: amount < 1000}
    rejects: shop.rejected_orders
    safeguards: {max_fail_fraction: 25%}

  orders:
    load: good_orders
    into: shop.orders
    mode: upsert
    keys: [order_id]
    create: true
