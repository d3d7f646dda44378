package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/clusters"
)

// clusterFlags name one cluster, or with --contexts several.
type clusterFlags struct {
	clusters.Address
	contexts []string
}

func addClusterFlags(command *cobra.Command) *clusterFlags {
	where := &clusterFlags{}
	command.Flags().StringVar(&where.Kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, else ~/.kube/config)")
	command.Flags().StringVar(&where.Context, "context", "", "context of the kubeconfig")
	_ = command.RegisterFlagCompletionFunc("context", where.complete)
	return where
}

func (c *clusterFlags) withContexts(command *cobra.Command) *clusterFlags {
	command.Flags().StringSliceVar(&c.contexts, "contexts", nil,
		"several contexts; the annotation "+v1alpha1.AnnotationClusters+" limits a spec to some")
	command.MarkFlagsMutuallyExclusive("context", "contexts")
	_ = command.RegisterFlagCompletionFunc("contexts", c.complete)
	return c
}

func (c *clusterFlags) complete(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return c.Contexts(), cobra.ShellCompDirectiveNoFileComp
}

func (c *clusterFlags) addresses() []clusters.Address {
	if len(c.contexts) == 0 {
		return []clusters.Address{c.Address}
	}
	var all []clusters.Address
	for _, name := range c.contexts {
		if address := (clusters.Address{Kubeconfig: c.Kubeconfig, Context: name}); !slices.Contains(all, address) {
			all = append(all, address)
		}
	}
	return all
}
