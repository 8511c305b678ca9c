package transform_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// keyed returns rows of two keys and two values, no two with the same keys.
func (l lake) keyed(count int) (rows []row) {
	for range count {
		r := row{l.value(6), l.value(3), l.value(3), l.value(3)}
		if !slices.ContainsFunc(rows, sameKeys(r)) {
			rows = append(rows, r)
		}
	}
	return rows
}

func sameKeys(r row) func(row) bool {
	return func(other row) bool { return slices.Equal(r[:2], other[:2]) }
}

func modelCompare(source, live []row, deletes, images bool, differs func(s, t row) bool) (lines []string) {
	for _, s := range source {
		switch i := slices.IndexFunc(live, sameKeys(s)); {
		case i < 0:
			lines = append(lines, line(s...)+"|I")
		case differs(s, live[i]):
			lines = append(lines, line(s...)+"|U")
			if images {
				lines = append(lines, line(live[i][:4]...)+"|B")
			}
		}
	}
	for _, t := range live {
		if deletes && !slices.ContainsFunc(source, sameKeys(t)) {
			lines = append(lines, line(t[:4]...)+"|D")
		}
	}
	return lines
}

func anyValueDiffers(s, t row) bool { return s[2] != t[2] || s[3] != t[3] }

func TestCompareAgreesWithAModel(t *testing.T) {
	eachRound(t, func(l lake) {
		for _, size := range [][2]int{{0, 9}, {9, 0}, {0, 0}, {30, 30}, {40, 15}} {
			source, target := l.keyed(size[0]), l.keyed(size[1])
			l.put("s", "k, j, a, b", source)
			l.put("t", "k, j, a, b", target)
			for options, differs := range map[string]func(s, t row) bool{
				"":                           anyValueDiffers,
				", ignored_columns => ['b']": func(s, t row) bool { return s[2] != t[2] },
				", max_delta => {a: 1}, null_replacement => {b: 0}": func(s, t row) bool {
					return max(s[2]-t[2], t[2]-s[2]) > 1 || max(s[3], 0) != max(t[3], 0)
				},
			} {
				deletes, images := (len(options)+size[0])%3 > 0, (len(options)+size[1])%2 > 0
				l.expect(modelCompare(source, target, deletes, images, differs),
					fmt.Sprintf("FROM compare('s', 't', keys => ['k', 'j'], detect_deletes => %v, before_image => %v%s)", deletes, images, options))
			}
		}
	})
}

func TestCompareGoesByEachKeysLatestVersion(t *testing.T) {
	eachRound(t, func(l lake) {
		var versions, latest []row
		for version := range 4 {
			for _, r := range l.keyed(15) {
				versions, latest = append(versions, append(r, version)), append(slices.DeleteFunc(latest, sameKeys(r)), r)
			}
		}
		source := l.keyed(30)
		l.put("s", "k, j, a, b", source)
		l.put("t", "k, j, a, b, v", versions)
		const query = "FROM compare('s', 't', keys => ['k', 'j'], detect_deletes => true, order_column => 'v')"
		l.expect(modelCompare(source, latest, true, true, anyValueDiffers), query)

		l.put("t", "k, j, a, b, v", append(versions, row{9, null, 1, 1, 5}, row{9, null, 2, 2, 5}))
		_, err := l.query(query)
		require.ErrorContains(l, err, "t has the key (k = 9, j = NULL) in 2 live rows")
	})
}

// Whatever APPLY keeps, applying compare's output must leave nothing more to report.
func TestCompareFeedsApplyInEveryMode(t *testing.T) {
	eachRound(t, func(l lake) {
		for _, mode := range []string{"SCD1", "SCD2", "HISTORY"} {
			_, err := l.query("DROP TABLE IF EXISTS kept")
			require.NoError(l, err)
			before := l.keyed(20)
			l.put("s", "k, j, a, b", before)
			_, err = l.query("APPLY CHANGES AS " + mode + " INTO kept USING s WITH (keys = ['k', 'j'], create = true)")
			require.NoError(l, err)
			for range 2 {
				source := l.keyed(20)
				l.put("s", "k, j, a, b", source)
				const changes = "compare('s', 'kept', detect_deletes => true)"
				l.expect(modelCompare(source, before, true, true, anyValueDiffers), "FROM "+changes)
				_, err = l.query("APPLY CHANGES AS " + mode + " INTO kept USING " + changes)
				require.NoError(l, err)
				l.expect(nil, "FROM "+changes)
				before = source
			}
		}
	})
}

func TestCDCAgreesWithAModel(t *testing.T) {
	eachRound(t, func(l lake) {
		for _, size := range []int{0, 40} {
			source, target := l.keyed(size), l.keyed(size)
			l.put("s", "k, j, a, b", source)
			l.put("t", "k, j, a, b", target)
			var want []string
			for _, s := range source {
				switch i := slices.IndexFunc(target, sameKeys(s)); {
				case i < 0:
					want = append(want, line(s...)+"|I|NULL")
				case !anyValueDiffers(s, target[i]):
				case s[2] == null || target[i][2] == null:
					want = append(want, line(s...)+"|I|NULL")
				default:
					want = append(want, line(s...)+"|I|"+line(s[2]-target[i][2]))
				}
			}
			for _, t := range target {
				if !slices.ContainsFunc(source, sameKeys(t)) {
					want = append(want, line(t...)+"|U|NULL")
				}
			}
			l.expect(want, `FROM cdc(compare('s', 't', keys => ['k', 'j'], detect_deletes => true), remap => {U: 'I', d: 'U', B: NULL}, compute => {rise: 'a.a - b.a'})`)
		}
	})
}

func TestValidateAgreesWithAModel(t *testing.T) {
	eachRound(t, func(l lake) {
		for _, size := range []int{0, 60} {
			rows := l.keyed(size)
			l.put("s", "k, j, a, b", rows)
			var want []string
			for _, r := range rows {
				outcomes, worst := "", "PASS"
				for _, rule := range []struct {
					holds  bool
					broken string
				}{{r[0] != null, "FAIL"}, {r[2] != null && r[2] < 2, "FAIL"}, {r[3] > 0, "WARN"}} {
					if rule.holds {
						outcomes += "|PASS"
					} else {
						outcomes += "|" + rule.broken
						if worst != "FAIL" {
							worst = rule.broken
						}
					}
				}
				want = append(want, line(r...)+outcomes+"|"+worst)
			}
			l.expect(want, `FROM validate('s', fail => {z: 'k IS NOT NULL', small: 'a < 2'}, warn => {positive: 'b > 0'})`)
			l.expect(want, `FROM validate(validate('s', fail => {z: 'k IS NOT NULL', small: 'a < 2'}), warn => {positive: 'b > 0'})`)
		}
	})
}
