package bind

import "context"

// Binding a query usually reads no rows. It does to list the values of a PIVOT, and to evaluate a subquery in a
// transform's argument or in AT. Any of these can hide in a view, so the query's own text does not tell.

type beforeReadingKey struct{}

// BeforeReading returns a context under which binding calls ask before it reads rows, and stops if that fails.
func BeforeReading(ctx context.Context, ask func() error) context.Context {
	return context.WithValue(ctx, beforeReadingKey{}, ask)
}

func mayRead(ctx context.Context) error {
	if ask, ok := ctx.Value(beforeReadingKey{}).(func() error); ok {
		return ask()
	}
	return nil
}
