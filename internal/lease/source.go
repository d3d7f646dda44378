package lease

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The Lease of a watch --git also tells of its repository. That costs no request, as it is renewed anyway.
const (
	// annotationSource holds a Source, and AnnotationSync a new value for each request to read the repository now.
	annotationSource = "inference.llmkube.dev/source"
	AnnotationSync   = "inference.llmkube.dev/sync"
	sourceVersion    = 1
)

// Source is what a leader says of its repository.
type Source struct {
	Version int `json:"version"`
	// Read is the newest commit that it has seen, and Live the last one that it has applied whole.
	Read string `json:"read,omitempty"`
	Live string `json:"live,omitempty"`
	// Busy is set while it is still applying or proving Read.
	Busy bool `json:"busy,omitempty"`
	// Error says why the repository cannot be read.
	Error string `json:"error,omitempty"`
	// Synced is the last request that it has answered.
	Synced string `json:"synced,omitempty"`
}

// SourceOf returns false for any other Lease.
func SourceOf(lease *coordinationv1.Lease) (source Source, found bool) {
	err := json.Unmarshal([]byte(lease.Annotations[annotationSource]), &source)
	return source, err == nil && source.Version == sourceVersion
}

// Put stores a Source in a Lease that is about to be written.
func (s Source) Put(lease *coordinationv1.Lease) {
	s.Version = sourceVersion
	text, _ := json.Marshal(s) // Plain data always marshals.
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationSource, string(text))
}

// Watch is a running watch --git, as others see it.
type Watch struct {
	Namespace string `json:"namespace"`
	Lease     string `json:"lease"`
	Source
}

// Watches lists those that hold a Lease in a namespace, or with "" in any.
func Watches(ctx context.Context, c client.Reader, namespace string) (watches []Watch, _ error) {
	var leases coordinationv1.LeaseList
	err := c.List(ctx, &leases, client.InNamespace(namespace))
	for i := range leases.Items {
		held := &leases.Items[i]
		if source, found := SourceOf(held); found && time.Now().Before(End(held)) {
			watches = append(watches, Watch{held.Namespace, held.Name, source})
		}
	}
	return watches, err
}

// RequestSync asks the holder of a Lease to read its repository now, and returns the value that it will answer with.
func RequestSync(ctx context.Context, c client.Writer, key client.ObjectKey) (string, error) {
	request := rand.Text()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, AnnotationSync, request)
	target := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	return request, c.Patch(ctx, target, client.RawPatch(types.MergePatchType, patch))
}
