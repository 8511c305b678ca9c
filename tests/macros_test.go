package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

const macroSetup = `
CREATE TABLE t AS SELECT range::INT AS id, range * 10 AS v, 'n' || range % 3 AS k, [range, 5] AS l, {a: range, b: {c: 'x'}} AS s FROM range(6);
CREATE TABLE u AS SELECT range::INT AS id, range AS x FROM range(4, 8);
CREATE SCHEMA other;
CREATE TABLE other.t AS SELECT 1 AS id, 555 AS v;
CREATE MACRO add(a, b) AS a + b;
CREATE FUNCTION scaled(a, factor := 2, shift := 1 + 1) AS a * factor + shift;
CREATE MACRO neg(a) AS -a;
CREATE MACRO same(a) AS a;
CREATE MACRO pick(c, a, b) AS CASE WHEN c THEN a ELSE b END;
CREATE MACRO look(wanted) AS (SELECT v FROM t WHERE id = wanted);
CREATE MACRO known(wanted) AS EXISTS (FROM t WHERE id = wanted);
CREATE MACRO among(needle, bound) AS needle IN (SELECT id FROM t WHERE id < bound);
CREATE MACRO below(bound) AS ARRAY(SELECT id FROM t WHERE id < bound ORDER BY id DESC);
CREATE MACRO total_of(c) AS (SELECT sum(c) FROM t);
CREATE MACRO share(a) AS sum(a) / (SELECT sum(v) FROM t);
CREATE MACRO total(a) AS sum(a);
CREATE MACRO running(a, o) AS sum(a) OVER (ORDER BY o);
CREATE MACRO plus_all(items, n) AS list_transform(items, lambda x: x + n);
CREATE MACRO shadowed(x) AS [x * 2 FOR x IN [x, 1]];
CREATE MACRO deep(p) AS p.b.c || p.a;
CREATE MACRO shout(p) AS p.upper() || '!';
CREATE MACRO packed(a) AS {a: a, b: [a]};
CREATE MACRO from_json_text(j) AS j -> 'a' ->> '$';
CREATE MACRO either(a) AS 'one', (a, b) AS 'two', () AS 'none';
CREATE MACRO typed(a BIGINT, b VARCHAR := 'x') AS typeof(a) || b;
CREATE MACRO twice(a) AS add(a, a);
CREATE MACRO literals() AS ['', 'it''s', 1e3::VARCHAR, 1.50::VARCHAR, (INTERVAL 2 DAY)::VARCHAR, 170141183460469231731687303715884105727::VARCHAR];
CREATE MACRO other.look(wanted) AS (SELECT -v FROM t WHERE id = wanted);
CREATE TEMP MACRO "Odd Name"("a b") AS "a b" || '?';
CREATE MACRO rows_from(low, n := 2) AS TABLE SELECT id, v, low, low + 1 FROM t WHERE id >= low ORDER BY id LIMIT n;
CREATE MACRO by_column(c) AS TABLE SELECT c, count(*) AS n FROM t GROUP BY c;
CREATE MACRO upto(n) AS TABLE WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < n) FROM r;
CREATE MACRO series(n) AS TABLE (FROM range(n)), (a, b) AS TABLE (FROM range(a, b));
CREATE MACRO layered(n) AS TABLE SELECT twice(i) AS d FROM upto(add(n, 1));
CREATE MACRO twice(a) AS TABLE SELECT a AS x UNION ALL SELECT a;
SET VARIABLE n = 3;
SET VARIABLE top = (SELECT max(v) FROM t);
SET VARIABLE things = {d: DATE '2024-02-29', e: 'b'::ENUM('a', 'b'), h: 1::UHUGEINT, l: [1.50], i: INTERVAL 1 MONTH, z: 'NaN'::FLOAT};
SET VARIABLE word = hello;
SET VARIABLE nothing = NULL::DATE`

