package election_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/election"
	"github.com/llmkube/llmkube/internal/testcluster"
)

var server *testcluster.Server

func TestMain(m *testing.M) { os.Exit(testcluster.Runner{M: m, Server: &server}.Run()) }

// contend returns a channel with the context of each term.
func contend(t *testing.T, config *rest.Config, namespace string) <-chan context.Context {
	terms := make(chan context.Context, 100)
	lease := election.Lease{Namespace: namespace, Name: "test", Duration: 4 * time.Second, Report: func(error) {}}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		err := election.Run(t.Context(), config, lease, func(ctx context.Context) {
			terms <- ctx
			<-ctx.Done()
		})
		if err != nil {
			t.Error(err)
		}
	})
	return terms
}

func TestNoWriteOutlivesTheLease(t *testing.T) {
	space := server.Space(t)
	line := space.Proxy()
	config := rest.CopyConfig(line.Config)
	election.Guard(config)
	cluster, err := clusters.Connect(config)
	testcluster.Must(t, err)
	write := func(ctx context.Context) error {
		return cluster.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: space.Name, GenerateName: "w-"}})
	}

	// Like a process that has just thawed, this leader has not heard of the end of its context.
	terms := contend(t, config, space.Name)
	deaf := context.WithoutCancel(<-terms)
	testcluster.Must(t, write(deaf))
	line.Admit(func(request testcluster.Request) bool { return !strings.Contains(request.Path, "/leases") })
	<-contend(t, space.Config, space.Name)

	if err := write(deaf); !errors.Is(err, election.ErrDeposed) {
		t.Error("the old leader's write ends in", err)
	}
	testcluster.Must(t, cluster.List(deaf, &corev1.ConfigMapList{}))
	testcluster.Must(t, write(t.Context()))
}
