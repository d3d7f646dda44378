package v1alpha1

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/llmkube/llmkube/internal/optional"
)

const (
	// RouterSuffix ends the names of a ModelRouter's objects.
	RouterSuffix = "-router-proxy"
	// RouterConfigVersion is the version of the RouterConfig format that this llmkube writes.
	RouterConfigVersion = 1
)

// RouterConfig is a ModelRouter with its services resolved, as its pods read it.
// +kubebuilder:object:generate=false
type RouterConfig struct {
	Version  int                      `json:"version"`
	Spec     ModelRouterSpec          `json:"spec"`
	Services map[string]RouterService `json:"services,omitempty"`
}

// RouterService is how a router reaches an InferenceService.
// +kubebuilder:object:generate=false
type RouterService struct {
	URL        string `json:"url"`
	HealthPath string `json:"healthPath"`
	// Model replaces the request's, for a server that insists on its own name.
	Model string `json:"model,omitempty"`
	// Sleep is nil unless the router wakes the service.
	Sleep *Sleep `json:"sleep,omitempty"`
}

// Sleep is a service's scaleToZero, resolved.
// +kubebuilder:object:generate=false
type Sleep struct {
	TTL   metav1.Duration `json:"ttl"`
	Floor int32           `json:"floor"`
	// Awake is the count that a wake restores.
	Awake int32 `json:"awake"`
}

// ClaimLeaseName names the Lease that routers renew while they have requests for a service that may sleep.
func ClaimLeaseName(service string) string { return service + "-wake" }

// RouterKeyVariable names the variable that holds a backend's key in a router's pod.
func RouterKeyVariable(backend string) string {
	return "LLMKUBE_KEY_" + strings.ToUpper(CacheKey(backend))
}

// Timeout returns the longest time for a whole request.
func (p *RouterProxy) Timeout() time.Duration {
	return optional.Duration(p.RequestTimeout, 30*time.Minute)
}

// IsCloud takes a provider with no stated tier for cloud, as the other mistake would leak data.
func (b *RouterBackend) IsCloud() bool { return b.Tier == "cloud" || b.Tier == "" && b.External != nil }

// BaseURL returns the provider's address, without /v1.
func (e *ExternalBackend) BaseURL() string {
	own := map[string]string{"openai": "https://api.openai.com", "anthropic": "https://api.anthropic.com"}
	return strings.TrimSuffix(strings.TrimRight(cmp.Or(e.URL, own[e.Provider]), "/"), "/v1")
}

// SecretKey names the provider's key in a Secret.
func (e *ExternalBackend) SecretKey() string {
	return map[string]string{"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "litellm": "LITELLM_MASTER_KEY"}[e.Provider]
}

// IsSensitive reports whether a class must stay local.
func (c *Classification) IsSensitive(class string) bool {
	classes := c.SensitiveClassifications
	if len(classes) == 0 {
		classes = []string{"pii", "phi"}
	}
	return slices.ContainsFunc(classes, func(sensitive string) bool { return strings.EqualFold(sensitive, class) })
}

// Ref names the ModelRouter.
func (r *ModelRouter) Ref() Ref { return specRef(KindModelRouter, &r.ObjectMeta) }

// ServiceRefs names the InferenceServices behind the router.
func (r *ModelRouter) ServiceRefs() (names []string) {
	for _, backend := range r.Spec.Backends {
		if ref := backend.InferenceServiceRef; ref != nil && !slices.Contains(names, ref.Name) {
			names = append(names, ref.Name)
		}
	}
	return names
}
