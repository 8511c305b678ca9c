package bind

import (
	"slices"

	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Facts are what holds of a query once its views are expanded.
type Facts struct {
	Constructs
	// Filtered says that it has a condition anywhere.
	Filtered bool
	// Bare says that it reads just one table, series or input(), which is the same on every reading.
	Bare bool
	// OnlyColumns says that each of its values is a table's column or a plain aggregate of one, and so fits an Arrow type.
	OnlyColumns bool
	// Functions are as in syntax.Tree.
	Functions []string
	// TableFunctions has the name of each that it calls, and "" for other rows that are no table's.
	TableFunctions []string
	// These are as in syntax.Usage.
	Truncations, TruncationBounds, OtherTruncations int
}

// Constructs are those for which a scan or a write must take care.
type Constructs struct {
	// Collated is for COLLATE, which the types of a result do not show.
	Collated bool
	// HasTryCast, MayListNull and TakesMax are for TRY_CAST, an IN list that could hold NULL, and a call of max.
	HasTryCast, MayListNull, TakesMax bool
}

func constructsOf(tree *syntax.Tree) Constructs {
	return Constructs{tree.Collated, tree.HasTryCast, tree.MayListNull, slices.Contains(tree.Functions, "max")}
}

func (c *Constructs) add(other Constructs) {
	*c = Constructs{c.Collated || other.Collated, c.HasTryCast || other.HasTryCast, c.MayListNull || other.MayListNull, c.TakesMax || other.TakesMax}
}

func factsOf(tree *syntax.Tree) Facts {
	facts := Facts{
		Constructs: constructsOf(tree), Filtered: tree.Filtered, Bare: tree.Bare, OnlyColumns: tree.OnlyColumns, Functions: slices.Clip(tree.Functions),
		Truncations: len(tree.TruncationUnits), TruncationBounds: tree.TruncationBounds, OtherTruncations: tree.OtherTruncations,
	}
	for _, call := range tree.Calls {
		facts.TableFunctions = append(facts.TableFunctions, call.Name)
	}
	return facts
}

// addInner adds those of a query that stands for one of the names.
func (f *Facts) addInner(inner *Query) {
	f.add(inner.Constructs)
	f.Filtered = f.Filtered || inner.Filtered
	f.Bare = false
	f.OnlyColumns = f.OnlyColumns && inner.OnlyColumns && !slices.Contains(inner.Tree.Functions, "sum")
	f.Functions = append(f.Functions, inner.Functions...)
	f.TableFunctions = append(f.TableFunctions, inner.TableFunctions...)
	f.Truncations += inner.Truncations
	f.TruncationBounds += inner.TruncationBounds
	f.OtherTruncations += inner.OtherTruncations
}
