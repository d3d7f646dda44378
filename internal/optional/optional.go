// Package optional reads fields of a spec that may be unset.
package optional

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Duration returns the stated duration, or else the default.
func Duration(stated *metav1.Duration, otherwise time.Duration) time.Duration {
	if stated == nil {
		return otherwise
	}
	return stated.Duration
}
