package bench

import (
	"database/sql"
	"flag"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
)

var transformRows = flag.Int("transform-rows", 10_000_000, "the size of the transforms' inputs")

// transformTables are made from range(N). None is in the order of its keys.
var transformTables = map[string]string{
	"stored": `SELECT range AS id, 'name ' || range % 1000 AS name, (range % 9973)::DECIMAL(10, 2) AS balance FROM range(N) ORDER BY hash(range)`,
	"fresh": `SELECT range AS id, 'name ' || range % 1000 AS name, (range % 9973 + (range % 20 = 0)::INT)::DECIMAL(10, 2) AS balance
		FROM range(N // 100, N + N // 100) ORDER BY hash(-range)`,
	"changes": `SELECT range // 2 AS id, (hash(range) % 9973)::INT AS balance, CASE WHEN range % 2 = 0 THEN 'U' ELSE 'B' END AS __change_type FROM range(N) ORDER BY hash(range)`,
	"orders":  `SELECT range AS id, (hash(range) % (N // 50))::BIGINT AS cust, (hash(-range) % 1100)::BIGINT AS day, (hash(-range) % N)::BIGINT AS tick FROM range(N)`,
	"customers": `SELECT range AS version, range // 5 AS id, range % 5 * 200 + id % 50 AS since, CASE WHEN range % 5 < 4 THEN since + 200 END AS until
		FROM range(N // 10) ORDER BY hash(range)`,
	"rates":   `SELECT range AS version, range % 2 AS id, range * 10 AS since, since + 20 AS until FROM range(N // 10) ORDER BY hash(range)`,
	"homes":   `SELECT range // 5 AS id, range % 5 * 200 AS since, CASE WHEN range % 5 < 4 THEN since + 190 END AS until, range AS home FROM range(N) ORDER BY hash(range)`,
	"jobs":    `SELECT range // 5 AS id, range % 5 * 170 + 30 AS since, CASE WHEN range % 5 < 4 THEN since + 170 END AS until, range AS job FROM range(N) ORDER BY hash(-range)`,
	"bids":    `SELECT range % 2 AS id, range * 7 AS since, since + 14 AS until, range AS home FROM range(N // 2) ORDER BY hash(range)`,
	"asks":    `SELECT range % 2 AS id, range * 8 AS since, since + 16 AS until, range AS job FROM range(N // 2) ORDER BY hash(-range)`,
	"tree":    `SELECT range AS id, CASE WHEN range > 0 THEN (range - 1) // 10 END AS pid FROM range(N) ORDER BY hash(range)`,
	"chain":   `SELECT range AS id, (range + 1) % (N // 10) AS pid FROM range(N // 10) ORDER BY hash(range)`,
	"places":  `SELECT range % 100003 % 10 AS region, 100 + range % 100003 % 200 AS country, 1000 + range % 100003 AS city FROM range(N)`,
	"tangled": `SELECT range AS id, CASE WHEN range = 5000 THEN 50001 WHEN range = 7000 THEN -1 WHEN range > 0 THEN (range - 1) // 10 END AS pid FROM range(N) ORDER BY hash(range)`,
}

const (
	comparedByHand = `SELECT coalesce(s.id, t.id) AS id, s.name, s.balance, t.name AS old_name, t.balance AS old_balance,
			CASE WHEN t.id IS NULL THEN 'I' WHEN s.id IS NULL THEN 'D' ELSE 'U' END AS kind
		FROM fresh s FULL JOIN stored t ON s.id = t.id WHERE s.name IS DISTINCT FROM t.name OR s.balance IS DISTINCT FROM t.balance`
	imagesByHand = `WITH c AS MATERIALIZED (` + comparedByHand + `) SELECT id, name, balance, kind FROM c WHERE kind <> 'D'
		UNION ALL SELECT id, old_name, old_balance, CASE kind WHEN 'U' THEN 'B' ELSE 'D' END FROM c WHERE kind <> 'I'`
	riseByHand = `SELECT a.id, a.balance, CASE a.__change_type WHEN 'D' THEN 'U' ELSE a.__change_type END, a.balance - b.balance
		FROM changes a LEFT JOIN (SELECT id, balance, 'U' AS of FROM changes WHERE __change_type = 'B') b ON a.id = b.id AND a.__change_type = b.of`
	periods  = `keys => ['id'], start_column => 'since', end_column => 'until'`
	overlaps = `SELECT a.id, greatest(a.since, b.since), least(a.until, b.until), home, job FROM `
)

