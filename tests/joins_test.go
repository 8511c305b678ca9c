package tests

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/sql/joins"
)

// The model of joins() knows its foreign keys from this list, not from their names, and runs nested loops.
// Of several links to one table, the first counts.
var (
	modelTables = map[string][]string{"a": {"id", "v", "d_id"}, "b": {"id", "v", "a_id"}, "c": {"id", "v", "b_fk", "a"}, "d": {"id", "v", "a_fk"}}
	modelLinks  = [][2]string{{"a.d_id", "d.id"}, {"b.a_id", "a.id"}, {"c.b_fk", "b.id"}, {"d.a_fk", "a.id"}, {"c.a", "a.id"}}
	modelLevels = map[string]int{"|": 1, "^": 2, "&": 3, "+": 4, "-": 4, "*": 5, "%": 5, "%>": 5, "%%": 5, "/": 5, "": 6}
)

// modelRow has values under table.column. Zero, and so whatever is absent, is NULL.
type modelRow map[string]int

// modelValue is an expression with its rows.
type modelValue struct {
	text, op string // op is the outermost operator.
	tables   []string
	rows     []modelRow
}

// within returns the text with parentheses only if it needs them, so that precedence is tested too.
func (v modelValue) within(level int) string {
	if modelLevels[v.op] < level {
		return "(" + v.text + ")"
	}
	return v.text
}

func (v modelValue) columns() (all []string) {
	for _, table := range v.tables {
		for _, column := range modelTables[table] {
			all = append(all, table+"."+column)
		}
	}
	return all
}

type joinModel struct {
	*rand.Rand
	sql map[string]string
}

func (m joinModel) one(of ...string) string { return of[m.IntN(len(of))] }

// table makes up rows for a name, in the shape of one of the modelTables.
func (m joinModel) table(name, shape string) modelValue {
	v := modelValue{text: m.one(name, strings.ToUpper(name), `"`+name+`"`, "db."+name), tables: []string{shape}}
	selects := []string{"SELECT NULL::INT AS " + strings.Join(modelTables[shape], ", NULL::INT AS ") + " WHERE false"}
	for range m.IntN(7) {
		row, values := modelRow{}, []string{}
		for _, column := range v.columns() {
			row[column] = m.IntN(4)
			values = append(values, strings.ReplaceAll(fmt.Sprint(row[column]), "0", "NULL"))
		}
		v.rows, selects = append(v.rows, row), append(selects, "SELECT "+strings.Join(values, ", "))
	}
	m.sql[name] = "(" + strings.Join(selects, " UNION ALL ") + ")"
	return v
}

func (m joinModel) expression(tables []string) (v modelValue) {
	if len(tables) > 1 {
		cut := 1 + m.IntN(len(tables)-1)
		v = m.join(m.expression(tables[:cut]), m.expression(tables[cut:]))
	} else {
		v = m.table(tables[0], tables[0])
		if m.IntN(5) == 0 {
			more := m.table(tables[0]+"_more", tables[0])
			v.text, v.op, v.rows = v.text+" & "+more.text, "&", append(v.rows, more.rows...)
		}
	}
	for m.IntN(4) == 0 {
		column, other := m.one(v.columns()...), m.one(v.columns()...)
		predicate, drop := column+" > 1 OR "+other+" IS NULL", func(r modelRow) bool { return r[column] <= 1 && r[other] != 0 }
		if len(v.tables) == 1 { // Other tables have a v too, which this must not see.
			predicate, drop = "v <> 2", func(r modelRow) bool { return r[v.tables[0]+".v"]%2 == 0 }
		}
		v.text, v.op, v.rows = v.text+" | ("+predicate+")", "|", slices.DeleteFunc(v.rows, drop)
	}
	return v
}

// condition returns the right side's text, and the test of a pair of rows.
func (m joinModel) condition(left, right modelValue, op string) (string, func(modelRow) bool) {
	var pairs [][2]string
	equal := func(r modelRow) bool {
		return !slices.ContainsFunc(pairs, func(p [2]string) bool { return r[p[0]] == 0 || r[p[0]] != r[p[1]] })
	}
	if op == "*" {
		return right.within(modelLevels[op] + 1), equal
	}
	for _, link := range modelLinks {
		if slices.ContainsFunc(pairs, func(p [2]string) bool { return p[1] == link[1] }) {
			continue
		}
		for i := range 2 {
			if slices.Contains(left.columns(), link[i]) && slices.Contains(right.columns(), link[1-i]) {
				pairs = append(pairs, link)
			}
		}
	}
	if pairs != nil && m.IntN(3) > 0 {
		return right.within(modelLevels[op] + 1), equal
	}
	l, r, text := m.one(left.columns()...), m.one(right.columns()...), right.within(modelLevels[""])
	switch form := m.IntN(4); {
	case form == 0:
		return text + ".on((" + l + " < " + r + "))", func(row modelRow) bool { return row[l] != 0 && row[l] < row[r] }
	case form == 1 && len(right.tables) == 1:
		pairs = [][2]string{{left.tables[0] + ".id", right.tables[0] + ".id"}, {left.tables[0] + ".v", right.tables[0] + ".v"}}
		return "~" + text, equal
	case form == 2 && len(right.tables) == 1:
		pairs = nil
		for _, table := range left.tables {
			pairs = append(pairs, [2]string{table + ".v", right.tables[0] + ".v"})
		}
		return text + ".on(V)", equal
	}
	pairs = [][2]string{{l, r}}
	return text + ".on(" + l + " -> " + r + ")", equal
}

func (m joinModel) join(left, right modelValue) modelValue {
	op := m.one("+", "-", "^", "%", "%>", "%%", "*")
	text, matches := m.condition(left, right, op)
	v := modelValue{text: left.within(modelLevels[op]) + " " + op + " " + text, op: op, tables: left.tables}
	keepsRight, used := op != "-" && op != "^", map[int]bool{}
	if keepsRight {
		v.tables = slices.Concat(left.tables, right.tables)
	}
	for _, l := range left.rows {
		found := false
		for i, r := range right.rows {
			both := maps.Clone(l)
			maps.Copy(both, r)
			if matches(both) {
				found, used[i] = true, true
				if keepsRight {
					v.rows = append(v.rows, both)
				}
			}
		}
		if found && op == "^" || !found && (op == "-" || op == "%" || op == "%%") {
			v.rows = append(v.rows, l)
		}
	}
	for i, r := range right.rows {
		if !used[i] && (op == "%>" || op == "%%") {
			v.rows = append(v.rows, r)
		}
	}
	return v
}

// finish ends an expression with a selection or grouping. It returns the columns to compare, each
// under its name in the result and in the rows.
func (m joinModel) finish(v modelValue) (_ modelValue, columns [][2]string) {
	form, table := m.IntN(5), m.one(v.tables...)
	if form == 0 {
		groups, seen := map[int]modelRow{}, map[string]bool{}
		columns = [][2]string{{"id", "id"}} // The table's other columns come from any row of the group.
		for _, other := range slices.DeleteFunc(slices.Clone(v.tables), func(t string) bool { return t == table }) {
			name := other
			if slices.Contains(modelTables[table], name) {
				name += "_1"
			}
			columns = append(columns, [2]string{name, other})
		}
		for _, row := range v.rows {
			id := row[table+".id"]
			if groups[id] == nil {
				groups[id] = modelRow{"id": id}
			}
			for _, other := range columns[1:] {
				if key := fmt.Sprint(id, other, row[other[1]+".id"]); row[other[1]+".id"] != 0 && !seen[key] {
					seen[key] = true
					groups[id][other[1]]++
				}
			}
		}
		return modelValue{text: v.within(modelLevels["/"]) + " / " + table, rows: slices.Collect(maps.Values(groups))}, columns
	}
	repeats := map[string]int{}
	for _, column := range v.columns() {
		owner, name, _ := strings.Cut(column, ".")
		switch repeats[name]++; {
		case form == 1:
			columns = append(columns, [2]string{owner + "_" + name, column})
		case form == 2 && owner == table:
			columns = append(columns, [2]string{"p" + name, column})
		case form > 2 && repeats[name] == 1:
			columns = append(columns, [2]string{name, column})
		case form == 4:
			columns = append(columns, [2]string{fmt.Sprint(name, "_", repeats[name]-1), column})
		}
	}
	if form < 4 {
		v.text = v.within(modelLevels[""]) + ".select(" + []string{1: "", table + " -> p", "true"}[form] + ")"
	}
	return v, columns
}

func TestJoinsAgreeWithAModel(t *testing.T) {
	oracle := openOracle(t)
	for i := range sized[uint64](60, 5000) {
		m := joinModel{rand.New(rand.NewPCG(*seed, i)), map[string]string{}}
		tables := slices.Sorted(maps.Keys(modelTables))
		m.Shuffle(len(tables), func(i, j int) { tables[i], tables[j] = tables[j], tables[i] })
		v, columns := m.finish(m.expression(tables[:2+m.IntN(3)]))
		sql, err := joins.Compile(v.text, func(name []string) (joins.Table, error) {
			last := strings.ToLower(name[len(name)-1])
			table := joins.Table{SQL: m.sql[last]}
			for _, column := range modelTables[last[:1]] {
				table.Columns = append(table.Columns, types.Column{Name: column, Type: types.SQL{Kind: types.Integer}})
			}
			return table, nil
		})
		require.NoError(t, err, v.text)

		var list []string
		want := make([]string, len(v.rows))
		for _, column := range columns {
			list = append(list, "coalesce("+column[0]+", 0), ' '")
			for j, row := range v.rows {
				want[j] += fmt.Sprint(row[column[1]], " ")
			}
		}
		slices.Sort(want)
		var got string
		err = oracle.QueryRow("SELECT coalesce(string_agg(r, ',' ORDER BY r), '') FROM (SELECT concat(" + strings.Join(list, ", ") + ") AS r FROM (" + sql + "))").Scan(&got)
		require.NoError(t, err, "%s\n%s", v.text, sql)
		require.Equal(t, strings.Join(want, ","), got, "case %d: %s\n%s", i, v.text, sql)
	}
}
