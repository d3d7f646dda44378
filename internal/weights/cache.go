package weights

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/atomicfile"
	"github.com/llmkube/llmkube/internal/downloader"
)

// stateDir holds, in each folder of the cache, the records and partial files.
const stateDir = ".llmkube"

// Cache keeps downloaded weights on this machine's disk, for one process.
type Cache struct {
	Dir string
	// Limit is the most bytes to keep; 0 means no limit.
	Limit int64
	// Attempts is the number of tries without progress before a source counts as down. 0 means 6.
	Attempts int

	mutex sync.Mutex
	users map[string]int
	turns map[string]chan struct{}
	// promised holds the bytes that running downloads have yet to write.
	promised map[string]int64
}

// Request asks for the weights of one Model.
type Request struct {
	Remote
	// Refresh asks the source whether unpinned files have changed.
	Refresh bool
	// Format is the Model's. A whole folder is fetched in one format.
	Format string
	// Skip, if set, leaves files of a whole folder out.
	Skip func(file string) bool
	// Progress, if set, hears of a download now and then.
	Progress func(file string, bytes, total int64)
	// Hint says what to do about a wrong digest.
	Hint string
}

// Fetch returns the folder that holds the weights. The cache keeps it until release is called.
func (c *Cache) Fetch(ctx context.Context, request Request) (dir string, release func(), err error) {
	folder := request.Folder()
	dir = filepath.Join(c.Dir, folder)
	turn, release := c.use(folder)
	select {
	case turn <- struct{}{}:
		err = c.fill(ctx, &request, dir)
		<-turn
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG) {
		err = fail(CacheFull, "the disk of %s is full; free some space, or lower --cache-size", c.Dir)
	}
	if err != nil {
		release()
		return "", nil, err
	}
	return dir, release, nil
}

func (c *Cache) use(folder string) (turn chan struct{}, release func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.users == nil {
		c.users, c.turns, c.promised = map[string]int{}, map[string]chan struct{}{}, map[string]int64{}
	}
	if c.users[folder]++; c.turns[folder] == nil {
		c.turns[folder] = make(chan struct{}, 1)
	}
	return c.turns[folder], sync.OnceFunc(func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.users[folder]--
		_ = os.Chtimes(filepath.Join(c.Dir, folder, stateDir), time.Now(), time.Now()) // for the order of eviction
	})
}

func (c *Cache) fill(ctx context.Context, request *Request, dir string) error {
	if err := os.MkdirAll(filepath.Join(dir, stateDir), 0o755); err != nil {
		return err
	}
	files, record := request.Files, filepath.Join(dir, stateDir, "listing.v1.json")
	if len(files) == 0 {
		listed, err := listing(ctx, request, record)
		if err != nil {
			return err
		}
		files = listed
	}
	whole := request.Whole || len(request.Files) == 0
	if whole {
		files = downloader.OneFormat(files, request.Format)
	}
	for _, file := range files {
		if whole && request.Skip != nil && request.Skip(file) {
			continue
		}
		d := &download{Request: request, cache: c, dir: dir, file: file, digest: request.Digests[file]}
		err := d.run(ctx)
		if failure, ok := errors.AsType[*Failure](err); ok && (failure.Reason == Invalid || failure.Reason == NotFound) {
			_ = os.Remove(record) // It holds the commit, and only another can mend this.
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// listing returns the files of a whole folder: as listed before, unless the source is to be asked and answers.
func listing(ctx context.Context, request *Request, record string) (files []string, _ error) {
	var stored v1alpha1.LockedModel
	text, err := os.ReadFile(record)
	if known := err == nil && json.Unmarshal(text, &stored) == nil; !known || request.Refresh {
		listed, commit, err := request.List(ctx)
		if err == nil {
			stored.Files, stored.Revision = listed, commit
			text, _ = json.Marshal(stored)
			err = atomicfile.Write(record, text, 0o644)
		}
		if err != nil && !known {
			return nil, err
		}
	}
	if stored.Revision != "" {
		request.Source.Revision = stored.Revision
	}
	for _, file := range stored.Files {
		files = append(files, file.Path)
	}
	return files, nil
}

// makeRoom promises a download some bytes, dropping the least recently used folders that nobody uses.
func (c *Cache) makeRoom(part string, bytes int64) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if delete(c.promised, part); c.Limit == 0 || bytes == 0 {
		return nil
	}
	needed := bytes
	for _, promised := range c.promised {
		needed += promised
	}
	var idle []usage
	for _, folder := range c.usage() {
		if c.users[folder.name] == 0 {
			idle = append(idle, folder)
		} else {
			needed += folder.bytes
		}
	}
	if needed > c.Limit {
		return fail(CacheFull, "the models in use need %.1f GB, but the cache may hold %.1f GB; raise --cache-size", float64(needed)/1e9, float64(c.Limit)/1e9)
	}
	slices.SortFunc(idle, func(a, b usage) int { return b.used.Compare(a.used) })
	for _, folder := range idle {
		if needed += folder.bytes; needed > c.Limit {
			if err := os.RemoveAll(filepath.Join(c.Dir, folder.name)); err != nil {
				return err
			}
		}
	}
	c.promised[part] = bytes
	return nil
}

type usage struct {
	name  string
	bytes int64
	used  time.Time
}

// usage lists only the folders that a cache made.
func (c *Cache) usage() (folders []usage) {
	states, _ := filepath.Glob(filepath.Join(c.Dir, "*", stateDir))
	for _, state := range states {
		folder := usage{name: filepath.Base(filepath.Dir(state))}
		_ = filepath.WalkDir(filepath.Dir(state), func(name string, _ fs.DirEntry, _ error) error {
			if info, err := os.Stat(name); err == nil && name == state {
				folder.used = info.ModTime()
			} else if err == nil && !info.IsDir() && (c.promised[name] == 0 || !strings.HasSuffix(name, ".part")) {
				folder.bytes += info.Size()
			}
			return nil
		})
		folders = append(folders, folder)
	}
	return folders
}
