{#
  A run refreshes the view, after applying any change to the model, if on_configuration_change allows that.

  The property dbt.definition.v1 holds a hash of what only replacing the view can change: its query, its layout, and the
  columns that the query gives now. The last differ from the view's once a table behind a * has gained a column.
#}
{% materialization materialized_view, adapter='flightlake' %}
  {% set existing = load_cached_relation(this) %}
  {% set relation = flightlake_start('materialized_view') %}
  {% set properties = flightlake_view_properties(sql) %}
  {% set rebuild = not existing or not existing.is_materialized_view or should_full_refresh() %}
  {% set changed = [] if rebuild else flightlake_changed_properties(relation, properties) %}
  {% set policy = config.get('on_configuration_change') if changed else 'apply' %}
  {% set notice = 'Configuration changes were identified and `on_configuration_change` was set to `' ~ policy ~ '` for `' ~ relation ~ '`' %}

  {% if policy == 'fail' %}
    {% do exceptions.raise_fail_fast_error(notice) %}
  {% elif policy == 'continue' %}
    {% do exceptions.warn(notice) %}
    {% do materialized_view_execute_no_op(relation) %}
  {% elif rebuild or 'dbt.definition.v1' in changed %}
    {% call statement('main', auto_begin=false) %}{{ flightlake_create_materialized_view(relation, sql, properties) }}{% endcall %}
  {% else %}
    {% call statement('main', auto_begin=changed != []) -%}
      {% if changed -%}
        alter materialized view {{ relation.render() }} {{ flightlake_with(properties, 'set') }};
        {% if 'target_lag' in changed and 'target_lag' not in properties -%}
          alter materialized view {{ relation.render() }} reset ('target_lag');
        {%- endif %}
      {%- endif %}
      {{ refresh_materialized_view(relation) }}
    {%- endcall %}
  {% endif %}
  {{ return(flightlake_finish(relation)) }}
{% endmaterialization %}

{% macro flightlake_view_properties(sql) -%}
  {% set definition = [sql | trim, flightlake_layout()] %}
  {% for column in get_column_schema_from_query(sql, config.get('sql_header')) %}
    {% do definition.append([column.name, column.dtype]) %}
  {% endfor %}
  {% set properties = flightlake_properties() %}
  {% do properties.update({'dbt.definition.v1': local_md5(tojson(definition))}) %}
  {% if config.get('target_lag') %}{% do properties.update({'target_lag': config.get('target_lag')}) %}{% endif %}
  {{ return(properties) }}
{%- endmacro %}

{# The names of the properties whose stored values differ from the model's. A target_lag that was removed is one. #}
{% macro flightlake_changed_properties(relation, properties) -%}
  {% set table = relation.incorporate(path={'identifier': relation.identifier ~ '$properties'}).quote(identifier=true) %}
  {% set stored, changed = {}, [] %}
  {% for name, value in run_query('select key, value from ' ~ table.render()) %}
    {% do stored.update({name: value}) %}
  {% endfor %}
  {% for name in (properties.keys() | list + ['target_lag']) | unique if stored.get(name) != properties.get(name) %}
    {% do changed.append(name) %}
  {% endfor %}
  {{ return(changed) }}
{%- endmacro %}

{% macro flightlake_create_materialized_view(relation, sql, properties) -%}
  {% if config.get('contract').enforced %}{{ get_assert_columns_equivalent(sql) }}{% endif %}
  {{ config.get('sql_header') or '' }}
  create or replace materialized view {{ relation.render() }} {{ flightlake_layout() }} {{ flightlake_with(properties) }} as (
    {{ sql }}
  )
{%- endmacro %}

{% macro flightlake__get_create_materialized_view_as_sql(relation, sql) -%}
  {{ flightlake_create_materialized_view(relation, sql, flightlake_view_properties(sql)) }}
{%- endmacro %}

{% macro flightlake__refresh_materialized_view(relation) -%}
  refresh materialized view {{ relation.render() }}
{%- endmacro %}
