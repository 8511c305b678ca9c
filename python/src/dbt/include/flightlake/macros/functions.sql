{# dbt's portable functions, where DuckDB's SQL differs from dbt's default. #}

{% macro flightlake__current_timestamp() -%}
  now()
{%- endmacro %}

{% macro flightlake__snapshot_get_time() -%}
  (now() at time zone 'UTC')
{%- endmacro %}

{% macro flightlake__snapshot_string_as_time(timestamp) -%}
  timestamp {{ flightlake_text(timestamp) }}
{%- endmacro %}

{# DuckDB's FLOAT has only 32 bits. #}
{% macro flightlake__type_float() -%}
  double
{%- endmacro %}

{% macro flightlake__safe_cast(field, type) -%}
  try_cast({{ field }} as {{ type }})
{%- endmacro %}

{% macro flightlake__date(year, month, day) -%}
  make_date({{ year }}, {{ month }}, {{ day }})
{%- endmacro %}

{# DuckDB cannot add an interval to a string literal, which could be a date or a time of day. #}
{% macro flightlake__dateadd(datepart, interval, from_date_or_timestamp) -%}
  {% set is_literal = modules.re.fullmatch("'[^']*'", from_date_or_timestamp | trim) -%}
  (({{ 'timestamp ' if is_literal }}{{ from_date_or_timestamp }}) + ({{ interval }}) * interval '1 {{ datepart }}')
{%- endmacro %}

{# dbt counts the boundaries that are crossed, and its weeks begin on Sunday. DuckDB counts whole weeks. #}
{% macro flightlake__datediff(first_date, second_date, datepart) -%}
  {% if datepart | lower == 'week' -%}
    date_diff('week', date_trunc('week', ({{ first_date }})::date + 1), date_trunc('week', ({{ second_date }})::date + 1))
  {%- else -%}
    date_diff('{{ datepart }}', ({{ first_date }})::timestamp, ({{ second_date }})::timestamp)
  {%- endif %}
{%- endmacro %}

{% macro flightlake__listagg(measure, delimiter_text, order_by_clause, limit_num) -%}
  {% if limit_num -%}
    array_to_string(
      (list({{ measure }} {{ order_by_clause or '' }}) filter (where ({{ measure }}) is not null))[:{{ limit_num }}],
      {{ delimiter_text }})
  {%- else -%}
    string_agg({{ measure }}, {{ delimiter_text }} {{ order_by_clause or '' }})
  {%- endif %}
{%- endmacro %}
