{# The statements that create relations. They replace one that exists, which keeps a table's history. #}

{% macro flightlake__create_schema(relation) -%}
  {% do run_query('create schema if not exists ' ~ relation.without_identifier()) %}
{%- endmacro %}

{% macro flightlake__create_table_as(temporary, relation, sql) -%}
  {{ config.get('sql_header') or '' }}
  {% if temporary -%}
    create or replace temporary table {{ relation.include(database=false, schema=false).render() }}
  {%- else -%}
    create or replace table {{ relation.render() }}
  {%- endif %}
  {%- if config.get('contract').enforced %}
    {{ get_assert_columns_equivalent(sql) }}
    {{ get_table_columns_and_constraints() }}
    {%- set sql = get_select_subquery(sql) %}
  {%- endif %}
  {% if not temporary %}{{ flightlake_layout() }} {{ flightlake_with(flightlake_properties()) }}{% endif %}
  as (
    {{ sql }}
  );
{%- endmacro %}

{% macro flightlake__create_view_as(relation, sql) -%}
  {% if config.get('contract').enforced %}{{ get_assert_columns_equivalent(sql) }}{% endif %}
  {{ config.get('sql_header') or '' }}
  create or replace view {{ relation.render() }} as (
    {{ sql }}
  );
{%- endmacro %}

{# A temporary relation is in the session's own schema, so it goes by its name alone. #}
{% macro flightlake__make_temp_relation(base_relation, suffix) -%}
  {{ return(default__make_temp_relation(base_relation, suffix).include(database=false, schema=false)) }}
{%- endmacro %}

{# The terms of the model's partitioning, as one text. Other adapters call the config partition_by. #}
{% macro flightlake_partition_terms() -%}
  {{ return(flightlake_terms('partitioned_by') or flightlake_terms('partition_by')) }}
{%- endmacro %}

{% macro flightlake_terms(name) -%}
  {% set terms = config.get(name) or [] %}
  {% if terms is mapping or terms is not iterable or terms | reject('string') | list %}
    {% do exceptions.raise_compiler_error(name ~ " must be a term or a list of terms, such as ['month(day)', 'shop'], not " ~ terms) %}
  {% endif %}
  {{ return(terms if terms is string else terms | join(', ')) }}
{%- endmacro %}

{% macro flightlake_layout() -%}
  {% set partitioning, sorting = flightlake_partition_terms(), flightlake_terms('sorted_by') -%}
  {% if partitioning %} partitioned by ({{ partitioning }}){% endif -%}
  {% if sorting %} sorted by ({{ sorting }}){% endif -%}
{%- endmacro %}

{# The model's table properties, with each value as the text that the table stores. #}
{% macro flightlake_properties() -%}
  {% set given, properties = config.get('table_properties') or {}, {} %}
  {% if given is not mapping %}
    {% do exceptions.raise_compiler_error('table_properties must map names to values, not be ' ~ given) %}
  {% endif %}
  {% for name, value in given.items() %}
    {% do properties.update({name: value | lower if value is boolean else value | string}) %}
  {% endfor %}
  {{ return(properties) }}
{%- endmacro %}

{% macro flightlake_with(properties, keyword='with') -%}
  {% if properties -%}
    {{ keyword }} (
    {%- for name, value in properties.items() -%}
      {{ flightlake_text(name) }} = {{ flightlake_text(value) }}{{ ', ' if not loop.last }}
    {%- endfor -%}
    )
  {%- endif %}
{%- endmacro %}

{% macro flightlake_text(value) -%}
  '{{ value | replace("'", "''") }}'
{%- endmacro %}
