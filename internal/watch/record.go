package watch

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/apierror"
	"github.com/llmkube/llmkube/internal/panics"
)

// record is what is remembered of a spec between the passes of one term. Only its own pass writes it.
type record struct {
	// version changes with the spec.
	version string
	// serves names its service, if it has one.
	serves string
	// generation is that of the custom resource in the last pass.
	generation int64
	// confirmed is set once a pass has left the cluster as the spec says.
	confirmed bool
	// harmlessGaps are the blank files of the last such pass, which therefore held nothing of this spec.
	harmlessGaps []string
	err          error
	waiting      waiting
	backoff      backoff
	// behind is set while its change is refused, rolled back, failed or paused.
	behind bool
	// said keeps a finding from being logged on every pass.
	said string
}

// waiting says why a change is held back, and when to look again. Its zero value holds nothing back.
type waiting struct {
	reason, message string
	again           time.Duration
}

// isRollout reports whether the wait is a usual step of a change, and no trouble.
func (w waiting) isRollout() bool {
	return w.reason != "" && w.reason != reasonContested && w.reason != reasonUnconfirmed
}

type records struct {
	mutex sync.Mutex
	all   map[v1alpha1.Ref]record
}

func (rs *records) reset() {
	rs.mutex.Lock()
	defer rs.mutex.Unlock()
	rs.all = map[v1alpha1.Ref]record{}
}

func (rs *records) get(key v1alpha1.Ref) record {
	rs.mutex.Lock()
	defer rs.mutex.Unlock()
	return rs.all[key]
}

func (rs *records) put(key v1alpha1.Ref, r record) {
	rs.mutex.Lock()
	defer rs.mutex.Unlock()
	rs.all[key] = r
}

func (rs *records) remove(key v1alpha1.Ref) {
	rs.mutex.Lock()
	defer rs.mutex.Unlock()
	delete(rs.all, key)
}

func (rs *records) anyPending() bool {
	rs.mutex.Lock()
	defer rs.mutex.Unlock()
	for _, r := range rs.all {
		if r.pending() {
			return true
		}
	}
	return false
}

// anyUnderWay reports whether a rollout is going on, or a pass is about to be retried.
func (rs *records) anyUnderWay() bool {
	rs.mutex.Lock()
	defer rs.mutex.Unlock()
	for _, r := range rs.all {
		if r.waiting.isRollout() || reasonOf(r.err) == string(v1alpha1.ClassTransient) {
			return true
		}
	}
	return false
}

// allApplied reports whether no spec has an error, or a change that is not through.
func (rs *records) allApplied() bool {
	rs.mutex.Lock()
	defer rs.mutex.Unlock()
	for _, r := range rs.all {
		if r.err != nil || r.waiting.reason != "" || r.behind {
			return false
		}
	}
	return true
}

// deployFailure returns the error of a spec whose Deployment this replica may not write, or nil.
func (rs *records) deployFailure() error {
	rs.mutex.Lock()
	defer rs.mutex.Unlock()
	for _, r := range rs.all {
		if mayNotDeploy(r.err) {
			return r.err
		}
	}
	return nil
}

// mayNotDeploy reports whether a pass lacks a right that every service needs, or every set.
func mayNotDeploy(err error) bool {
	refused := func(resource string) bool { return apierror.RefusesWriteOf(resource, err.Error()) }
	return err != nil && slices.ContainsFunc([]string{"deployments", "services", "configmaps"}, refused)
}

// pending reports whether the last pass failed for a cause outside its spec.
func (r record) pending() bool {
	reason := reasonOf(r.err)
	return reason == string(v1alpha1.ClassTransient) || reason == string(v1alpha1.ClassIncomplete)
}

// reasonOf names an error's class, for metrics and conditions.
func reasonOf(err error) string {
	if err == nil {
		return ""
	}
	if problems, ok := errors.AsType[v1alpha1.Problems](err); ok {
		return cmp.Or(string(problems.Class()), "InvalidSpec")
	}
	if _, ok := errors.AsType[*panics.Error](err); ok {
		return panics.Reason
	}
	return string(v1alpha1.ClassTransient)
}
