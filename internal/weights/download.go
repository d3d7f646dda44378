package weights

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/llmkube/llmkube/internal/atomicfile"
)

const stallTimeout = time.Minute

// download gets one file into one folder.
type download struct {
	*Request
	cache     *Cache
	dir, file string
	// digest is empty if any content will do.
	digest string
}

func (d *download) state(dir, suffix string) string {
	stem := strings.ReplaceAll(d.file, "/", "%")
	if len(stem) >= 240 { // With a suffix it would be too long for a file's name.
		stem = fmt.Sprintf("%x", sha256.Sum256([]byte(d.file)))
	}
	return filepath.Join(dir, stateDir, stem+suffix)
}

// record describes a whole file. Format 1 is that of the pods' script: "SIZE DIGEST VERSION".
type record struct {
	size            int64
	digest, version string
}

func readRecord(file string) (r record, ok bool) {
	text, err := os.ReadFile(file)
	parts := strings.SplitN(strings.TrimSuffix(string(text), "\n"), " ", 3)
	if err != nil || len(parts) < 3 {
		return r, false
	}
	r.size, err = strconv.ParseInt(parts[0], 10, 64)
	return record{r.size, strings.TrimPrefix(parts[1], "-"), parts[2]}, err == nil
}

func (r record) write(file string) error {
	return atomicfile.Write(file, fmt.Appendf(nil, "%d %s %s\n", r.size, cmp.Or(r.digest, "-"), r.version), 0o644)
}

func (d *download) run(ctx context.Context) error {
	if err := os.MkdirAll(filepath.Dir(filepath.Join(d.dir, d.file)), 0o755); err != nil {
		return err
	}
	folders := []string{d.dir}
	if d.digest != "" {
		twins, _ := filepath.Glob(filepath.Join(d.cache.Dir, d.Key+"*"))
		folders = append(folders, twins...)
	}
	for _, folder := range folders {
		if d.reuse(ctx, folder) {
			return nil
		}
	}
	// Fetching the same wrong bytes on every try would help nobody.
	if bad, ok := readRecord(d.state(d.dir, ".bad")); ok && bad.version != "" && d.stillAt(ctx, bad) {
		return d.wrongDigest(bad.digest)
	}
	defer d.cache.makeRoom(d.state(d.dir, ".part"), 0) //nolint:errcheck // Asking for nothing only ends the promise.
	for failures, furthest := 0, int64(0); ; {
		reached, err := d.attempt(ctx)
		failure, ok := errors.AsType[*Failure](err)
		if !ok || failure.Reason != Unreachable || ctx.Err() != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if failures++; reached > furthest {
			failures, furthest = 1, reached
		}
		if failures >= cmp.Or(d.cache.Attempts, defaultAttempts) {
			return err
		}
		failure.wait(ctx, failures)
	}
}

// stillAt is true for a source that has not changed, or does not answer.
func (d *download) stillAt(ctx context.Context, known record) bool {
	a, err := d.request(ctx, http.MethodHead, d.target(d.file), d.file, nil)
	if failure, ok := errors.AsType[*Failure](err); ok && failure.status != 0 && failure.status != http.StatusTooManyRequests {
		a, err = d.request(ctx, http.MethodGet, d.target(d.file), d.file, peekHeader())
	}
	if err != nil {
		return true
	}
	defer a.Body.Close()
	return a.version() == known.version && (a.size() < 0 || a.size() == known.size)
}

// reuse takes a folder's copy of the file, if it is whole and right.
func (d *download) reuse(ctx context.Context, folder string) bool {
	source, target := filepath.Join(folder, d.file), filepath.Join(d.dir, d.file)
	known, ok := readRecord(d.state(folder, ".v1"))
	if content, err := sampleOf(source); !ok || err != nil || content.size != known.size || d.checkFormat(d.file, content) != nil {
		return false
	}
	if d.digest == "" {
		return !d.Refresh || d.stillAt(ctx, known)
	}
	if known.digest != d.digest || folder == d.dir {
		return known.digest == d.digest
	}
	_ = os.Remove(target)
	return os.Link(source, target) == nil && known.write(d.state(d.dir, ".v1")) == nil
}

func (d *download) wrongDigest(actual string) error {
	return fail(Mismatch, "%s has SHA-256 %s, not %s; %s", d.file, actual, d.digest, cmp.Or(d.Hint, "correct sha256 or the source"))
}

