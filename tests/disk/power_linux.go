package disk

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

// node is a file or directory, under whatever names it has had.
type node struct {
	isDir bool
	// held keeps the inode's number from being used again.
	held *os.File
	// As of the last sync.
	content *[]byte
	entries map[string]*node
}

// Power follows the syncs under a directory, which must start empty, and so knows what is on stable storage.
type Power struct {
	t    testing.TB
	root string

	mu    sync.Mutex
	nodes map[uint64]*node
}

// Image is what a power cut leaves: a file's content by its path, with nil for a directory.
type Image map[string]*[]byte

// NewPower returns a Power that knows of no sync yet.
func NewPower(t testing.TB, root string) *Power {
	p := &Power{t: t, root: root, nodes: map[uint64]*node{}}
	t.Cleanup(func() {
		for _, n := range p.nodes {
			assert.NoError(t, n.held.Close())
		}
	})
	return p
}

// Sync takes note that a file's content, or a directory's entries, are now stable.
func (p *Power) Sync(path string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch n := p.find(path); {
	case n == nil:
	case n.isDir:
		n.entries = p.list(path)
	default:
		content, err := os.ReadFile(path)
		p.check(err)
		n.content = &content
	}
}

// Cut returns the two extremes of a power cut. Both have only the content that was synced. In the first,
// so it is with names; in the second, every new name and every deletion has reached the disk unasked.
func (p *Power) Cut() []Image {
	p.mu.Lock()
	defer p.mu.Unlock()
	synced, eager := Image{}, Image{}
	synced.add(p.root, p.find(p.root), func(_ string, n *node) map[string]*node { return n.entries })
	eager.add(p.root, p.find(p.root), func(path string, _ *node) map[string]*node { return p.list(path) })
	return []Image{synced, eager}
}

var neverSynced = new([]byte)

func (image Image) add(path string, n *node, entries func(string, *node) map[string]*node) {
	switch {
	case n.isDir:
		image[path] = nil
		for name, child := range entries(path, n) {
			image.add(filepath.Join(path, name), child, entries)
		}
	case n.content == nil:
		image[path] = neverSynced
	default:
		image[path] = n.content
	}
}

// Restore puts the image in the place of the directory, since Iceberg's paths are absolute.
func (image Image) Restore() error {
	paths := slices.Sorted(maps.Keys(image))
	err := os.RemoveAll(paths[0])
	for _, path := range paths {
		if content := image[path]; content == nil {
			err = errors.Join(err, os.Mkdir(path, 0o777))
		} else {
			err = errors.Join(err, os.WriteFile(path, *content, 0o666))
		}
	}
	return err
}

func (p *Power) list(dir string) map[string]*node {
	entries, err := os.ReadDir(dir)
	p.check(err)
	found := map[string]*node{}
	for _, entry := range entries {
		if n := p.find(filepath.Join(dir, entry.Name())); n != nil {
			found[entry.Name()] = n
		}
	}
	return found
}

func (p *Power) find(path string) *node {
	file, err := os.Open(path)
	if !p.check(err) {
		return nil
	}
	info, err := file.Stat()
	if !p.check(err) {
		return nil
	}
	inode := info.Sys().(*syscall.Stat_t).Ino
	if p.nodes[inode] == nil {
		p.nodes[inode] = &node{isDir: info.IsDir(), held: file}
	} else {
		p.check(file.Close())
	}
	return p.nodes[inode]
}

// check lets a file vanish, because the process's other threads go on.
func (p *Power) check(err error) bool {
	return !errors.Is(err, fs.ErrNotExist) && assert.NoError(p.t, err)
}
