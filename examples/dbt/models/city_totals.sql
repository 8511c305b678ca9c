{{ config(materialized='table') }}

select city, sum(total) as total
from {{ ref('orders') }} as orders
join {{ ref('customers') }} as customers on customers.id = orders.customer_id
group by city
