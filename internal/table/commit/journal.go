package commit

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/flightlake/flightlake/internal/storage/localio"
)

// The names of the journal's files end in their kind and the version of their format. Files with other names are left alone.
const (
	deletionSuffix = ".delete1"
	writtenSuffix  = ".written1"
)

// logSpan is for how long new files are noted in one log, so that a process which is never idle can still drop old notes.
const logSpan = time.Minute

// Journal is a directory in which a process notes the files that would stay for good if it were killed: those that
// it is about to delete, and those that it has written but may not have committed.
//
// Each file of the journal has a JSON string on each line. A deletion has the table's location and then its files,
// and is synced. A log of written files is not, since a commit must not pay for it; after a power cut some may be
// missing from it. The process keeps a lock on each, by which others tell that it is alive, and removes it when the
// matter is settled. A nil Journal notes nothing.
type Journal struct {
	dir string

	mu   sync.Mutex
	logs []*writtenLog // The oldest first.
}

type writtenLog struct {
	*record
	first, last time.Time
}

// record is a file of the journal, open and locked. A nil one stands for none.
type record struct{ file *os.File }

// NewJournal returns the journal in a directory, which is made when first needed.
func NewJournal(dir string) *Journal { return &Journal{dir: dir} }

func (j *Journal) create(suffix string) (*record, error) {
	for {
		file, err := os.OpenFile(filepath.Join(j.dir, rand.Text()+suffix), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrNotExist) {
			if err = os.MkdirAll(j.dir, 0o777); err == nil {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		r := &record{file}
		if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
			return nil, errors.Join(err, r.remove())
		}
		if _, err := os.Stat(file.Name()); !errors.Is(err, fs.ErrNotExist) {
			return r, nil
		}
		_ = r.abandon() // Before it was locked, another process took it for abandoned.
	}
}

func (r *record) write(lines []string) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	for _, line := range lines {
		if err := encoder.Encode(line); err != nil {
			return err
		}
	}
	_, err := r.file.Write(text.Bytes())
	return err
}

// abandon leaves the record for a recovery to find.
func (r *record) abandon() error {
	if r == nil {
		return nil
	}
	return r.file.Close()
}

func (r *record) remove() error {
	if r == nil {
		return nil
	}
	if err := os.Remove(r.file.Name()); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(err, r.abandon())
	}
	return r.abandon()
}

func (j *Journal) recordDeletion(tableLocation string, files []string) (*record, error) {
	if j == nil {
		return nil, nil
	}
	if err := (localio.FS{}).MakeDir(j.dir); err != nil {
		return nil, err
	}
	r, err := j.create(deletionSuffix)
	if err != nil {
		return nil, err
	}
	if err = r.write(append([]string{tableLocation}, files...)); err == nil {
		err = localio.FS{}.Sync(r.file.Name())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("note the files to delete: %w", err), r.remove())
	}
	return r, nil
}

// NoteWritten notes files that are about to be written. If that fails, all that is lost is their removal after a kill.
func (j *Journal) NoteWritten(locations ...string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := time.Now()
	if len(j.logs) == 0 || now.Sub(j.logs[len(j.logs)-1].first) > logSpan {
		r, err := j.create(writtenSuffix)
		if err != nil {
			return
		}
		j.logs = append(j.logs, &writtenLog{record: r, first: now})
	}
	log := j.logs[len(j.logs)-1]
	log.last = now
	_ = log.write(locations)
}

// settle removes the logs whose files have all been committed or discarded, given when the oldest writer began.
func (j *Journal) settle(oldestWriter func() time.Time) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.logs) == 0 {
		return
	}
	oldest := oldestWriter()
	j.logs = slices.DeleteFunc(j.logs, func(log *writtenLog) bool {
		if !log.last.Before(oldest) {
			return false
		}
		_ = log.remove() // A recovery would find nothing to do.
		return true
	})
}

// Leftovers are files that a process which has ended may have left behind.
type Leftovers struct {
	// Table is the location of the table from which the files were to be deleted. It is empty if they were being
	// written, to any tables; some of those may have been committed.
	Table string
	Files []string
}

// Recover hands on each record that no running process has, and removes it if that succeeds. Logs of written files
// that are younger than minAge stay for a later call.
func (j *Journal) Recover(minAge time.Duration, finish func(Leftovers) error) error {
	entries, err := os.ReadDir(j.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	errs := []error{err}
	for _, entry := range entries {
		isDeletion := strings.HasSuffix(entry.Name(), deletionSuffix)
		info, err := entry.Info()
		if err != nil || !isDeletion && (!strings.HasSuffix(entry.Name(), writtenSuffix) || time.Since(info.ModTime()) < minAge) {
			continue
		}
		file, err := localio.Lock(filepath.Join(j.dir, entry.Name()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err != nil {
			continue // Its process is alive, or has just removed it.
		}
		r := &record{file}
		left, err := r.read(isDeletion)
		if err == nil && len(left.Files) > 0 {
			err = finish(left)
		}
		if err != nil {
			errs = append(errs, err, r.abandon())
		} else {
			errs = append(errs, r.remove())
		}
	}
	return errors.Join(errs...)
}

// read passes over a line that a crash or a full disk has cut short.
func (r *record) read(isDeletion bool) (left Leftovers, err error) {
	if _, err := os.Stat(r.file.Name()); err != nil {
		return left, nil //nolint:nilerr // Its process settled it just before the lock came free.
	}
	text, err := io.ReadAll(r.file)
	for line := range bytes.Lines(text) {
		var location string
		if json.Unmarshal(line, &location) == nil {
			left.Files = append(left.Files, location)
		}
	}
	if isDeletion && len(left.Files) > 0 {
		left.Table, left.Files = left.Files[0], left.Files[1:]
	}
	return left, err
}
