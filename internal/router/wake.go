package router

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationapply "k8s.io/client-go/applyconfigurations/coordination/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/pause"
)

const (
	fieldManager = "llmkube-router"
	wakePoll     = 100 * time.Millisecond
)

// Cluster is the router's access to the services that it wakes.
type Cluster struct {
	deployments appsclient.DeploymentInterface
	leases      coordinationclient.LeaseInterface
}

// Connect returns access to one namespace.
func Connect(config *rest.Config, namespace string) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.Timeout, config.QPS = 5*time.Second, -1
	apps, err := appsclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	coordination, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Cluster{apps.Deployments(namespace), coordination.Leases(namespace)}, nil
}

// sleeper wakes one service, and keeps it claimed while there are requests for it. Only run talks to the cluster.
type sleeper struct {
	v1alpha1.Sleep
	router  *Router
	cluster *Cluster
	service string
	answers func(context.Context) bool
	// Each step of a wake can fail by itself.
	scaling, claiming, starting *condition

	users, waiters atomic.Int32
	// seenAwake is in Unix nanoseconds.
	seenAwake atomic.Int64
	nudge     chan struct{}
	// outcome receives, for each request that waits, nil or why the wake failed.
	outcome chan *apiError
}

func newSleeper(r *Router, cluster *Cluster, service string, sleep v1alpha1.Sleep, answers func(context.Context) bool) *sleeper {
	return &sleeper{
		Sleep: sleep, router: r, cluster: cluster, service: service, answers: answers,
		nudge: make(chan struct{}, 1), outcome: make(chan *apiError),
		scaling: r.newCondition("scaling " + service), claiming: r.newCondition("claiming " + service),
		starting: r.newCondition("starting " + service),
	}
}

func (s *sleeper) renewal() time.Duration { return min(s.TTL.Duration/3, 10*time.Second) }

// use counts a request, until the result is called.
func (s *sleeper) use() func() {
	s.users.Add(1)
	s.poke()
	return func() { s.users.Add(-1) }
}

func (s *sleeper) poke() {
	select {
	case s.nudge <- struct{}{}:
	default:
	}
}

// wake returns when the service answers.
func (s *sleeper) wake(ctx context.Context) *apiError {
	if time.Since(time.Unix(0, s.seenAwake.Load())) < 2*s.renewal() {
		return nil
	}
	s.waiters.Add(1)
	defer s.waiters.Add(-1)
	s.poke()
	select {
	case failure := <-s.outcome:
		return failure
	case <-ctx.Done():
		return causeOf(ctx)
	}
}

func (s *sleeper) run(ctx context.Context) {
	var claimed time.Time
	// starting is set from when the service had its replicas until it answers or nobody waits.
	for starting := false; ctx.Err() == nil; {
		var again <-chan time.Time
		starting = starting && s.waiters.Load() > 0
		if s.waiters.Load() > 0 {
			again = time.After(wakePoll)
		} else if s.users.Load() > 0 {
			again = time.After(s.renewal())
		}
		select {
		case <-ctx.Done():
			return
		case <-s.nudge:
		case <-again:
		}
		waiting := s.waiters.Load() > 0
		if !waiting && time.Since(claimed) < s.renewal() {
			continue
		}
		var failure *apiError
		if !starting || time.Since(claimed) > min(s.renewal(), 2*time.Second) {
			failure, claimed, starting = s.claim(ctx, starting), time.Now(), true
		}
		// Whatever the API server said, a service that answers is usable.
		if s.answers(ctx) {
			s.seenAwake.Store(time.Now().UnixNano())
			s.starting.succeed()
			failure = nil
		} else if failure == nil {
			continue
		}
		starting = false
		s.tell(failure)
	}
}

func (s *sleeper) tell(outcome *apiError) {
	for range s.waiters.Load() {
		select {
		case s.outcome <- outcome:
		case <-time.After(10 * time.Millisecond): // It has hung up, or hears in the next round.
		}
	}
}

// claim gives the service its replicas and renews the claim. If a service that was
// starting has lost them, a watch has found the wake stuck.
func (s *sleeper) claim(ctx context.Context, starting bool) (failure *apiError) {
	fail := func(step string, failing *condition, err error) *apiError {
		s.router.metrics.wakeFailures.WithLabelValues(s.service, step).Inc()
		if ctx.Err() == nil {
			failing.fail(err, s.remedyFor(err))
		}
		return &apiError{http.StatusServiceUnavailable, "wake_failed", "the model could not be started"}
	}
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		scale, err := s.cluster.deployments.GetScale(ctx, s.service, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if starting && scale.Spec.Replicas == 0 {
			failure = fail("start", s.starting, errScaledDown)
			return nil
		}
		if err := s.renew(ctx, scale.UID); err != nil {
			_ = fail("claim", s.claiming, err) // The server's own counters still keep it awake.
		} else {
			s.claiming.succeed()
		}
		if scale.Spec.Replicas < s.Awake {
			scale.Spec.Replicas = s.Awake
			_, err = s.cluster.deployments.UpdateScale(ctx, s.service, scale, metav1.UpdateOptions{FieldManager: fieldManager})
		}
		return err
	})
	if err == nil {
		s.scaling.succeed()
	} else if failed := fail("scale", s.scaling, err); !starting {
		return failed
	}
	return failure
}

var errScaledDown = errors.New("it was scaled down again before it answered")

func (s *sleeper) remedyFor(err error) string {
	switch {
	case errors.Is(err, errScaledDown):
		return "see llmkube status for the service " + s.service
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		return "apply the ModelRouter again, which grants its account the right"
	case apierrors.IsNotFound(err):
		return "apply the InferenceService " + s.service
	}
	return "check that the router's pods can reach the API server"
}

// watchAccess tries the right to scale at the start, so that no client is the first to find
// it missing, and again while scaling fails. At rest it makes no request.
func (s *sleeper) watchAccess(ctx context.Context) {
	for due := true; ctx.Err() == nil; due = s.scaling.failing() {
		if due {
			s.tryScaling(ctx)
		}
		pause.For(ctx, settleTime)
	}
}

func (s *sleeper) tryScaling(ctx context.Context) {
	scale, err := s.cluster.deployments.GetScale(ctx, s.service, metav1.GetOptions{})
	if err == nil {
		dryRun := metav1.UpdateOptions{FieldManager: fieldManager, DryRun: []string{metav1.DryRunAll}}
		_, err = s.cluster.deployments.UpdateScale(ctx, s.service, scale, dryRun)
	}
	if err == nil || apierrors.IsConflict(err) {
		s.scaling.succeed()
	} else if ctx.Err() == nil {
		s.scaling.fail(err, s.remedyFor(err))
	}
}

func (s *sleeper) renew(ctx context.Context, deployment types.UID) error {
	owner := metaapply.OwnerReference().WithAPIVersion("apps/v1").WithKind("Deployment").WithName(s.service).WithUID(deployment)
	lease := coordinationapply.Lease(v1alpha1.ClaimLeaseName(s.service), "").
		WithSpec(coordinationapply.LeaseSpec().WithRenewTime(metav1.NowMicro())).
		WithOwnerReferences(owner)
	_, err := s.cluster.leases.Apply(ctx, lease, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	return err
}
