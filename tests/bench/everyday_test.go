package bench

import (
	"crypto/md5"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// events describes the table ev, which has a file for each day. Its id and ts rise, uid is an MD5, and the rest is random.
type events struct{ days, perDay int }

const eventsLayout = "PARTITIONED BY (day)"

var firstDay = time.Date(2023, time.January, 1, 0, 0, 0, 0, time.UTC)

func (e events) create(s *server) {
	s.Rows(fmt.Sprintf(`CREATE TABLE ev %s AS SELECT id, ts::DATE AS day, ts, md5(id::VARCHAR) AS uid,
			(hash(id) %% 1000)::INTEGER AS shop, (hash(id, 1) %% 100000 / 100)::DECIMAL(9, 2) AS price
		FROM (SELECT range AS id, TIMESTAMP '%s' + to_microseconds(range * 86400000000 // %d) AS ts FROM range(%d))`,
		eventsLayout, firstDay.Format(time.DateOnly), e.perDay, e.days*e.perDay))
	require.Len(s.b, s.Rows(`SELECT file_path FROM "ev$files"`), e.days)
}

// pick fills in the places in a query for a random event's {id}, {uid} and {day}, and for a random {order}.
func (e events) pick(query string, random *rand.Rand) string {
	id := random.IntN(e.days * e.perDay)
	return strings.NewReplacer(
		"{id}", fmt.Sprint(id), "{uid}", fmt.Sprintf("'%x'", md5.Sum(fmt.Append(nil, id))),
		"{day}", firstDay.AddDate(0, 0, id/e.perDay).Format("'2006-01-02'"), "{order}", fmt.Sprint(randomOrder(random)),
	).Replace(query)
}

// picks returns a function that gives some such queries for each round, about other rows each time.
func (e events) picks(query string, count int) func(round int) []string {
	return func(round int) (queries []string) {
		for random := rand.New(rand.NewPCG(1, uint64(round))); len(queries) < count; {
			queries = append(queries, e.pick(query, random))
		}
		return queries
	}
}

// everydayRead is a statement of the kind that people and dashboards send all day.
type everydayRead struct {
	name, query string
	// anyRows is set if the query leaves it open which rows it returns, so that only their number can be compared.
	anyRows bool
}

var everydayReads = []everydayRead{
	{name: "One event by a rising id", query: "FROM ev WHERE id = {id}"},
	{name: "One event by an MD5", query: "FROM ev WHERE uid = {uid}"},
	{name: "The last ten events", query: "FROM ev ORDER BY ts DESC LIMIT 10"},
	{name: "`max` and `min`", query: "SELECT max(ts), min(id) FROM ev"},
	{name: "Any 100 events", query: "FROM ev LIMIT 100", anyRows: true},
	{name: "Sum of holidays, by a join", query: "SELECT sum(price) FROM ev JOIN cal USING (day) WHERE holiday"},
	{name: "Sum of the last day, by a subquery", query: "SELECT sum(price) FROM ev WHERE day = (SELECT max(day) FROM cal)"},
	{name: "Sum by `year` and `month`", query: "SELECT sum(price) FROM ev WHERE year(ts) = 2024 AND month(ts) = 2"},
	{name: "Sum by `strftime`", query: "SELECT sum(price) FROM ev WHERE strftime(day, '%Y-%m') = '2024-02'"},
	{name: "Sum by `date_trunc`", query: "SELECT sum(price) FROM ev WHERE date_trunc('month', ts) = '2024-02-01'"},
	{name: "Sum for each shop", query: "SELECT shop, sum(price) FROM ev GROUP BY shop"},
	{name: "One order by its key", query: "FROM o WHERE o_orderkey = {order}"},
}

// BenchmarkPeersEveryday reads two years of events.
func BenchmarkPeersEveryday(b *testing.B) {
	s, ev := serve(b), events{days: sized(20, 730), perDay: sized(100, 10_000)}
	ev.create(s)
	b.Run("Reads", func(b *testing.B) { ev.raceReads(s.in(b)) })
	b.Run("Key", func(b *testing.B) { ev.raceKey(s.in(b), "Random key in 730 files") })
}

// BenchmarkPeersKey finds events among many small files.
func BenchmarkPeersKey(b *testing.B) {
	s, ev := serve(b), events{days: sized(30, 10_000), perDay: 150}
	ev.create(s)
	ev.raceKey(s, "Random key in 10,000 files")
}

// raceReads has both flightlake and DuckLake in Python. Cold, only the mean is published.
func (e events) raceReads(s *server) {
	const rounds = 7
	b, tables, lake := s.b, []string{"ev", "cal", "o"}, startPeer(s.b, duckLake, s.shared)
	s.Rows(fmt.Sprintf(`CREATE TABLE o AS %s; CREATE TABLE cal AS
		SELECT DATE '%s' + range::INTEGER AS day, range %% 365 = 0 AS holiday FROM range(%d)`, tpchRows(b, "orders"), firstDay.Format(time.DateOnly), e.days))
	for _, table := range tables {
		lake.do("load", table, s.Rows(`SELECT file_path FROM "`+table+`$files"`), map[string]string{"ev": eventsLayout}[table])
	}
	raceAll := func(ours *peer, state string, goal target) (results []result) {
		for _, read := range everydayReads {
			results = append(results, race(b, read.name+state, rounds, e.reading(ours, read), e.reading(lake, read).as(duckLake, goal))...)
		}
		return results
	}
	cold := geometricMean("Everyday reads, cold", target{}, raceAll(s.python("SET hot_cache = false"), ", cold", target{}))

	s.warm(tables...)
	ours, one := s.python(), everydayRead{query: "SELECT 1"}
	floor := race(b, "`SELECT 1` from Python", 21, e.reading(ours, one), e.reading(lake, one))
	each := raceAll(ours, ", warm", target{within: time.Duration(median(floor[0].ours) * float64(time.Second))})
	warm := geometricMean("Everyday reads, warm", target{timesFaster: 3}, each)
	b.Log(cold.row())
	b.Log(warm.row())
	publish(b, append(append(floor, each...), warm, cold))
}

func (e events) reading(p *peer, read everydayRead) contender {
	queries := e.picks(read.query, 1)
	return contender{name: p.name, run: func(round int) (time.Duration, answer) {
		r := p.do("query", queries(round))
		a := r.answer()
		require.NotZero(p.b, a[0].rows, read.query)
		if read.anyRows {
			a = answer{{rows: a[0].rows}}
		}
		return r.took(), a
	}}
}

// raceKey finds events by a key that is neither sorted nor partitioned, and the same ones by their partition.
func (e events) raceKey(s *server, work string) {
	const lookups = 20
	s.Rows("ALTER TABLE ev SET ('flightlake.keys' = 'uid')")
	s.warm("ev")
	finding := func(condition string) contender {
		queries := e.picks("FROM ev WHERE "+condition, lookups)
		return contender{run: func(round int) (time.Duration, answer) {
			took, a := s.ask(queries(round)...)
			require.EqualValues(s.b, 1, a[0].rows)
			return took, a
		}}.per(lookups)
	}
	publish(s.b, race(s.b, work, 9, finding("uid = {uid}"), finding("day = {day} AND id = {id}").as("flightlake, by partition", target{atMost: 2})))
}

// BenchmarkPeersPrepared measures the server's processor time for a prepared lookup in one small file, from Python.
func BenchmarkPeersPrepared(b *testing.B) {
	requireEarlier(b)
	const rows = 10_000
	lookups := sized(50, 300) // The clock of processor time ticks only a hundred times a second.
	finding := func(s *server) contender {
		s.Rows(fmt.Sprintf("CREATE TABLE t AS SELECT range AS id, md5(range::VARCHAR) AS note FROM range(%d)", rows))
		client := s.python()
		return contender{run: func(round int) (time.Duration, answer) {
			keys, before := rand.New(rand.NewPCG(1, uint64(round))).Perm(rows)[:lookups], s.CPU()
			r := client.do("prepared", "SELECT * FROM t WHERE id = ?", keys)
			return s.CPU() - before, r.answer()
		}}.per(lookups)
	}
	publish(b, race(b, "Prepared lookup, server's processor", 3, finding(serve(b)), finding(serveEarlier(b)).as(earlier, target{timesFaster: 3})))
}
