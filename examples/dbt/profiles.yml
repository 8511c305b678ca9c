shop:
  target: dev
  outputs:
    dev:
      type: flightlake
      host: 127.0.0.1
      port: "{{ env_var('FLIGHTLAKE_PORT', '32010') | as_number }}"
      schema: shop
      threads: 4
