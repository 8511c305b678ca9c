package load

import (
	"context"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/internal/client"
	"github.com/flightlake/flightlake/internal/client/tabular"
)

// Preview is what a load would find. One that failed may still have the table's part, and Notes.
type Preview struct {
	// TableColumns is nil if the table does not exist.
	TableColumns []string
	// Text says that the files have no types of their own.
	Text   bool
	Notes  []string
	Advice map[string]*tabular.Advice
}

// Preview reads the files just as Run would, but passes the rows to look and writes nothing. Look may stop early.
// If it returns the rows' error, it may be called again with other types.
func (j *Job) Preview(ctx context.Context, lake client.Client, look func(*tabular.Rows) error) (preview Preview, err error) {
	to, err := j.findTarget(ctx, lake)
	if err != nil {
		return preview, err
	}
	if to.exists {
		preview.TableColumns = types.Names(to.reading.Table)
	}
	files, err := tabular.Open(ctx, j.Paths, j.Stdin, to.reading, &j.meter)
	if err != nil {
		return preview, err
	}
	defer files.Close()
	err = files.Read(ctx, look)
	preview.Text, preview.Notes, preview.Advice = files.AreText(), files.Notes(), files.NoteAdvice()
	return preview, err
}
