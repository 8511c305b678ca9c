{{ config(materialized='view') }}

select id, customer_id, placed, (cents * 0.01)::decimal(9, 2) as total, updated_at
from {{ ref('raw_orders') }}
