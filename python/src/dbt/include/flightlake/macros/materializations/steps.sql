{#
  The steps that all materializations share.

  A model that is one statement runs without BEGIN and COMMIT: it is atomic as it is, and the server retries it after a
  conflict. Whatever adds a second change, such as a hook, a comment or a drop, begins a transaction.
#}

{# Runs the pre-hooks, and drops what has the model's name if it is of another type. Returns the relation to build. #}
{% macro flightlake_start(type) -%}
  {{ run_hooks(pre_hooks, inside_transaction=false) }}
  {% if post_hooks | selectattr('transaction') | list or config.persist_relation_docs() or config.persist_column_docs() %}
    {% do adapter.begin() %}
  {% endif %}
  {{ run_hooks(pre_hooks, inside_transaction=true) }}
  {% set relation = this.incorporate(type=type) %}
  {% do flightlake_drop_other_type(relation) %}
  {{ return(relation) }}
{%- endmacro %}

{% macro flightlake_drop_other_type(relation) -%}
  {% set existing = load_cached_relation(relation) %}
  {% if existing and existing.type != relation.type %}
    {% do adapter.begin() %}
    {% do adapter.drop_relation(existing) %}
  {% endif %}
{%- endmacro %}

{# Stores the docs, runs the post-hooks and commits. Returns what a materialization must return. #}
{% macro flightlake_finish(relation) -%}
  {% do apply_grants(relation, config.get('grants'), should_revoke=false) %}
  {% do persist_docs(relation, model) %}
  {{ run_hooks(post_hooks, inside_transaction=true) }}
  {% do adapter.commit() %}
  {{ run_hooks(post_hooks, inside_transaction=false) }}
  {{ return({'relations': [relation]}) }}
{%- endmacro %}

{# This replaces dbt's own, which sends COMMIT when no transaction is open. That is an error in flightlake. #}
{% macro run_hooks(hooks, inside_transaction=true) -%}
  {% for hook in hooks if hook.transaction == inside_transaction %}
    {% if not inside_transaction %}{% do adapter.commit() %}{% endif %}
    {% set hook_sql = render(hook.sql) | trim %}
    {% if hook_sql %}{% do adapter.execute(hook_sql, auto_begin=inside_transaction) %}{% endif %}
  {% endfor %}
{%- endmacro %}
