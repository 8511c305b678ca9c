package console

import (
	"crypto/rand"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/render"
)

// ticketLifetime is short, since a ticket stands in for the login that a link cannot carry.
const ticketLifetime = 30 * time.Second

// downloads are offered ones, by ticket.
type downloads struct{ *cache.LRU[*offer] }

func newDownloads() downloads {
	return downloads{cache.NewLRU[*offer](cache.Limits{MaxBytes: 64 << 20, MaxIdle: ticketLifetime})}
}

type offer struct {
	tab, format string
	user        engine.User
	login       *login
	statement   *engine.Statement
	expires     time.Time
	used        atomic.Bool
}

var formats = map[string]struct {
	contentType string
	write       func(io.Writer, array.RecordReader) error
}{
	"csv":  {"text/csv; charset=utf-8", render.SpreadsheetCSV},
	"xlsx": {"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", render.Workbook},
	"json": {"application/json", func(to io.Writer, rows array.RecordReader) error { return render.Write(to, "json", rows) }},
}

// offerDownload returns a link, so that the browser streams the rows to its disk and never holds them.
func (c *console) offerDownload(in call) (any, error) {
	statements, err := in.session.Parse(in.Context(), in.SQL)
	switch {
	case err != nil:
		return nil, err
	case len(statements) != 1 || !statements[0].IsQuery():
		return nil, fault.Invalid.Errorf("a download runs its statement again, and so takes one query")
	case formats[in.Format].write == nil:
		return nil, fault.Invalid.Errorf("the formats are csv, xlsx and json")
	}
	if _, err := statements[0].Describe(in.Context()); err != nil { // The page can show this error, but not a later one.
		return nil, err
	}
	ticket := rand.Text()
	c.downloads.Add(ticket, &offer{tab: in.Session, format: in.Format, user: in.user, login: in.login, statement: statements[0], expires: time.Now().Add(ticketLifetime)}, int64(len(in.SQL)+1024))
	return map[string]string{"link": "console/download/" + ticket}, nil
}

func (c *console) download(w http.ResponseWriter, r *http.Request) {
	o, known := c.downloads.Get(r.PathValue("ticket"))
	if !known || o.used.Swap(true) || time.Now().After(o.expires) {
		http.Error(w, "this link has been used, or has expired", http.StatusGone)
		return
	}
	var rows *engine.Rows
	_, leave, err := c.enter(tab{o.tab, o.login}, o.user)
	if err == nil {
		defer leave()
		rows, err = o.statement.Query(r.Context(), nil)
	}
	if err != nil {
		http.Error(w, err.Error(), statusOf(err))
		return
	}
	defer rows.Release()
	w.Header().Set("Content-Type", formats[o.format].contentType)
	w.Header().Set("Content-Disposition", `attachment; filename="result.`+o.format+`"`)
	w.Header().Set("Cache-Control", "no-store")
	out := impatient{w, http.NewResponseController(w), c.StallTimeout}
	defer func() { _ = out.control.SetWriteDeadline(time.Time{}) }() // The connection may be used again.
	if formats[o.format].write(out, rows) != nil {
		panic(http.ErrAbortHandler) // The browser then reports a failure, and keeps no file that looks whole.
	}
}

// impatient gives up on a client that stops reading, whose query holds memory and a turn.
type impatient struct {
	io.Writer
	control *http.ResponseController
	timeout time.Duration
}

func (w impatient) Write(data []byte) (int, error) {
	if err := w.control.SetWriteDeadline(time.Now().Add(w.timeout)); err != nil {
		return 0, err
	}
	return w.Writer.Write(data)
}