// attempt continues the partial file, hashing as it goes, and returns the size that it reached.
func (d *download) attempt(ctx context.Context) (int64, error) {
	part, err := os.OpenFile(d.state(d.dir, ".part"), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return 0, err
	}
	defer part.Close()
	sum := sha256.New()
	offset, err := io.Copy(sum, part)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a, err := d.resume(ctx, offset)
	if err != nil {
		return 0, err
	}
	defer a.Body.Close()
	if a.StatusCode != http.StatusPartialContent {
		offset, sum = 0, sha256.New()
		if _, err := part.Seek(0, io.SeekStart); errors.Join(err, part.Truncate(0)) != nil {
			return 0, err
		}
	}
	if offset == 0 {
		if err := d.checkStart(a, cancel); err != nil {
			return 0, err
		}
	}
	if err := errors.Join(d.cache.makeRoom(part.Name(), max(a.size(), 0)), d.rememberTag(a)); err != nil {
		return 0, err
	}
	size, err := d.copy(part, sum, a, offset, cancel)
	if err != nil {
		return size, err
	}
	return 0, d.finish(part, record{size, hex.EncodeToString(sum.Sum(nil)), a.version()}, a, offset > 0)
}

// checkStart refuses what is not of the file's format before any of it is stored.
func (d *download) checkStart(a *answer, abort func()) error {
	stalled := time.AfterFunc(stallTimeout, abort)
	defer stalled.Stop()
	content, err := a.sample()
	a.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(content.start), a.Body), a.Body}
	return cmp.Or(err, d.checkFormat(d.file, content))
}

// resume asks for the rest of the version that the partial file began with, or else for all.
func (d *download) resume(ctx context.Context, offset int64) (*answer, error) {
	var tag []byte
	if offset > 0 {
		tag, _ = os.ReadFile(d.state(d.dir, ".part.tag"))
	}
	get := func(header http.Header) (*answer, error) {
		return d.request(ctx, http.MethodGet, d.target(d.file), d.file, header)
	}
	a, err := d.openFrom(get, offset, string(tag))
	if err != nil {
		return nil, err
	}
	if a.StatusCode == http.StatusOK || a.continues(offset, string(tag)) {
		d.Source.Revision = cmp.Or(a.commit, d.Source.Revision) // All files, and all spans of one, come from one commit.
		return a, nil
	}
	if _ = a.Body.Close(); offset == 0 {
		return nil, fail(Unreachable, "%d from the source for %s", a.StatusCode, d.file)
	}
	return d.resume(ctx, 0)
}

func (d *download) rememberTag(a *answer) error {
	return os.WriteFile(d.state(d.dir, ".part.tag"), []byte(a.tag()), 0o644)
}

func (d *download) copy(part *os.File, sum hash.Hash, a *answer, size int64, abort func()) (int64, error) {
	stalled := time.AfterFunc(stallTimeout, abort)
	defer stalled.Stop()
	buffer := make([]byte, 256<<10)
	for told := time.Now(); ; {
		n, readErr := a.Body.Read(buffer)
		stalled.Reset(stallTimeout)
		sum.Write(buffer[:n])
		if _, err := part.Write(buffer[:n]); err != nil {
			return size, err
		}
		if size += int64(n); d.Progress != nil && time.Since(told) > time.Second {
			d.Progress(d.file, size, max(a.size(), 0))
			told = time.Now()
		}
		switch {
		case d.cache.Limit > 0 && size > d.cache.Limit:
			return size, fail(CacheFull, "%s is larger than the cache; raise --cache-size", d.file)
		case errors.Is(readErr, io.EOF):
			return size, nil
		case errors.As(readErr, new(*Failure)): // The source has refused a further range.
			return size, readErr
		case readErr != nil:
			return size, fail(Unreachable, "%s broke off: %v", d.file, readErr)
		}
	}
}

// finish gives a verified file its name.
func (d *download) finish(part *os.File, got record, a *answer, resumed bool) error {
	if expected := cmp.Or(d.digest, a.digest, got.digest); got.digest != expected {
		if err := os.Remove(part.Name()); err != nil || resumed || d.digest == "" {
			return cmp.Or(err, fail(Unreachable, "%s arrived damaged", d.file))
		}
		return cmp.Or(got.write(d.state(d.dir, ".bad")), d.wrongDigest(got.digest))
	}
	for _, stale := range []string{".v1", ".bad", ".part.tag"} {
		if err := os.Remove(d.state(d.dir, stale)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := part.Sync(); err != nil {
		return err
	}
	if err := os.Rename(part.Name(), filepath.Join(d.dir, d.file)); err != nil {
		return err
	}
	return got.write(d.state(d.dir, ".v1"))
}
