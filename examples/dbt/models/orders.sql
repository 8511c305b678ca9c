{{ config(
    materialized='incremental',
    incremental_strategy='merge',
    unique_key='id',
    partitioned_by='month(placed)',
    sorted_by='id'
) }}

select * from {{ ref('clean_orders') }}
{% if is_incremental() %}
where updated_at > (select max(updated_at) from {{ this }})
{% endif %}
