package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/lease"
	"github.com/llmkube/llmkube/internal/pause"
	"github.com/llmkube/llmkube/internal/ui"
)

func (a *app) syncCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "sync",
		Short: "Have watch --git read its repository now",
		Long: `Sync tells each watch --git whose Lease is in the namespace to fetch, and prints the commit.

Exit status: 0 for success, 1 if with --wait the commit did not become live, 2 for an error.`,
		Example: "  git push && llmkube rollout sync -n llm --wait",
		Args:    cobra.NoArgs,
	}
	where, timeout := addClusterFlags(command), addTimeout(command)
	namespace := command.Flags().StringP("namespace", "n", "", "namespace of the watch")
	set := command.Flags().String("set", "", "only the watch of this set")
	wait := command.Flags().Bool("wait", false, "wait until the commit is applied, and proven where there are checks")
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx, cancel := a.withTimeout(command.Context(), *timeout)
		defer cancel()
		s, err := (&tour{app: a, namespace: *namespace}).connect(ctx, where.Address)
		if err != nil {
			return err
		}
		watches, err := lease.Watches(ctx, s.target.Access, s.namespace())
		watches = slices.DeleteFunc(watches, func(w lease.Watch) bool { return *set != "" && w.Lease != diff.SetRecordName(*set) })
		if err != nil || len(watches) == 0 {
			return cmp.Or(err, fmt.Errorf("no such watch --git leads in the namespace %s; check -n and --set", s.namespace()))
		}
		for _, watch := range watches {
			err = cmp.Or(err, a.sync(ctx, s.target.Access, watch, *wait))
		}
		return err
	}
	return command
}

func (a *app) sync(ctx context.Context, c client.Client, watch lease.Watch, wait bool) error {
	key := client.ObjectKey{Namespace: watch.Namespace, Name: watch.Lease}
	request, err := lease.RequestSync(ctx, c, key)
	if err != nil {
		return err
	}
	defer time.AfterFunc(slowAfter, func() { a.messages.Say("still waiting for %s; llmkube status shows the services", watch.Lease) }).Stop()
	for {
		var held coordinationv1.Lease
		if err := c.Get(ctx, key, &held); err != nil {
			return err
		}
		watch.Source, _ = lease.SourceOf(&held)
		// The answer to a later request is as good.
		answered := watch.Synced == request || watch.Synced == held.Annotations[lease.AnnotationSync]
		switch {
		case answered && watch.Error != "":
			return errors.New("the watch cannot read its repository: " + watch.Error)
		case answered && (!wait && watch.Read != "" || !watch.Busy):
			if a.out.Say("%s", ui.Commit(watch)); wait && watch.Live != watch.Read {
				return exitNegative
			}
			return nil
		case time.Since(lease.End(&held)) > slowAfter && !lease.End(&held).IsZero():
			return errors.New("the watch has stopped renewing its Lease; see its log")
		case !pause.For(ctx, 500*time.Millisecond):
			return context.Cause(ctx)
		}
	}
}
