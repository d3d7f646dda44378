package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/llmkube/llmkube/apply"
	"github.com/llmkube/llmkube/diff"
	"github.com/llmkube/llmkube/internal/lease"
	"github.com/llmkube/llmkube/internal/ui"
	"github.com/llmkube/llmkube/reconcile"
)

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show which services are ready, and why the others are not",
		Long:  "Status shows the services of the given specs, or with no input all those in the namespace.",
		Example: `  llmkube status
  llmkube status -f models/ -o json
  llmkube status -A`,
	}
	input, where := a.addInputFlags(command), addClusterFlags(command).withContexts(command)
	output := addOutput(command, "text", "json")
	everywhere := command.Flags().BoolP("all-namespaces", "A", false, "show the services of all namespaces")
	for _, flag := range []string{"filename", "kustomize", "namespace"} {
		command.MarkFlagsMutuallyExclusive("all-namespaces", flag)
	}
	command.RunE = func(command *cobra.Command, _ []string) error {
		input.optional = true
		return a.eachCluster(command.Context(), where, input, diff.Options{}, func(s *session, specs reconcile.Specs) (any, error) {
			statuses, err := observe(command.Context(), s, specs, input.given(), *everywhere)
			if err != nil {
				return nil, err
			}
			watches := watchesOf(command.Context(), s, *everywhere)
			switch {
			case output.value == "json":
				return struct {
					Services []apply.Status `json:"services"`
					Watches  []lease.Watch  `json:"watches,omitempty"`
				}{append([]apply.Status{}, statuses...), watches}, nil
			case len(statuses) == 0:
				a.messages.Say("no services")
			default:
				a.headCluster(s)
				a.out.Statuses(statuses)
			}
			for _, watch := range watches {
				a.out.Say("%s", ui.Commit(watch))
			}
			return nil, nil
		})
	}
	return command
}

func watchesOf(ctx context.Context, s *session, everywhere bool) []lease.Watch {
	namespace := s.namespace()
	if everywhere {
		namespace = ""
	}
	watches, _ := lease.Watches(ctx, s.target.Access, namespace) // The status of services needs no right to Leases.
	return watches
}

func observe(ctx context.Context, s *session, specs reconcile.Specs, given, everywhere bool) ([]apply.Status, error) {
	namespace := s.namespace()
	if everywhere {
		namespace = ""
	}
	if !given {
		statuses, err := s.target.Access.Observe(ctx, namespace, "")
		return apply.Masked(statuses, diff.NewMask(nil)), err
	}
	outcome, err := reconcile.Pass(ctx, specs, nil, reconcile.Options{Until: reconcile.Render})
	if err != nil {
		return nil, err
	}
	statuses, err := s.target.Access.StatusOf(ctx, outcome.Objects)
	return apply.Masked(statuses, diff.NewMask(outcome.Objects)), err
}
