package footer

import (
	"context"

	"github.com/flightlake/flightlake/internal/storage"
)

// Download brings the footer of an object into its copy in the cache. It takes one request if guess, the number of
// bytes that it first reads from the end, is enough.
func Download(ctx context.Context, held *storage.Copy, size, guess int64) error {
	guess = min(guess, size)
	if err := held.Fetch(ctx, []storage.Range{{Offset: size - guess, Length: guess}}); err != nil {
		return err
	}
	exact, err := Locate(held.Path(), size)
	if err != nil || exact.Length <= guess {
		return err
	}
	return held.Fetch(ctx, []storage.Range{exact})
}
