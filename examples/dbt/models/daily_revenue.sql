{{ config(materialized='materialized_view', target_lag='1 minute') }}

select placed, sum(total) as revenue from {{ ref('orders') }} group by placed