// TestMacrosAndVariablesAgreeWithDuckDB compares the columns' names and types, and the rows.
func TestMacrosAndVariablesAgreeWithDuckDB(t *testing.T) {
	t.Parallel()
	oracle, lake := openOracle(t), laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address)
	for statement := range strings.SplitSeq(macroSetup, ";\n") {
		_, err := oracle.ExecContext(t.Context(), statement)
		require.NoError(t, err, statement)
		lake.Rows(statement)
	}
	for _, query := range []string{
		"SELECT add(1, 2), 3 * add(1, 2), ADD(id, v) AS named, neg(-1), neg(neg(id)), 1 - neg(2) FROM t",
		"SELECT scaled(id), scaled(id, 3), scaled(id, shift := 0), scaled(shift => 1, a => v) FROM t",
		"SELECT pick(id > 2 OR v = 0, k, NULL), NOT pick(true, false OR true, true) FROM t",
		"SELECT id.add(1).scaled(), t.id.neg(), (id + 1).twice(), k.shout(), s.a.neg() FROM t",
		"SELECT look(id), known(id), among(id, x + 1), below(id), look(look(id) // 40) FROM u",
		"SELECT id FROM u WHERE look(u.id) > 40 OR NOT known(u.id)",
		"SELECT * FROM u, (SELECT look(u.id) AS found)",
		"SELECT look(max(id) - 3) FROM u",
		"SELECT look(id) FROM u GROUP BY id",
		"SELECT total_of(v), look(2), other.look(2), main.look(3)",
		"SELECT k, share(v), total(id) FROM t GROUP BY ALL HAVING total(id) > 3",
		"SELECT add(id % 2, 1), count(*) FROM t GROUP BY add(id % 2, 1) ORDER BY add(id % 2, 1)",
		"SELECT total(v) FROM t LIMIT 1",
		"SELECT k, id FROM t ORDER BY same(1), same(same('a')), id LIMIT 2",
		"SELECT count(*) FROM t GROUP BY same(1)",
		"SELECT same(k), same(2), count(*) FROM t GROUP BY same(k), same(2) ORDER BY same(k) LIMIT 2",
		"SELECT DISTINCT ON (same(1)) k FROM t ORDER BY id",
		"SELECT -id AS id FROM t ORDER BY same(id) LIMIT 2",
		"SELECT -id AS negated FROM t ORDER BY same(negated) LIMIT 2",
		"SELECT (-id)::VARCHAR AS k FROM t ORDER BY same(k) COLLATE nocase DESC, id LIMIT 2",
		"SELECT same(id) FROM t UNION SELECT 9 ORDER BY same(id) DESC LIMIT 2",
		"SELECT running(v, id), total(v) OVER (PARTITION BY k) FROM t",
		"SELECT plus_all([1, 2], x), shadowed(x), plus_all(plus_all([x], x), id) FROM u",
		"SELECT list_transform(l, lambda y: plus_all([1], y)) FROM t",
		"SELECT deep(s), deep({a: 1, b: {c: 'y'}}), packed(id), packed(a := k).b[1], shout('a') FROM t",
		`SELECT from_json_text('{"a": 4}'), either(), either(1), either(1, 2), typed(1), literals(), "odd name"('x')`,
		"WITH t AS (SELECT 7 AS id, 8 AS v) SELECT look(7)",
		"SELECT neg(COLUMNS('^(id|x)$')) AS \"m_\\0\" FROM u",
		"SELECT * REPLACE (twice(x) AS x) FROM u",
		"SELECT * FROM (VALUES (add(1, 1), ''), (neg(3), NULL))",
		"FROM rows_from(3)",
		"SELECT r.a, b FROM rows_from(n := 3, low := add(1, 1)) AS r(a, b)",
		"FROM by_column(k)",
		"SELECT u.id, s.range FROM u, series(u.x - 5) AS s",
		"SELECT r.v FROM u, rows_from(u.id, 1) AS r",
		"FROM series(1, 3), upto(2), layered(1), twice(twice(1))",
		"SELECT (SELECT count(*) FROM upto(4)), id IN (FROM series(5)) FROM u",
		"PIVOT (SELECT k, twice(v) AS w FROM t) ON k USING sum(w)",
		"FROM u ASOF LEFT JOIN t ON twice(u.id) - 6 >= t.id SELECT u.id, t.id AS found QUALIFY row_number() OVER (ORDER BY u.id DESC) < 4",
		"SELECT k, total(v) FROM t GROUP BY ROLLUP (k) UNION ALL BY NAME SELECT 'z' AS k",
		"SELECT getvariable('n'), getvariable('TOP'), getvariable('word'), getvariable('nothing'), getvariable('unset') IS NULL",
		"SELECT getvariable('things')::VARCHAR, typeof(getvariable('things'))",
		"FROM rows_from(getvariable('n')) WHERE v < getvariable('t' || 'op')",
	} {
		for _, form := range []string{
			"SELECT list(column_name || ' ' || column_type)::VARCHAR FROM (DESCRIBE %s)",
			"SELECT list(whole::VARCHAR ORDER BY whole::VARCHAR)::VARCHAR FROM (%s) AS whole",
		} {
			if strings.HasPrefix(query, "PIVOT") && strings.Contains(form, "DESCRIBE") { // DuckDB cannot describe one.
				continue
			}
			t.Run("", func(t *testing.T) {
				var want string
				require.NoError(t, oracle.QueryRowContext(t.Context(), fmt.Sprintf(form, query)).Scan(&want), query)
				got, err := laketest.Lines(lake.Query(t.Context(), fmt.Sprintf(form, query)))
				require.NoError(t, err, query)
				require.Equal(t, []string{want}, got, query)
			})
		}
	}
}

