package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/llmkube/llmkube/internal/credential"
	"github.com/llmkube/llmkube/internal/optional"
	"github.com/llmkube/llmkube/internal/relpath"
	"github.com/llmkube/llmkube/internal/shorten"
	"github.com/llmkube/llmkube/internal/suggest"
)

// DidYouMean returns a question that offers the candidate nearest to a mistyped word, or "" if none is near.
//
// Deprecated: It is no part of the API, and stays only for programs that already call it.
func DidYouMean(word string, candidates []string) string { return suggest.DidYouMean(word, candidates) }

// Shorten fits a name into a limit, keeping different names different.
//
// Deprecated: It is no part of the API. For a Model's name in a label, use LabelValue.
func Shorten(name string, limit int) string { return shorten.Name(name, limit) }

// NamesCredential reports whether a variable, flag, header or query parameter of this name usually holds a credential.
//
// Deprecated: It is no part of the API, and stays only for programs that already call it.
func NamesCredential(name string) bool { return credential.IsName(name) }

// IsInnerPath reports whether a path is clean and stays below the folder that it starts from.
//
// Deprecated: It is no part of the API. See filepath.IsLocal.
func IsInnerPath(file string) bool { return relpath.IsInner(file) }

// EscapePath escapes all of a path but its slashes and unreserved characters, as S3 signatures require.
//
// Deprecated: It is no part of the API, and stays only for programs that already call it.
func EscapePath(file string) string { return relpath.Escape(file) }

// DurationOr returns a duration that may be unset.
//
// Deprecated: It is no part of the API. See ptr.Deref in k8s.io/utils.
func DurationOr(stated *metav1.Duration, otherwise time.Duration) time.Duration {
	return optional.Duration(stated, otherwise)
}
