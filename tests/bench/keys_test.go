package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkPeersKeys writes to a table with an enforced primary key, and to one without a key.
func BenchmarkPeersKeys(b *testing.B) {
	const without = "flightlake without a key"
	s := serve(b)
	b.Run("Ingest", func(b *testing.B) {
		s := s.in(b)
		publish(b, race(b, "Ingest lineitem with a key", 3, s.ingesting("CREATE TABLE lineitem (PRIMARY KEY (l_orderkey, l_linenumber)) AS FROM input()"),
			s.ingesting("CREATE TABLE lineitem AS FROM input()").as(without, target{atMost: 1.25})))
	})
	// The numbers are even and in order. The texts are scattered, so that only the key index can rule out a file.
	for name, key := range map[string]string{"number": "%s", "text": "md5(CAST(%s AS VARCHAR))"} {
		b.Run(name, func(b *testing.B) {
			s, stored, added := s.in(b), sized(50_000, 50_000_000), sized(1000, 1_000_000)
			rows := func(id string, from, to int) string {
				return fmt.Sprintf("SELECT %s AS id, range AS n, range / 7 AS amount, md5(CAST(-range AS VARCHAR)) AS note FROM range(%d, %d)", fmt.Sprintf(key, id), from, to)
			}
			s.Rows("CREATE TABLE keyed (PRIMARY KEY (id)) AS " + rows("2 * range", 0, stored))
			s.Rows("CREATE TABLE plain AS " + rows("2 * range", 0, stored))
			defer s.Rows("DROP TABLE keyed, plain PURGE")
			const inserts = 20
			inserting := func(table string, first int) contender {
				return contender{run: func(round int) (time.Duration, answer) {
					return timed(func() {
						for i := range inserts {
							s.Rows(fmt.Sprintf("INSERT INTO %s VALUES (%s, 0, 0, '')", table, fmt.Sprintf(key, fmt.Sprint(first+2*(round*inserts+i)*101))))
						}
					}), s.contents("(SELECT count(*) FROM " + table + ")")
				}}.per(inserts)
			}
			ingesting := func(table string) contender {
				return contender{run: func(round int) (time.Duration, answer) {
					batches := load(b, rows("2 * range", stored+round*added, stored+(round+1)*added))
					return timed(func() { require.EqualValues(b, added, s.send("INSERT INTO "+table+" FROM input()", batches)) }), s.contents("(SELECT count(*) FROM " + table + ")")
				}}
			}
			work := func(what string) string { return strings.Replace(what, "KEY", "a "+name+" key", 1) }
			publish(b, race(b, work("Insert a row with KEY among 50 million, not warmed"), 3, inserting("keyed", 1), inserting("plain", 1).as(without, target{atMost: 1.5})))
			s.warm("keyed")
			publish(b, race(b, work("Insert a row with KEY among 50 million"), 7, inserting("keyed", 3), inserting("plain", 3).as(without, target{atMost: 1.5})))
			publish(b, race(b, work("Ingest a million rows with KEY into 50 million"), 3, ingesting("keyed"), ingesting("plain").as(without, target{atMost: 1.25})))
		})
	}
}
