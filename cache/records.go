package cache

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// The suffixes carry the version of the format. Files without them are never touched.
	dataSuffix   = ".copy1"
	recordSuffix = ".copy1.json"
	// recordInterval is how exactly a copy's last use survives a restart.
	recordInterval = 10 * time.Minute
)

func (c *fileCopy) recordPath() string { return strings.TrimSuffix(c.path, dataSuffix) + recordSuffix }

// restore locks the directory, takes over the copies that have a record, and deletes the others.
func (d *Disk) restore() (err error) {
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	if d.lock, err = os.Open(d.dir); err != nil {
		return err
	}
	if syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return errors.Join(ErrInUse, d.lock.Close())
	}
	entries, err := os.ReadDir(d.dir)
	if err != nil {
		return errors.Join(err, d.lock.Close())
	}
	var found []*fileCopy
	seen := map[string]bool{}
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), ".json")
		if !strings.HasSuffix(name, dataSuffix) || seen[name] {
			continue
		}
		c := &fileCopy{path: filepath.Join(d.dir, name), filling: make(chan struct{}, 1)}
		seen[name] = true
		if c.readRecord() && d.copies[c.Key] == nil {
			found, d.copies[c.Key] = append(found, c), c
			d.stats.Bytes += Total(c.Ranges)
		} else {
			c.record = record{}
			d.drop(c)
		}
	}
	slices.SortFunc(found, func(a, b *fileCopy) int { return a.lastUsed.Compare(b.lastUsed) })
	for _, c := range found {
		d.idle.Add(c.Key, c)
	}
	d.trim(d.limits.MaxBytes)
	return nil
}

func (c *fileCopy) readRecord() bool {
	data, readErr := os.ReadFile(c.recordPath())
	info, statErr := os.Stat(c.recordPath())
	if errors.Join(readErr, statErr) != nil || json.Unmarshal(data, &c.record) != nil {
		return false
	}
	c.lastUsed, c.saved = info.ModTime(), info.ModTime()
	outside := func(r Range) bool { return r.Offset < 0 || r.Length < 0 || r.Length > c.Size-r.Offset }
	if c.Ranges == nil || !c.intact() || slices.ContainsFunc(c.Ranges, outside) {
		return false
	}
	c.Ranges = Join(c.Ranges, 0)
	return c.Ranges != nil
}

// signal wakes keepRecords, now or when it next waits.
func (d *Disk) signal() {
	select {
	case d.wake <- struct{}{}:
	default:
	}
}

// keepRecords syncs and records new copies in the background, so that no reader waits for the disk.
func (d *Disk) keepRecords() {
	defer close(d.done)
	ticks := time.NewTicker(time.Minute)
	defer ticks.Stop()
	for closed := false; !closed; {
		select {
		case <-d.wake:
		case <-ticks.C:
		}
		d.mu.Lock()
		d.trim(d.limits.MaxBytes)
		unsaved := d.unsaved
		d.unsaved, closed = map[*fileCopy]bool{}, d.closed
		d.mu.Unlock()
		for c := range unsaved {
			d.save(c)
		}
	}
}

// save may fail, which costs a download after the next start. So may a record that is torn, since it does not parse.
func (d *Disk) save(c *fileCopy) {
	d.mu.Lock()
	data, _ := json.Marshal(c.record)
	c.saved = time.Now()
	d.mu.Unlock()
	file, err := os.Open(c.path)
	if err != nil || errors.Join(file.Sync(), file.Close()) != nil {
		return
	}
	_ = os.WriteFile(c.recordPath(), data, 0o600)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.copies[c.Key] != c {
		_ = os.Remove(c.recordPath())
	}
}
