{% materialization incremental, adapter='flightlake' %}
  {% set existing = load_cached_relation(this) %}
  {% set strategy = config.get('incremental_strategy') or ('delete+insert' if config.get('unique_key') else 'append') %}
  {% set strategy_macro = adapter.get_incremental_strategy_macro(context, strategy) %}
  {% set relation = flightlake_start('table') %}

  {% if not existing or not existing.is_table or should_full_refresh() %}
    {% call statement('main', auto_begin=false) %}{{ get_create_table_as_sql(false, relation, sql) }}{% endcall %}
  {% else %}
    {% do flightlake_increment(relation, strategy, strategy_macro) %}
  {% endif %}
  {{ return(flightlake_finish(relation)) }}
{% endmaterialization %}

{#
  Applies the model's rows to its table.

  A strategy that is one statement reads them from a temporary view, so they are written only once. They are staged in a
  temporary table, within a transaction, if several statements may read them, or if their types must be compared with the
  table's: only a table has the types that Iceberg would store. Staging also checks a contract, with which dbt does not
  allow on_schema_change to be 'ignore'.
#}
{% macro flightlake_increment(relation, strategy, strategy_macro) -%}
  {% set source = make_temp_relation(relation) %}
  {% set on_schema_change = incremental_validate_on_schema_change(config.get('on_schema_change'), default='ignore') %}
  {% set overwrites = strategy in ['insert_overwrite', 'microbatch'] %}
  {% set staged = on_schema_change != 'ignore' or not (overwrites or strategy in ['append', 'merge']) %}

  {% if staged %}
    {% do adapter.execute(get_create_table_as_sql(true, source, sql), auto_begin=true) %}
  {% endif %}
  {% set columns = process_schema_changes(on_schema_change, source, relation) or adapter.get_columns_in_relation(relation) %}

  {% call statement('main', auto_begin=false) -%}
    {% if not staged -%}
      {{ config.get('sql_header') or '' }}
      create or replace temporary view {{ source }} as (
        {{ sql }}
      );
    {%- endif %}
    {% if overwrites %}set on_empty_source = 'apply';{% endif %}
    {{ strategy_macro({
      'target_relation': relation,
      'temp_relation': source,
      'unique_key': config.get('unique_key'),
      'dest_columns': columns,
      'incremental_predicates': config.get('predicates') or config.get('incremental_predicates'),
    }) }}
  {%- endcall %}
  {% if overwrites and post_hooks %}{% do adapter.execute('reset on_empty_source') %}{% endif %}
{%- endmacro %}

{% macro flightlake__get_incremental_default_sql(arg_dict) -%}
  {{ return(get_incremental_delete_insert_sql(arg_dict)) }}
{%- endmacro %}

{# Replaces the partitions that the model has rows for, or the whole table if the model has no partitioning. #}
{% macro flightlake__get_incremental_insert_overwrite_sql(arg_dict) -%}
  {% set columns, terms = get_quoted_csv(arg_dict.dest_columns | map(attribute='name')), flightlake_partition_terms() %}
  {% if arg_dict.incremental_predicates %}
    {% do exceptions.raise_compiler_error('insert_overwrite replaces whole partitions, and takes no incremental_predicates') %}
  {% endif %}
  {% if terms -%}
    insert into {{ arg_dict.target_relation.render() }} ({{ columns }}) replace using ({{ terms }})
  {%- else -%}
    insert overwrite {{ arg_dict.target_relation.render() }} ({{ columns }})
  {%- endif %}
  select {{ columns }} from {{ arg_dict.temp_relation }}
{%- endmacro %}

{# Replaces the rows in the batch's period. The bounds are written as dbt writes them to filter the model's inputs. #}
{% macro flightlake__get_incremental_microbatch_sql(arg_dict) -%}
  {% set columns, time = get_quoted_csv(arg_dict.dest_columns | map(attribute='name')), config.get('event_time') %}
  insert into {{ arg_dict.target_relation.render() }} ({{ columns }})
  replace where {{ time }} >= '{{ model.batch.event_time_start }}' and {{ time }} < '{{ model.batch.event_time_end }}'
    {%- for predicate in arg_dict.incremental_predicates or [] %} and ({{ predicate }}){% endfor %}
  select {{ columns }} from {{ arg_dict.temp_relation }}
{%- endmacro %}
