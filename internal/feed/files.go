package feed

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/llmkube/llmkube/internal/manifest"
	"github.com/llmkube/llmkube/internal/pause"
)

// settleTime is how long files must rest before a reading counts, as a save may take several writes.
const settleTime = 300 * time.Millisecond

const longestPoll = 3 * time.Second

// Files polls what a reading touched. Unlike notifications, that sees through
// renames, swapped links and network file systems.
func Files(options manifest.Options) *Feed { return newFeed(&files{options: options}) }

type files struct {
	options manifest.Options
	// touched is what the last reading used. It is nil if that did not finish.
	touched *recorder
}

func (f *files) read(ctx context.Context) Update {
	if f.touched != nil && !f.touched.changed() {
		return Update{}
	}
	f.touched = nil
	for ctx.Err() == nil {
		touched := &recorder{FileSystem: manifest.Disk(f.options), seen: map[string]fs.FileInfo{}}
		options := f.options
		options.FS = touched
		bundle := manifest.Load(options)
		if pause.For(ctx, settleTime) && !touched.changed() {
			f.touched = touched
			return Update{Bundle: bundle}
		}
	}
	return Update{Err: ctx.Err()}
}

func (f *files) wait(ctx context.Context) {
	if f.touched == nil {
		pause.For(ctx, slowAfter)
		return
	}
	for began := time.Now(); !f.touched.changed(); began = time.Now() {
		// Many files are looked at less often.
		if !pause.For(ctx, min(max(settleTime, 300*time.Since(began)), longestPoll)) {
			return
		}
	}
}

// recorder notes each path as it was when it was first used. One that is absent is nil.
type recorder struct {
	filesys.FileSystem
	seen map[string]fs.FileInfo
}

func (r *recorder) note(name string) string {
	if _, ok := r.seen[name]; !ok {
		r.seen[name], _ = os.Stat(name)
	}
	return name
}

func (r *recorder) Exists(name string) bool {
	// Git changes its own folder all the time.
	if filepath.Base(name) == ".git" {
		return r.FileSystem.Exists(name)
	}
	return r.FileSystem.Exists(r.note(name))
}

func (r *recorder) ReadDir(name string) ([]string, error) { return r.FileSystem.ReadDir(r.note(name)) }

func (r *recorder) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	// The name that holds a link must be watched, and not only its target.
	if !r.IsDir(name) {
		r.note(name)
	}
	return r.FileSystem.CleanedAbs(name)
}

func (r *recorder) Open(name string) (filesys.File, error) { return r.FileSystem.Open(r.note(name)) }

func (r *recorder) changed() bool {
	for name, before := range r.seen {
		if now, _ := os.Stat(name); !same(before, now) {
			return true
		}
	}
	return false
}

func same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}
