package clusters

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/internal/apierror"
)

// ErrNoNodes marks a cluster that could run nothing.
var ErrNoNodes = errors.New("it has no nodes")

// CheckNodes fails for a cluster that is down or has no nodes.
func CheckNodes(ctx context.Context, c client.Reader) error {
	nodes := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
	switch err := c.List(ctx, nodes, client.Limit(1)); {
	case apierrors.IsForbidden(err):
		return nil
	case err == nil && len(nodes.Items) == 0:
		return ErrNoNodes
	default:
		return err
	}
}

// Ping fails unless the API server of a cluster from Connect answers in time.
func Ping(ctx context.Context, cluster apply.Cluster, limit time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer in %s", limit))
	defer cancel()
	return cluster.Pods.(corev1client.CoreV1Interface).RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error()
}

// WithRemedy adds to the failure of a request what would end it. Any other error stays as it is.
func WithRemedy(err error) error {
	var remedy string
	_, ofRequest := errors.AsType[*url.Error](err)
	_, ofNetwork := errors.AsType[*net.OpError](err)
	switch {
	case apierrors.IsUnauthorized(err):
		remedy = "renew the credentials in the kubeconfig"
	case apierror.LacksNamespace(err):
		remedy = "create the namespace, or put it into the input"
	case apierror.LacksAccess(err) && apierror.Lacking(err) == "get on secrets":
		remedy = "grant that right; for a service's API key, name the Secret in `llmkube install --api-key-secret`"
	case apierrors.IsForbidden(err):
		remedy = "grant that right; `llmkube install --only rbac` prints a role for watch"
	case ofRequest, ofNetwork, apierrors.IsServiceUnavailable(err), apierrors.IsInternalError(err):
		remedy = "check that the API server in the kubeconfig is up and can be reached"
	case errors.Is(err, ErrNoNodes):
		remedy = "add one, or take the cluster out of --contexts"
	default:
		return err
	}
	return fmt.Errorf("%w; %s", err, remedy)
}

// WithReach is WithRemedy for a command's first request to a cluster, since a command also talks to other servers.
func WithReach(err error) error {
	if strings.Contains(err.Error(), "failed to get server groups") {
		return WithRemedy(err)
	}
	return err
}

// OnSlow makes the clients of a configuration call a function, once, when a request has had no answer for some time.
func OnSlow(config *rest.Config, limit time.Duration, slow func()) {
	slow = sync.OnceFunc(slow)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			defer time.AfterFunc(limit, slow).Stop()
			return next.RoundTrip(request)
		})
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }
