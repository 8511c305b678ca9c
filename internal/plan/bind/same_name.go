package bind

import (
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/plan/resolve"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// renameHiders keeps a.t.x from reaching the wrong table. DuckDB knows a relation only by its alias, so a.t.x becomes t.x,
// and in a subquery that reads b.t that would be b.t's column. Such a b.t gets its full name as its alias.
func renameHiders(tree *syntax.Tree, found []resolve.Entry, aliases map[catalog.Ident]string) error {
	unaliased := map[int][]catalog.Ident{}
	for i, ref := range tree.Tables {
		if !ref.Aliased && found[i].Name.Name != "" {
			unaliased[ref.From] = append(unaliased[ref.From], found[i].Name)
		}
	}
	// outward lists a scope and those around it.
	outward := func(from int) (scopes []int) {
		for ; from != 0; from = tree.Scopes[from].Outer {
			scopes = append(scopes, from)
		}
		return scopes
	}
	hiders := map[catalog.Ident]bool{}
	for _, column := range tree.Qualified {
		for wanted, alias := range aliases {
			if alias != wanted.Name || qualifierLength(column.Name, wanted) == 0 {
				continue
			}
			// One alias may be that of the table itself, as with the target of a write. Nothing outside it then has the name.
			aliased := false
			for _, from := range outward(column.From) {
				isHere := slices.Contains(unaliased[from], wanted)
				hasAlias := slices.ContainsFunc(tree.Scopes[from].Aliases, func(name string) bool { return strings.EqualFold(name, alias) })
				if aliased && (isHere || hasAlias) {
					return fault.Unsupported.Errorf("%s is hidden by a subquery's own %s; give one of the two another alias", wanted, alias)
				}
				if isHere {
					break
				}
				aliased = aliased || hasAlias
				for _, other := range unaliased[from] {
					if strings.EqualFold(aliases[other], alias) {
						hiders[other] = true
					}
				}
			}
		}
	}
	for hider := range hiders {
		aliases[hider] = hider.String()
		// Its short name would now reach the other table.
		for inner, scope := range tree.Scopes {
			isHider := func(from int) bool { return slices.Contains(unaliased[from], hider) }
			if scope.Mentions(hider.Name) && slices.ContainsFunc(outward(inner), isHider) {
				return fault.Unsupported.Errorf("two tables are called %s here; give %s an alias", hider.Name, hider)
			}
		}
	}
	return nil
}

// qualifierLength returns the number of parts of db.t.column, lake.db.t.column or lake.t.column that name the table, or 0.
func qualifierLength(column syntax.Name, table catalog.Ident) int {
	for _, prefix := range []string{table.String(), catalog.Name + "." + table.String(), catalog.Name + "." + table.Name} {
		for n := 2; n < min(len(column), 4); n++ {
			if strings.EqualFold(column[:n].String(), prefix) {
				return n
			}
		}
	}
	return 0
}
