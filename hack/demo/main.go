// Command demo walks through render, diff and apply on a throw-away API server. `make demo` runs it.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/llmkube/llmkube/internal/testcluster"
)

const example = "examples/cuda.yaml"

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

type demo struct {
	ctx        context.Context
	kubeconfig string
	err        error
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	fmt.Println("Starting etcd and kube-apiserver. There is no node, so no pod will run.")
	server, err := testcluster.Start()
	if err != nil {
		return err
	}
	defer server.Stop() //nolint:errcheck // The demo is over.
	proxy, err := testcluster.NewProxy(server.Config)
	if err != nil {
		return err
	}
	defer proxy.Close()
	dir := filepath.Dir(server.Kubeconfig)
	d := &demo{ctx: ctx}
	if d.kubeconfig, err = proxy.WriteKubeconfig(dir); err != nil {
		return err
	}
	specs, err := os.ReadFile(example)
	edited := filepath.Join(dir, "edited.yaml")
	if err := errors.Join(err, os.WriteFile(edited, bytes.Replace(specs, []byte("32768"), []byte("16384"), 1), 0o600)); err != nil {
		return err
	}

	d.step("Render turns specs into plain objects, offline.", 0, 24, "render", "-f", example)
	d.step("Diff says what an apply would do.", 1, -2, "diff", "-f", example)
	d.step("Apply does it.", 0, 0, "apply", "-f", example)

	fmt.Println("\n# Another tool annotates the pods.")
	deployment := &appsv1.Deployment{}
	deployment.Namespace, deployment.Name = "default", "assistant"
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"template":{"metadata":{"annotations":{"mesh.example/inject":"true"}}}}}`))
	d.err = errors.Join(d.err, server.Patch(ctx, deployment, patch, client.FieldOwner("mesh")))
	d.step("Then we halve the context size.", 1, 0, "diff", "-f", edited)
	d.step("Apply that.", 0, 0, "apply", "-f", edited)
	d.err = errors.Join(d.err, server.Get(ctx, client.ObjectKeyFromObject(deployment), deployment))
	fmt.Println("\n# The pods' annotations are now:", deployment.Spec.Template.Annotations)

	proxy.Take()
	d.step("A second apply has nothing to do.", 0, 0, "apply", "-f", edited)
	requests := proxy.Take()
	fmt.Printf("\n# It made %d requests, of which %d were writes.\n", len(requests), len(testcluster.Writes(requests)))
	if d.err == nil && (len(testcluster.Writes(requests)) > 0 || len(deployment.Spec.Template.Annotations) == 0) {
		return errors.New("that is not what should have happened")
	}
	return d.err
}

// step runs llmkube and shows its first lines, with a negative number its last, or with 0 all.
func (d *demo) step(comment string, wantCode, lines int, arguments ...string) {
	if d.err != nil {
		return
	}
	fmt.Printf("\n# %s\n$ llmkube %s\n", comment, strings.Join(arguments, " "))
	command := exec.CommandContext(d.ctx, "bin/llmkube", arguments...)
	command.Env = append(os.Environ(), "KUBECONFIG="+d.kubeconfig)
	var output bytes.Buffer
	command.Stdout, command.Stderr = &output, os.Stderr
	if lines == 0 {
		command.Stdout = os.Stdout
	}
	if err := command.Run(); command.ProcessState.ExitCode() != wantCode {
		d.err = fmt.Errorf("llmkube %s: %w", arguments[0], errors.Join(err, errors.New("unexpected exit status")))
		return
	}
	all := strings.Split(strings.TrimSpace(output.String()), "\n")
	if lines > 0 {
		fmt.Printf("%s\n…\n", strings.Join(all[:lines], "\n"))
	} else if lines < 0 {
		fmt.Printf("…\n%s\n", strings.Join(all[len(all)+lines:], "\n"))
	}
}
