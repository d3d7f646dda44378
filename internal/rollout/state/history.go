package state

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/internal/ownership"
)

const (
	historyKey = "history.json"
	// maxRevisions and maxBytes bound a History. A ConfigMap holds 1 MiB.
	maxRevisions = 10
	maxBytes     = 900 << 10
)

// History holds the pod templates that a service has had, oldest first and each once.
// It lives in a ConfigMap that goes with the Deployment.
type History struct {
	Version   int        `json:"version"`
	Revisions []Revision `json:"revisions"`

	// stored is the ConfigMap as it was read.
	stored corev1.ConfigMap
}

// Revision is one entry of a History.
type Revision struct {
	Number int `json:"number"`
	// Time is when it was recorded.
	Time time.Time `json:"time"`
	// Good is set once it has been proven, or was ready when it was replaced. Cause says why it was not.
	Good bool `json:"good,omitempty"`
	Cause
	Content Version `json:"content"`
}

func historyName(deployment *appsv1.Deployment) string { return "llmkube-history-" + deployment.Name }

// ReadHistory returns an empty History for a service that has none.
func ReadHistory(ctx context.Context, c client.Reader, deployment *appsv1.Deployment) (*History, error) {
	h := &History{}
	err := c.Get(ctx, client.ObjectKey{Namespace: deployment.Namespace, Name: historyName(deployment)}, &h.stored)
	// One that has another owner is that of an earlier service of this name.
	if apierrors.IsNotFound(err) || err == nil && !ownership.HasOwner(&h.stored, deployment.UID) {
		return h, nil
	} else if err != nil {
		return nil, err
	}
	err = json.Unmarshal([]byte(h.stored.Data[historyKey]), h)
	switch {
	case h.Version > formatVersion:
		return nil, fmt.Errorf("ConfigMap %s %w", h.stored.Name, errNewer)
	case err != nil:
		return nil, fmt.Errorf("ConfigMap %s cannot be read; delete it", h.stored.Name)
	}
	return h, nil
}

// Find returns the revision of a number, or nil.
func (h *History) Find(number int) *Revision {
	return h.last(func(r Revision) bool { return r.Number == number })
}

// With returns the revision that has a Version's template, or nil.
func (h *History) With(v Version) *Revision {
	template := v.TemplateHash()
	return h.last(func(r Revision) bool { return r.Content.TemplateHash() == template })
}

// LastGood returns the newest good revision that has another template than some Version, or nil.
func (h *History) LastGood(but Version) *Revision {
	template := but.TemplateHash()
	return h.last(func(r Revision) bool { return r.Good && r.Content.TemplateHash() != template })
}

func (h *History) last(matches func(Revision) bool) *Revision {
	for i := range slices.Backward(h.Revisions) {
		if matches(h.Revisions[i]) {
			return &h.Revisions[i]
		}
	}
	return nil
}

// Add makes a Version the newest revision. One that returns keeps its number, so that people can go on naming it.
func (h *History) Add(v Version, now time.Time) *Revision {
	added := Revision{Time: now.UTC().Truncate(time.Second), Content: v}
	for _, r := range h.Revisions {
		added.Number = max(added.Number, r.Number)
	}
	added.Number++
	if known := h.With(v); known != nil {
		added = *known
		added.Content = v
	}
	h.Revisions = append(slices.DeleteFunc(h.Revisions, func(r Revision) bool { return r.Number == added.Number }), added)
	return &h.Revisions[len(h.Revisions)-1]
}

// Write stores a History, unless that has changed since it was read.
func (h *History) Write(ctx context.Context, c client.Client, deployment *appsv1.Deployment) error {
	h.Version = formatVersion
	text, _ := json.Marshal(h) // Plain data always marshals.
	for len(h.Revisions) > 2 && (len(h.Revisions) > maxRevisions || len(text) > maxBytes) {
		h.dropOldest()
		text, _ = json.Marshal(h)
	}
	if string(text) == h.stored.Data[historyKey] && ownership.HasOwner(&h.stored, deployment.UID) {
		return nil
	}
	owner := metav1ac.OwnerReference().WithAPIVersion("apps/v1").WithKind("Deployment").WithName(deployment.Name).WithUID(deployment.UID)
	body := corev1ac.ConfigMap(historyName(deployment), deployment.Namespace).
		WithResourceVersion(h.stored.ResourceVersion).WithOwnerReferences(owner).WithData(map[string]string{historyKey: string(text)})
	return c.Apply(ctx, body, client.FieldOwner(Manager), client.ForceOwnership)
}

// dropOldest spares the way back, however many bad changes have followed it.
func (h *History) dropOldest() {
	oldest := 0
	if good := h.LastGood(h.Revisions[len(h.Revisions)-1].Content); good == &h.Revisions[0] {
		oldest = 1
	}
	h.Revisions = slices.Delete(h.Revisions, oldest, oldest+1)
}
