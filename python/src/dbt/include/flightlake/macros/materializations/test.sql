{# Unlike dbt's own, this needs no transaction, and replaces a table of failures, which so keeps those of earlier runs. #}
{% materialization test, adapter='flightlake' %}
  {% set failures, relations = get_limit_subquery_sql(sql, config.get('limit')), [] %}

  {% if should_store_failures() %}
    {% set type = config.get('store_failures_as') or 'table' %}
    {% if type not in ['table', 'view'] %}
      {% do exceptions.raise_compiler_error(
        "'" ~ type ~ "' is not a valid value for `store_failures_as`. Accepted values are: ['ephemeral', 'table', 'view']") %}
    {% endif %}
    {% set relation = api.Relation.create(database=database, schema=schema, identifier=model.alias, type=type) %}
    {% do flightlake_drop_other_type(relation) %}
    {% do adapter.execute(get_create_sql(relation, failures)) %}
    {% do adapter.commit() %}
    {% do relations.append(relation) %}
    {% set failures = 'select * from ' ~ relation.render() %}
  {% endif %}

  {% call statement('main', fetch_result=true, auto_begin=false) -%}
    {{ config.get('sql_header') or '' }}
    {{ get_test_sql(failures, config.get('fail_calc'), config.get('warn_if'), config.get('error_if'), limit=none) }}
  {%- endcall %}
  {{ return({'relations': relations}) }}
{% endmaterialization %}
