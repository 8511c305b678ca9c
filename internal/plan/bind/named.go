package bind

import (
	"context"

	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/internal/plan/source"
	"github.com/flightlake/flightlake/internal/sql/syntax"
)

// Names returns what a name stands for, or nil to leave it to the tables.
type Names func(name string) (*Named, error)

// Named is rows that the catalog has no name for, such as those of a flow's step.
type Named struct {
	// Query passes the gate and is bound with Names, as part of the query that reads it. It may be "".
	Query syntax.UserSQL
	Names Names
	// Finish, unless nil, makes the rows' SQL from that of the bound Query.
	Finish func(sql string) string
	// One of these may stand in the place of all that. The rows of a Target have its hidden columns.
	Source source.Source
	Target *source.Target
	View   *StoredView
	Keys   []string
	// Stored says that the rows can be read again at little cost.
	Stored bool
	// plain says that Query is the server's own, in which no condition can prune and no function widens a value.
	plain bool
}

func (b *binding) named(name syntax.Name) (*Named, error) {
	if b.Names == nil || len(name) != 1 {
		return nil, nil
	}
	return b.Names(name[0])
}

func (q *Query) addNamed(ctx context.Context, relation *duckdb.Relation, named *Named) error {
	switch {
	case named.Source != nil:
		return q.addScan(relation, named.Source, nil)
	case named.Target != nil:
		return q.addScan(relation, named.Target.Source, named.Target)
	case named.View != nil:
		return q.addStored(ctx, q.binding, relation, named.View)
	case named.Query == "":
		relation.Define(named.Finish(""))
		q.TableFunctions = append(q.TableFunctions, "") // Like a table function's, their number is unknown.
		return nil
	}
	b := &binding{Binder: q.binding.Binder, Resolver: q.binding.Resolver, Options: Options{Names: named.Names}, nested: true, plain: named.plain}
	inner, err := b.bind(ctx, named.Query)
	if err != nil {
		return err
	}
	relation.Define(inner.SQL)
	if named.Finish != nil {
		relation.Define(named.Finish(inner.SQL))
	}
	return q.absorb(inner)
}
