package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/manifest"
	"github.com/llmkube/llmkube/internal/router"
	"github.com/llmkube/llmkube/render"
)

func (a *app) routerCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "router",
		Short: "Run a ModelRouter: one OpenAI-compatible endpoint over many backends",
		Long: `Router is what a ModelRouter's pods run. With -f it runs on this machine, takes providers'
keys from OPENAI_API_KEY, ANTHROPIC_API_KEY and LITELLM_MASTER_KEY, and wakes nothing.`,
		Example:     `  llmkube router -f router.yaml --listen 127.0.0.1:8080 --service chat=http://127.0.0.1:9000`,
		Annotations: map[string]string{longRunning: "true"},
	}
	input, flags := a.addInputFlags(command), command.Flags()
	listen := flags.String("listen", "127.0.0.1:8080", "address to serve on")
	resolved := flags.String("resolved", "", "the file from a rendered ConfigMap, in place of -f")
	addresses := flags.StringToString("service", nil, "where an InferenceService answers, as NAME=URL")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		options, linger := router.Options{Audit: a.stdout, Log: a.logger("json")}, time.Duration(0)
		switch {
		case input.given() == (*resolved != ""):
			return errors.New("name a ModelRouter with -f or -k, or a rendered one with --resolved")
		case input.given():
			err = a.loadRouter(input.Options, &options)
		default:
			err, linger = loadResolvedRouter(*resolved, &options), 5*time.Second
		}
		if err != nil {
			return err
		}
		for name, address := range *addresses {
			service, known := options.Config.Services[name]
			if !known || !strings.HasPrefix(address, "http://") && !strings.HasPrefix(address, "https://") {
				return fmt.Errorf("--service %s needs the name of one of the router's InferenceServices, and an http URL", name)
			}
			service.URL = strings.TrimRight(address, "/")
			options.Config.Services[name] = service
		}
		if name := options.Config.Spec.Policy.AuditLog.FilePath; name != "" {
			file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
			if err != nil {
				return fmt.Errorf("the audit log: %w", err)
			}
			defer file.Close()
			options.Audit = file
		}
		listener, err := net.Listen("tcp", *listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		options.Log.Info("routing", "address", listener.Addr().String())
		return router.New(options).Serve(command.Context(), listener, linger)
	}
	return command
}

func (a *app) loadRouter(input manifest.Options, options *router.Options) error {
	bundle := manifest.Load(input)
	if count := len(bundle.Input.Routers); count != 1 {
		return errors.Join(errorsAmong(bundle.Resolve(nil)), fmt.Errorf("the input holds %d ModelRouters; give one", count))
	}
	var problems v1alpha1.Problems
	options.Config, problems = render.RouterConfig(bundle.Input, bundle.Input.Routers[0])
	options.Key = func(backend *v1alpha1.RouterBackend) string {
		if backend.External.CredentialsSecretRef == nil {
			return ""
		}
		return strings.TrimSpace(os.Getenv(backend.External.SecretKey()))
	}
	return errorsAmong(bundle.Resolve(problems))
}

func loadResolvedRouter(file string, options *router.Options) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if options.Config, err = router.ParseConfig(text); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	options.Key = func(backend *v1alpha1.RouterBackend) string {
		return strings.TrimSpace(os.Getenv(v1alpha1.RouterKeyVariable(backend.Name)))
	}
	for _, service := range options.Config.Services {
		if service.Sleep == nil {
			continue
		}
		config, namespace, err := clusters.Address{}.Load()
		if err == nil {
			options.Cluster, err = router.Connect(config, namespace)
		}
		if err != nil {
			return fmt.Errorf("waking services needs the token of the router's ServiceAccount in its pod: %w", err)
		}
		return nil
	}
	return nil
}
