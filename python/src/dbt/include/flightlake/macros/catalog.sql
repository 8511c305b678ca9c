{# What the lake holds, for dbt's cache and for `dbt docs generate`. Names are compared without case. #}

{% macro flightlake__list_schemas(database) -%}
  {{ return(run_query('select schema_name from information_schema.schemata')) }}
{%- endmacro %}

{% macro flightlake__check_schema_exists(information_schema, schema) -%}
  {{ return(run_query('select count(*) from information_schema.schemata where ' ~ flightlake_is_named('schema_name', schema))) }}
{%- endmacro %}

{% macro flightlake__list_relations_without_caching(schema_relation) -%}
  {% call statement('list_relations_without_caching', fetch_result=true, auto_begin=false) -%}
    select table_catalog, table_name, table_schema,
      case table_type when 'VIEW' then 'view' when 'MATERIALIZED VIEW' then 'materialized_view' else 'table' end
    from information_schema.tables
    where {{ flightlake_is_named('table_schema', schema_relation.schema) }}
  {%- endcall %}
  {{ return(load_result('list_relations_without_caching').table) }}
{%- endmacro %}

{% macro flightlake__get_columns_in_relation(relation) -%}
  {{ return(adapter.get_columns_in_relation(relation)) }}
{%- endmacro %}

{# This replaces dbt's own, which would put the header inside the DESCRIBE. #}
{% macro get_column_schema_from_query(select_sql, select_sql_header=none) -%}
  {% if select_sql_header %}{% do adapter.execute(select_sql_header) %}{% endif %}
  {{ return(adapter.get_column_schema_from_query(select_sql)) }}
{%- endmacro %}

{% macro flightlake__get_catalog(information_schema, schemas) -%}
  {% set conditions = [] %}
  {% for schema in schemas %}
    {% do conditions.append(flightlake_is_named('table_schema', schema)) %}
  {% endfor %}
  {{ return(flightlake_catalog(conditions)) }}
{%- endmacro %}

{% macro flightlake__get_catalog_relations(information_schema, relations) -%}
  {% set conditions = [] %}
  {% for relation in relations %}
    {% do conditions.append(
      flightlake_is_named('table_schema', relation.schema) ~ ' and ' ~ flightlake_is_named('table_name', relation.identifier)) %}
  {% endfor %}
  {{ return(flightlake_catalog(conditions)) }}
{%- endmacro %}

{# Has a row for each column of the relations that meet any of the conditions. #}
{% macro flightlake_catalog(conditions) -%}
  {% call statement('catalog', fetch_result=true, auto_begin=false) -%}
    select table_catalog as table_database, table_schema, table_name, table_type, table_comment, null as table_owner,
      column_name, ordinal_position as column_index, data_type as column_type, column_comment
    from information_schema.tables join information_schema.columns using (table_catalog, table_schema, table_name)
    where {{ conditions | join('\n      or ') or 'false' }}
    order by table_schema, table_name, column_index
  {%- endcall %}
  {{ return(load_result('catalog').table) }}
{%- endmacro %}

{% macro flightlake_is_named(column, name) -%}
  lower({{ column }}) = lower({{ flightlake_text(name) }})
{%- endmacro %}
