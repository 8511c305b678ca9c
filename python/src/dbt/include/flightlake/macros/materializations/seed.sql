{# A seed replaces its table in one statement, whose rows go as an Arrow stream. #}
{% materialization seed, adapter='flightlake' %}
  {% set existing = load_cached_relation(this) %}
  {% if existing and not existing.is_table %}
    {% do exceptions.raise_compiler_error('Cannot seed to ' ~ existing.render() ~ ', it is a ' ~ flightlake_kind(existing)) %}
  {% endif %}
  {% set seed = load_agate_table() %}
  {% do store_result('agate_table', response='OK', agate_table=seed) %}
  {% set relation = flightlake_start('table') %}

  {% set types = config.get('column_types') or {} %}
  {% set create_sql -%}
    create or replace table {{ relation.render() }} {{ flightlake_layout() }} {{ flightlake_with(flightlake_properties()) }}
    as select
    {%- for name in seed.column_names %}
      cast(c{{ loop.index0 }} as {{ types.get(name) or adapter.convert_type(seed, loop.index0) }})
        as {{ adapter.quote_seed_column(name, config.get('quote_columns')) }}{{ ',' if not loop.last }}
    {%- endfor %}
    from input()
  {%- endset %}
  {% do adapter.send_seed(create_sql, seed) %}

  {% set code, count = 'CREATE' if should_full_refresh() else 'INSERT', seed.rows | length %}
  {% call noop_statement('main', code ~ ' ' ~ count, code, count) %}{{ create_sql }}{% endcall %}
  {{ return(flightlake_finish(relation)) }}
{% endmaterialization %}