func TestTheCatalogFunctionsHaveDuckDBsColumns(t *testing.T) {
	t.Parallel()
	const setup = `CREATE SCHEMA s; CREATE TABLE s.t (a INT PRIMARY KEY, b DECIMAL(5, 2) NOT NULL, c VARCHAR, d DOUBLE, e BIGINT[], f DATE, g FLOAT);
		INSERT INTO s.t (a, b) VALUES (1, 1), (2, 2); CREATE VIEW s.v AS SELECT a FROM s.t; COMMENT ON TABLE s.t IS 'x'; COMMENT ON COLUMN s.t.c IS 'y'`
	oracle, lake := openOracle(t), laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address)
	_, err := oracle.ExecContext(t.Context(), setup)
	require.NoError(t, err)
	lake.Rows(setup)
	for function, ours := range map[string]string{
		"duckdb_schemas": "oid", "duckdb_tables": "schema_oid, table_oid, index_count, sql",
		"duckdb_views": "schema_oid, view_oid, sql", "duckdb_columns": "schema_oid, table_oid",
	} {
		for _, query := range []string{
			"SELECT list(column_name || ' ' || column_type)::VARCHAR FROM (DESCRIBE FROM " + function + "())",
			fmt.Sprintf(`SELECT list(r::VARCHAR ORDER BY r::VARCHAR)::VARCHAR
				FROM (SELECT * EXCLUDE (database_name, database_oid, %s) FROM %s() WHERE schema_name = 's') AS r`, ours, function),
		} {
			var want string
			require.NoError(t, oracle.QueryRowContext(t.Context(), query).Scan(&want), query)
			require.Equal(t, []string{want}, lake.Rows(query), query)
		}
	}
}

func TestMacrosThatGrowWithoutEndAreRefused(t *testing.T) {
	t.Parallel()
	lake := laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address)
	for want, body := range map[string]string{
		"macros nest deeper than the limit of 64": "m%d(x)",
		"expand to more than the limit of 100000": "m%d(x) + m%[1]d(x)",
		"nests deeper than the limit of 1000":     "m%d(m%[1]d(x))",
	} {
		lake.Rows("CREATE OR REPLACE TEMP MACRO m0(x) AS " + strings.Repeat("abs(", 40) + "x" + strings.Repeat(")", 40))
		var err error
		for i := 1; i < 70 && err == nil; i++ {
			err = lake.Err(fmt.Sprintf("CREATE OR REPLACE TEMP MACRO m%d(x) AS ", i) + fmt.Sprintf(body, i-1))
		}
		require.ErrorContains(t, err, want)
	}
}

