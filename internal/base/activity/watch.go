package activity

import "context"

// Watch is a caller's say in how the statements that run under a context are accounted.
type Watch struct {
	// Background marks them as a tool's own, such as a page's polling. They are listed while they run, but not remembered.
	Background bool
	// Started, unless nil, is given each one's id.
	Started func(id int64)
}

type watchKey struct{}

// WithWatch returns a context whose statements follow a watch.
func WithWatch(ctx context.Context, watch Watch) context.Context {
	return context.WithValue(ctx, watchKey{}, watch)
}

// WatchOf returns a context's watch, or the zero value.
func WatchOf(ctx context.Context) Watch {
	watch, _ := ctx.Value(watchKey{}).(Watch)
	return watch
}