// transformCases have the ways to write each by hand that are worth trying. The fastest is the one to beat.
var transformCases = []struct {
	name, call string
	byHand     []string
}{
	{"compare", `compare('fresh', 'stored', keys => ['id'], detect_deletes => true)`, []string{imagesByHand}},
	{"compare unchecked", `compare('fresh', 'stored', keys => ['id'], detect_deletes => true, check_keys => false)`, []string{imagesByHand}},
	{"cdc", `cdc('changes', keys => ['id'], remap => {D: 'U'}, compute => {rise: 'a.balance - b.balance'})`, []string{riseByHand}},
	{"cdc unchecked", `cdc('changes', keys => ['id'], remap => {D: 'U'}, compute => {rise: 'a.balance - b.balance'}, check_keys => false)`, []string{riseByHand}},
	{"lookup by key", `lookup('orders', 'customers', condition => 's.cust = l.id', order_by => 'l.since DESC', outputs => ['version'])`, []string{
		`SELECT s.*, version FROM orders s LEFT JOIN (SELECT id, arg_max(version, since) AS version FROM customers GROUP BY id) l ON s.cust = l.id`,
	}},
	{"lookup as of", `lookup('orders', 'customers', condition => 's.cust = l.id AND s.day >= l.since', order_by => 'l.since DESC', outputs => ['version'])`, []string{
		`SELECT s.*, version FROM orders s ASOF LEFT JOIN customers l ON s.cust = l.id AND s.day >= l.since`,
		`SELECT s.*, version FROM orders s LEFT JOIN (SELECT id, since, version, lead(since, 1, 1e18::BIGINT) OVER (PARTITION BY id ORDER BY since) AS next FROM customers) l
		ON s.cust = l.id AND s.day >= l.since AND s.day < l.next`,
	}},
	{"lookup in period", `lookup('orders', 'customers', condition => 's.cust = l.id AND s.day >= l.since AND (l.until IS NULL OR s.day < l.until)', outputs => ['version'])`, []string{
		`SELECT s.*, version FROM orders s LEFT JOIN customers l ON s.cust = l.id AND s.day >= l.since AND s.day < coalesce(l.until, 1e18::BIGINT)`,
	}},
	{"lookup on two keys", `lookup('orders', 'rates', condition => 's.cust % 2 = l.id AND s.tick >= l.since', order_by => 'l.since DESC', outputs => ['version'])`, []string{
		`SELECT s.*, version FROM orders s ASOF LEFT JOIN rates l ON s.cust % 2 = l.id AND s.tick >= l.since`,
	}},
	{"temporal_join", `temporal_join('homes', 'jobs', ` + periods + `)`, []string{
		overlaps + `homes a JOIN jobs b ON a.id = b.id AND a.since < coalesce(b.until, 1e18::BIGINT) AND b.since < coalesce(a.until, 1e18::BIGINT)`,
	}},
	{"temporal_join on two keys", `temporal_join('bids', 'asks', ` + periods + `)`, []string{
		overlaps + `bids a ASOF JOIN asks b ON a.id = b.id AND a.since >= b.since WHERE a.since < b.until UNION ALL ` +
			overlaps + `asks b ASOF JOIN bids a ON a.id = b.id AND b.since > a.since WHERE b.since < a.until`,
	}},
	{"hierarchy_levels", `hierarchy_levels('tree', child => 'id', parent => 'pid', levels => 3)`, []string{
		`WITH RECURSIVE p AS (SELECT id, pid, [id] AS path FROM tree WHERE pid IS NULL UNION ALL SELECT t.id, t.pid, list_append(p.path, t.id) FROM p JOIN tree t ON t.pid = p.id)
		SELECT id, pid, len(path), path, path[1], path[2], path[3] FROM p`,
	}},
	{"hierarchy_edges", `hierarchy_edges('places', levels => ['region', 'country', 'city'])`, []string{
		`WITH d AS MATERIALIZED (SELECT DISTINCT * FROM places) SELECT region, NULL::BIGINT, 1::BIGINT FROM d UNION SELECT country, region, 2 FROM d UNION SELECT city, country, 3 FROM d`,
	}},
	{"hierarchy_check", `hierarchy_check('tangled', child => 'id', parent => 'pid')`, []string{
		`WITH RECURSIVE inside AS MATERIALIZED (FROM tangled WHERE id IN (SELECT pid FROM tangled)),
		up AS (SELECT id, pid FROM inside UNION SELECT up.id, t.pid FROM up JOIN inside t ON t.id = up.pid)
		SELECT id, 'cycle' FROM up WHERE id = pid UNION ALL SELECT t.id, 'orphan' FROM tangled t ANTI JOIN inside p ON p.id = t.pid WHERE t.pid IS NOT NULL
		UNION ALL SELECT id, 'two_parents' FROM tangled GROUP BY id HAVING min(pid) <> max(pid)`,
	}},
	{"hierarchy_check of one cycle", `hierarchy_check('chain', child => 'id', parent => 'pid')`, nil},
	{"validate", `validate('fresh', fail => {has_id: 'id IS NOT NULL'}, warn => {rich: 'balance > 100'})`, []string{
		`SELECT *, CASE WHEN id IS NOT NULL THEN 'PASS' ELSE 'FAIL' END, CASE WHEN balance > 100 THEN 'PASS' ELSE 'WARN' END,
			CASE WHEN id IS NULL THEN 'FAIL' WHEN balance > 100 THEN 'PASS' ELSE 'WARN' END FROM fresh`,
	}},
	{"joins", `joins($$ orders + customers.on(cust -> version) $$)`, []string{`FROM orders JOIN customers ON cust = version`}},
}

