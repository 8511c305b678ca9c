{% materialization table, adapter='flightlake' %}
  {% set relation = flightlake_start('table') %}
  {% call statement('main', auto_begin=false) %}{{ get_create_table_as_sql(false, relation, sql) }}{% endcall %}
  {{ return(flightlake_finish(relation)) }}
{% endmaterialization %}

{# A view keeps the columns that its tables had when it was made, so it is replaced even if its query is the same. #}
{% materialization view, adapter='flightlake' %}
  {% set relation = flightlake_start('view') %}
  {% call statement('main', auto_begin=false) %}{{ get_create_view_as_sql(relation, sql) }}{% endcall %}
  {{ return(flightlake_finish(relation)) }}
{% endmaterialization %}
