package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/atomicfile"
	"github.com/llmkube/llmkube/internal/panics"
	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/render"
)

const stateVersion = 1

// serviceState is what the host must remember of a service to run it again with no cluster. It has a file of its own.
type serviceState struct {
	Version   int    `json:"version"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Spec is the ConfigMap's text.
	Spec string `json:"spec"`
	// Port is tried first, so that a published endpoint stays right across a restart.
	Port    int32 `json:"port,omitempty"`
	Evicted bool  `json:"evicted,omitempty"`
}

func (h *Host) stateFile(key types.NamespacedName) string {
	return filepath.Join(h.CacheDir, "state", key.Namespace+"_"+key.Name+".json")
}

// store changes a service's state on disk and, only if that succeeds, in memory.
func (h *Host) store(s *service, change func(*serviceState)) error {
	s.storing.Lock()
	defer s.storing.Unlock()
	state := s.snapshot()
	change(&state)
	text, _ := json.Marshal(state)
	if err := h.checkState(s, atomicfile.Write(h.stateFile(s.key), text, 0o600)); err != nil {
		return err
	}
	s.update(func() { s.state = state })
	return nil
}

// stateError is a failure of the disk. Its text leaves out the name of a temporary file, so that it stays the same.
type stateError struct {
	dir   string
	cause error
}

func (e *stateError) Unwrap() error { return e.cause }

func (e *stateError) Error() string {
	cause := e.cause
	if errno, ok := errors.AsType[syscall.Errno](cause); ok {
		cause = errno
	}
	return fmt.Sprintf("storing the host's state in %s: %v; %s", e.dir, cause, cacheRemedy)
}

// checkState records the outcome of a write to a service's file.
func (h *Host) checkState(s *service, err error) error {
	if err != nil {
		err = &stateError{dir: h.CacheDir, cause: err}
	}
	s.unsaved.Store(err != nil)
	h.checks.Set("state of "+s.key.String(), err)
	return err
}

// restore starts what ran before. Only a file from a newer llmkube stops the host.
func (h *Host) restore(ctx context.Context) error {
	files, _ := filepath.Glob(filepath.Join(h.CacheDir, "state", "*.json")) // The pattern is valid.
	for _, file := range files {
		state, spec, err := h.readState(file)
		if state.Version > stateVersion {
			return fmt.Errorf("%s has format %d; upgrade llmkube, or remove the file", file, state.Version)
		}
		if err != nil {
			h.panics.Report(file, err)
			h.Log.Warn("not restoring a service; it starts when the cluster asks for it", "file", file, "error", err.Error())
			continue
		}
		s := h.adopt(ctx, types.NamespacedName{Namespace: state.Namespace, Name: state.Name})
		s.update(func() { s.state = state })
		s.want(spec)
	}
	return nil
}

func (h *Host) readState(file string) (state serviceState, spec *v1alpha1.HostSpec, err error) {
	defer panics.Recover(&err)
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, &state)
	}
	if err == nil {
		spec, err = v1alpha1.ParseHostSpec(state.Spec)
	}
	switch {
	case err != nil:
		return state, nil, err
	case file != h.stateFile(types.NamespacedName{Namespace: state.Namespace, Name: state.Name}):
		return state, nil, errors.New("it names another service than its file does")
	case !slices.Contains(h.Namespaces, state.Namespace):
		return state, nil, errors.New("its namespace is not in -n")
	}
	// The owner's rules may have changed since, and the file may have been edited.
	problems := append(h.checkTrust(spec), render.Check(render.HostInput(state.Namespace, state.Name, spec))...)
	if problems.HasErrors() {
		return state, nil, problems
	}
	return state, spec, nil
}

// adopt returns a service, and starts its supervisor if it is new.
func (h *Host) adopt(ctx context.Context, key types.NamespacedName) *service {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.services[key] == nil {
		state := serviceState{Version: stateVersion, Namespace: key.Namespace, Name: key.Name}
		s := &service{host: h, key: key, state: state, interrupt: func() {}}
		h.services[key] = s
		h.keep(ctx, key.String(), s.supervise)
	}
	return h.services[key]
}

// dismiss stops a service that this host is no longer to run. One that is resting from a failure stays so until its time is up.
func (h *Host) dismiss(s *service, resting bool) error {
	s.storing.Lock()
	defer s.storing.Unlock()
	err := os.Remove(h.stateFile(s.key))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err := h.checkState(s, err); err != nil {
		return err
	}
	s.mutex.Lock()
	s.state.Spec, s.slot = "", ""
	if !resting {
		s.retryAt = time.Time{}
	}
	s.mutex.Unlock()
	s.want(nil)
	return nil
}

// lockCache keeps two hosts off one folder. Servers inherit the lock, so it also
// waits until those of a host that was killed have gone.
func lockCache(ctx context.Context, dir string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Join(dir, "state"), 0o700); err != nil {
		return nil, fmt.Errorf("%w; %s", err, cacheRemedy)
	}
	file, err := os.OpenFile(filepath.Join(dir, "state", "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, cacheRemedy)
	}
	for deadline := time.Now().Add(10 * time.Second); syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil; {
		if time.Now().After(deadline) || !pause.For(ctx, 50*time.Millisecond) {
			taken := fmt.Errorf("another llmkube uses %s; stop it, or choose another --cache-dir", dir)
			return nil, errors.Join(taken, file.Close())
		}
	}
	return file, nil
}
