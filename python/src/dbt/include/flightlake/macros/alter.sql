{# The statements that change a relation's name, columns and comments. #}

{% macro flightlake_kind(relation) -%}
  {{ (relation.type or 'table') | replace('_', ' ') }}
{%- endmacro %}

{% macro flightlake__rename_relation(from_relation, to_relation) -%}
  {% call statement('rename_relation') -%}
    alter {{ flightlake_kind(from_relation) }} {{ from_relation.render() }}
    rename to {{ to_relation.include(database=false).render() }}
  {%- endcall %}
{%- endmacro %}

{# Iceberg can only widen a type. For any other change, the values move to a new column in the old one's place. #}
{% macro flightlake__alter_column_type(relation, column_name, new_column_type) -%}
  {% set old = adapter.get_columns_in_relation(relation) | selectattr('name', 'eq', column_name) | first %}
  {% set table, column, copy = relation.render(), adapter.quote(column_name), adapter.quote(column_name ~ '__dbt_alter') %}
  {% call statement('alter_column_type') -%}
    {% if old and old.can_expand_to(api.Column.from_description(column_name, new_column_type | upper)) -%}
      alter table {{ table }} alter column {{ column }} type {{ new_column_type }}
    {%- else -%}
      alter table {{ table }} add column {{ copy }} {{ new_column_type }} after {{ column }};
      update {{ table }} set {{ copy }} = cast({{ column }} as {{ new_column_type }});
      alter table {{ table }} drop column {{ column }};
      alter table {{ table }} rename column {{ copy }} to {{ column }}
    {%- endif %}
  {%- endcall %}
{%- endmacro %}

{% macro flightlake__alter_relation_comment(relation, comment) -%}
  comment on {{ flightlake_kind(relation) }} {{ relation.render() }} is {{ flightlake_text(comment) }}
{%- endmacro %}

{% macro flightlake__alter_column_comment(relation, column_dict) -%}
  {% for name, column in column_dict.items() -%}
    comment on column {{ relation.render() }}.{{ adapter.quote(name) }}
      is {{ flightlake_text(column.description) if column.description else 'null' }};
  {% endfor %}
{%- endmacro %}

{% macro flightlake__apply_grants(relation, grant_config, should_revoke=true) -%}
  {% if grant_config %}
    {% do exceptions.warn('The grants of ' ~ relation ~ " are ignored. flightlake grants roles on schemas, in the server's settings.") %}
  {% endif %}
{%- endmacro %}