// A query with a macro goes through DuckDB's syntax tree and back to text, which must change nothing else in it.
func TestAMacroLeavesTheRestOfAQueryAsItIs(t *testing.T) {
	t.Parallel()
	lake := laketest.Dial(t, laketest.Start(t, engine.Config{}, flightsrv.Config{}).Address)
	lake.Rows(macroSetup + "; ALTER TABLE t CREATE TAG first")
	for query := range strings.SplitSeq(`SELECT 1e0, 1.0, .5, 1e300, 0.1e0 + 0.2e0, 1_000, -2147483648, -9223372036854775808, 18446744073709551616
		SELECT 1.10 * 3, 0.000000000000000000000000000000000000001, 12345678901234567890.123456789012345678, 1.2345678901234567e-5
		SELECT - -1, -(1) ** 2, (-1) ** 2, 2 ^ 3, 7 // 2, 7 % -3, ~1, 5!, @ -3, 1 << 2, -id::VARCHAR::INT FROM t
		SELECT 'a''b', E'a\nb\\', $$x'y$$, 'é😀', '\x00'::BLOB, x'41', b'101', '', NULL, true, 't'::BOOLEAN
		SELECT DATE '2024-01-02' + INTERVAL '1' MONTH, INTERVAL (id) DAY, INTERVAL '1 day 2 hours', TIME '01:02', TIMESTAMP(3) '2024-01-01' FROM t
		SELECT TIMESTAMPTZ '2024-01-01 00:00+02' AT TIME ZONE 'Asia/Tokyo', extract(year FROM DATE '2024-01-02')
		SELECT TRY_CAST(k AS INT), TRY(k::INT), id::DECIMAL(9, 3), [id]::INT[1], {"a b": 1}::STRUCT("a b" TEXT), MAP {1: 2}::MAP(TEXT, INT) FROM t
		SELECT k LIKE 'n!_' ESCAPE '!', k NOT ILIKE 'N1', k SIMILAR TO 'n.', k GLOB 'n*', k ~ 'n1', k !~ 'n1', k ^@ 'n', k COLLATE nocase = 'N1' FROM t
		SELECT id NOT BETWEEN 1 AND 3, id IS NOT DISTINCT FROM 1, (id > 1) IS NOT TRUE, id NOT IN (1, NULL), id IN l, id NOT IN l, id = ANY (l) FROM t
		SELECT id > ALL (SELECT id - 3 FROM u), id <> ANY (SELECT id FROM u), NOT EXISTS (FROM u WHERE u.id = t.id), (id, 4) IN (FROM u) FROM t
		SELECT l[1], l[-1], l[1:], l[:1], l[:], l[2:1:-1], l[:-:-1], k[1:1], s.b.c, s['a'], (s).a, s.* FROM t
		SELECT trim(BOTH 'n' FROM k), substring(k FROM 2 FOR 1), position('1' IN k), overlay(k PLACING 'x' FROM 1), if(id > 1, 1, 2), ifnull(v, 1) FROM t
		SELECT CASE id WHEN 1 THEN 'a' END, nullif(id, 1), coalesce(NULL, id), row(1, id), (1, id), ARRAY[id], struct_pack(a := id), [x FOR x IN l IF x > 1] FROM t
		SELECT count(*), count(DISTINCT k), list(id ORDER BY id DESC NULLS FIRST) FILTER (id > 1), percentile_cont(0.25) WITHIN GROUP (ORDER BY v DESC) FROM t
		SELECT sum(v) OVER (w ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING EXCLUDE CURRENT ROW), lag(nullif(v, 20), 1, 7 IGNORE NULLS) OVER w FROM t WINDOW w AS (ORDER BY id)
		SELECT sum(v) OVER (ORDER BY id RANGE 2 PRECEDING), sum(v) OVER (ORDER BY k GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW EXCLUDE TIES) FROM t
		SELECT count(DISTINCT k) FILTER (id > 0) OVER (), list(id ORDER BY v DESC) OVER (PARTITION BY k), sum(v) OVER (ORDER BY k ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) FROM t
		SELECT sum(id) OVER (ORDER BY id // 2 ROWS UNBOUNDED PRECEDING) > 0, sum(id) OVER (ORDER BY id // 2) FROM t
		SELECT k, id % 2, grouping(k), count(*) FROM t GROUP BY GROUPING SETS ((k), (k, id % 2), ())
		SELECT k, count(*) FROM t GROUP BY CUBE (k), id > 2 HAVING count(*) > 0
		SELECT count(*) FROM t GROUP BY ()
		SELECT DISTINCT ON (k) k, id FROM t ORDER BY k, id DESC
		SELECT id, v FROM t ORDER BY ALL DESC LIMIT 50% OFFSET 1
		SELECT #2, n: id + 1 FROM t ORDER BY #1 FETCH FIRST 2 ROWS ONLY
		SELECT t.* EXCLUDE (l, s) REPLACE (v + 1 AS v) RENAME (k AS "a""b"), max(COLUMNS(lambda c: c = 'id')) OVER (), greatest(*COLUMNS(['id', 'v'])) FROM t
		SELECT * LIKE 'i%' FROM t
		FROM t FULL JOIN u USING (id)
		FROM t NATURAL JOIN u, t AS a SEMI JOIN u AS b ON a.id = b.id
		FROM t ANTI JOIN u USING (id) POSITIONAL JOIN range(2)
		FROM u AS a, u AS b RIGHT JOIN t ON t.id = b.id
		FROM u AS a CROSS JOIN (u AS b RIGHT JOIN t ON t.id = b.id)
		FROM (t JOIN u USING (id)) AS j(a, b)
		FROM t, unnest(l) WITH ORDINALITY AS e(item, n), LATERAL (SELECT n + id)
		SELECT count(*) FROM t TABLESAMPLE reservoir(2 ROWS) REPEATABLE (1), u USING SAMPLE 3
		SELECT x.id, f.record_count FROM t AS x AT (VERSION => 'first'), "t$files" AS f
		FROM (SELECT k, id, v FROM t) PIVOT (sum(v) AS total, count(*) FOR k IN ('n0' AS zero, 'n1') GROUP BY id)
		FROM u UNPIVOT INCLUDE NULLS (value FOR name IN (id AS 'the id', x))
		UNPIVOT u ON COLUMNS(*) INTO NAME a VALUE b
		(SELECT id FROM t EXCEPT ALL SELECT id FROM u) UNION ALL (SELECT id FROM u ORDER BY 1 LIMIT 2) INTERSECT SELECT 4
		SELECT 1 EXCEPT (SELECT 1 EXCEPT SELECT 1)
		WITH RECURSIVE r(a, b) USING KEY (a) AS (SELECT 1, 1 UNION SELECT a, b + 1 FROM r WHERE b < 3), m AS MATERIALIZED (FROM r) FROM m
		VALUES (1, 'a'), (2.5, NULL)
		SELECT unnest([{a: 1}], recursive := true), '{"a": [1]}'::JSON ->> '$.a[0]', current_schema(), current_user, 1 AS "select"
		SELECT column_name FROM (DESCRIBE t)
		SELECT column_name, max FROM (SUMMARIZE u)
		SELECT duckdb_tables.table_name FROM duckdb_tables()
		SELECT d.table_name FROM system.main.duckdb_tables() AS d`, "\n\t\t") {
		const form = "SELECT whole::VARCHAR, typeof(whole), %s FROM (%s) AS whole ORDER BY 1"
		want, err := laketest.Lines(lake.Query(t.Context(), fmt.Sprintf(form, "2", query)))
		if assert.NoError(t, err, query) {
			got, err := laketest.Lines(lake.Query(t.Context(), fmt.Sprintf(form, "twice(1)", query)))
			assert.NoError(t, err, query)
			assert.Equal(t, want, got, query)
		}
	}
}
