package compat_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/compat"
	"github.com/llmkube/llmkube/internal/manifest"
)

// wantWhole fails if writing what was read gives other content than was stored.
func wantWhole(t *testing.T, what, stored string, read any) {
	t.Helper()
	written, err := json.Marshal(read)
	if err != nil {
		t.Fatal(err)
	}
	contents := make([]any, 2)
	for i, text := range []string{stored, string(written)} {
		if err := yaml.Unmarshal([]byte(text), &contents[i]); err != nil {
			t.Fatal(err)
		}
	}
	if difference := cmp.Diff(contents[0], contents[1]); difference != "" {
		t.Errorf("%s (-stored +read):\n%s", what, difference)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestServingAnnotationsOpen(t *testing.T) {
	compat.Each(t, func(t *testing.T, release compat.Release) {
		serving := map[string]v1alpha1.Serving{}
		for _, object := range release.Objects() {
			if stored := object.GetAnnotations()[v1alpha1.AnnotationServing]; stored != "" {
				serving[object.GetName()] = v1alpha1.ServingOf(object.GetAnnotations())
				wantWhole(t, object.GetName(), stored, serving[object.GetName()])
			}
		}
		want(t, "the idle probe's path", serving["chat"].Idle.Path, "/metrics")
		want(t, "the pods' lifetime", serving["chat"].MaxPodSeconds, 86400)
		want(t, "the time to sleep", serving["sleeper"].Sleep.TTL.Duration, 10*time.Minute)
		want(t, "suspended", serving["embeddings"].Suspended, true)
		want(t, "the download's folder", serving["pinned"].Downloads[0].Key, v1alpha1.CacheKey("hf://org/pinned"))
	})
}

func TestMetalFormatsOpen(t *testing.T) {
	compat.Each(t, func(t *testing.T, release compat.Release) {
		for name, failed := range map[string]bool{"studio": false, "mlx": true} {
			stored := release.Data(name+"-metal", v1alpha1.HostSpecKey)
			spec, err := v1alpha1.ParseHostSpec(stored)
			if err != nil {
				t.Fatal(err)
			}
			wantWhole(t, name+"'s spec", stored, spec)
			want(t, "the source", spec.Models[0].Spec.Source, "hf://org/"+name)

			annotations := release.Object("EndpointSlice", name+"-metal-0").GetAnnotations()
			status := v1alpha1.HostStatusOf(annotations)
			wantWhole(t, name+"'s status", annotations[v1alpha1.AnnotationHostStatus], status)
			want(t, name+" failed", status.Failed, failed)
			// Another digest would restart the server.
			want(t, name+"'s server", spec.Server(), status.Server)
		}
	})
}

// The command that reads it runs on it in cmd/llmkube's TestUpgrade.
func TestRouterConfigOpens(t *testing.T) {
	compat.Each(t, func(t *testing.T, release compat.Release) {
		stored := release.Data("front"+v1alpha1.RouterSuffix, "router.json")
		var config v1alpha1.RouterConfig
		if err := json.Unmarshal([]byte(stored), &config); err != nil {
			t.Fatal(err)
		}
		wantWhole(t, "the config", stored, config)
		want(t, "the default route", config.Spec.DefaultRoute, "home")
		want(t, "the replicas after a wake", config.Services["sleeper"].Sleep.Awake, 1)
	})
}

func TestLockOpens(t *testing.T) {
	compat.Each(t, func(t *testing.T, release compat.Release) {
		bundle := manifest.Load(manifest.Options{Files: []string{release.Path("specs", "locked")}})
		if problems := bundle.Resolve(nil); problems.HasErrors() {
			t.Fatal(problems)
		}
		lock := bundle.Input.Lock
		wantWhole(t, "the lock", release.Read("specs", "locked", v1alpha1.LockFileName), lock)
		want(t, "images are pinned", len(lock.Images) > 0, true)
		want(t, "Models", len(bundle.Input.Models), len(lock.Models))
		for _, model := range bundle.Input.Models {
			locked := lock.Find(&model.Spec)
			if locked == nil {
				t.Fatal("the lock has nothing for", model.Name)
			}
			want(t, "its names", strings.Join(locked.Names, ","), model.Name)
			want(t, "its architecture", locked.Architecture.Name, "llama")
			want(t, "its file", locked.Files[0].Path, compat.WeightsFile)
		}
	})
}
