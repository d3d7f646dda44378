package main

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/clusters"
	"github.com/llmkube/llmkube/internal/manifest"
	"github.com/llmkube/llmkube/internal/router"
	"github.com/llmkube/llmkube/internal/router/cluster"
	"github.com/llmkube/llmkube/render"
)

// heapFloor is allocated and never touched. A router's own heap is so small that a busy one would collect it 15 times a second,
// and a higher GOGC would also multiply the memory of a crowded one.
const heapFloor = 24 << 20

func (a *app) routerCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "router",
		Short: "Run a ModelRouter: one endpoint for OpenAI's and Anthropic's APIs over many backends",
		Long: `Router is what a ModelRouter's pods run. With -f it runs on this machine, takes providers'
keys from OPENAI_API_KEY, ANTHROPIC_API_KEY and LITELLM_MASTER_KEY, and wakes nothing. A service
whose key is in a Secret gets LLMKUBE_SERVICE_KEY.`,
		Example:     `  llmkube router -f router.yaml --listen 127.0.0.1:8080 --service chat=http://127.0.0.1:9000`,
		Annotations: map[string]string{longRunning: "true"},
	}
	input, flags := a.addInputFlags(command), command.Flags()
	listen := flags.String("listen", "127.0.0.1:8080", "address to serve on")
	resolved := flags.String("resolved", "", "the file from a rendered ConfigMap, in place of -f")
	addresses := flags.StringToString("service", nil, "where an InferenceService answers, as NAME=URL")
	keyFolder := flags.String("api-keys", "", "for policy.auth: a folder with a file of API keys for each team, as its Secret is mounted")
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		options, linger := router.Options{KeyFolder: *keyFolder, Audit: a.stdout, Log: a.logger("json")}, time.Duration(0)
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
		if auth := options.Config.Spec.Policy.Auth; (auth != nil && auth.APIKeysSecretRef != nil) != (*keyFolder != "") {
			return errors.New("give both or neither of policy.auth.apiKeysSecretRef in the spec and the flag --api-keys")
		}
		for name, address := range *addresses {
			service, known := options.Config.Services[name]
			if link, err := url.Parse(address); !known || err != nil || link.Host == "" || link.Scheme != "http" && link.Scheme != "https" {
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
		defer runtime.KeepAlive(make([]byte, heapFloor))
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
	hints, env := render.RouterExtras(bundle.Input, bundle.Input.Routers[0])
	options.Hints = func() v1alpha1.RouterHints { return hints }
	// What a pod would get from Secrets comes from this machine's variables.
	variables := map[string]string{}
	for _, variable := range env {
		if variables[variable.Name] = variable.Value; strings.Contains(variable.Value, "$(") {
			variables[variable.Name] = os.Getenv("LLMKUBE_SERVICE_KEY")
		}
	}
	for _, backend := range options.Config.Spec.Backends {
		if backend.External != nil && backend.External.CredentialsSecretRef != nil {
			variables[v1alpha1.RouterKeyVariable(backend.Name)] = os.Getenv(backend.External.SecretKey())
		}
	}
	options.Variable = func(name string) string { return strings.TrimSpace(variables[name]) }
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
	options.Hints = router.HintsIn(filepath.Join(filepath.Dir(file), v1alpha1.RouterHintsFile))
	options.Variable = func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
	scales := len(options.Config.Pools) > 0
	for _, service := range options.Config.Services {
		scales = scales || service.Sleep != nil
	}
	// Outside a pod, a kubeconfig is used only where there is no other way.
	if len(options.Config.Services) == 0 || !scales && os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return nil
	}
	config, namespace, err := clusters.Address{}.Load()
	if err == nil {
		options.Cluster, err = cluster.Connect(config, namespace)
	}
	if err != nil && scales {
		return fmt.Errorf("waking services needs the token of the router's ServiceAccount in its pod: %w", err)
	} else if err != nil {
		router.SayBlind(options.Log, errors.New("its pod has no ServiceAccount"))
	}
	return nil
}