// checksum reads every column, and is the same for the same rows.
func checksum(query string) string {
	return "SELECT count(*), bit_xor(hash(*COLUMNS(*)))::VARCHAR || 'h' FROM (" + query + ")"
}

// loadFor makes the tables that a call names, at a size, and the views by which plain DuckDB reads their files.
func (s *server) loadFor(call string, rows int) *sql.DB {
	db := embedded(s.b)
	for name, query := range transformTables {
		if regexp.MustCompile(`[' ]` + name + `['. ]`).MatchString(call) {
			s.Rows("CREATE TABLE " + name + " AS " + regexp.MustCompile(`\bN\b`).ReplaceAllString(query, fmt.Sprint(rows)))
			execute(s.b, db, "CREATE VIEW "+name+" AS FROM read_parquet("+s.dataFiles(name)+")")
		}
	}
	return db
}

func BenchmarkTransform(b *testing.B) {
	for _, c := range transformCases {
		if c.byHand == nil {
			continue
		}
		b.Run(strings.ReplaceAll(c.name, " ", "_"), func(b *testing.B) {
			s := serve(b).cold()
			db := s.loadFor(c.call, *transformRows)
			var others []contender
			for i, query := range c.byHand {
				others = append(others, contender{name: fmt.Sprint("by hand ", i+1), target: target{atMost: 1.2}, run: func(int) (time.Duration, answer) {
					return askEmbedded(b, db, checksum(query))
				}})
			}
			race(b, c.name, 3, contender{run: func(int) (time.Duration, answer) { return s.ask(checksum("FROM " + c.call)) }}, others...)
		})
	}
}

// BenchmarkTransformGrowth times each on a quarter of the rows too. Growth by n log n makes a ratio of 4.4, and by the square 16.
func BenchmarkTransformGrowth(b *testing.B) {
	for _, c := range transformCases {
		b.Run(strings.ReplaceAll(c.name, " ", "_"), func(b *testing.B) {
			at := func(rows int) func() time.Duration {
				s := serve(b).cold()
				s.loadFor(c.call, rows)
				return func() time.Duration { return timed(func() { s.Rows(checksum("FROM " + c.call)) }) }
			}
			compare(b, 3, at(*transformRows), at(*transformRows/4))
		})
	}
}
