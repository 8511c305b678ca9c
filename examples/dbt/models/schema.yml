models:
  - name: orders
    description: The latest state of each order.
    columns:
      - name: id
        data_tests: [unique, not_null]
      - name: customer_id
        data_tests:
          - relationships:
              arguments: {to: ref('customers'), field: id}
      - name: total
        description: In euros.

unit_tests:
  - name: cents_become_euros
    model: clean_orders
    given:
      - input: ref('raw_orders')
        rows: [{id: 1, cents: 199}]
    expect:
      rows: [{id: 1, total: 1.99}]
