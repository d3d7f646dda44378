//go:build e2e

package downloader_test

import (
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/llmkube/llmkube/api/v1alpha1"
	"github.com/llmkube/llmkube/internal/testmodel"
	"github.com/llmkube/llmkube/render"
)

var check = env{"FETCH_STAGE": "check"}

func TestCheckOnlyAsksTheSource(t *testing.T) {
	s := newSite(t)
	s.source.Put("page.gguf", []byte("<!DOCTYPE html><title>Sign in</title>"))
	s.source.Put("pointer.gguf", []byte(testmodel.LFSPointer))
	s.source.Put("m-00001-of-00002.gguf", s.first)
	for _, c := range []struct {
		spec v1alpha1.ModelSpec
		says string
	}{
		{v1alpha1.ModelSpec{Source: s.spec.Source, SHA256: testmodel.Digest(s.first)}, ""},
		{v1alpha1.ModelSpec{Source: "hf://org/repo/a.gguf", SHA256: testmodel.Digest(s.first)}, ""},
		{v1alpha1.ModelSpec{Source: "hf://org/repo/a.gguf", SHA256: testmodel.Digest(s.other)}, "ChecksumMismatch: a.gguf has SHA-256"},
		{v1alpha1.ModelSpec{Source: "hf://org/repo/m-00001-of-00002.gguf"}, "404 from the source for m-00002-of-00002.gguf"},
		{v1alpha1.ModelSpec{Source: s.source.URL + "/page.gguf"}, "a web page (Sign in) in place of page.gguf"},
		{v1alpha1.ModelSpec{Source: s.source.URL + "/pointer.gguf"}, "SourceInvalid: the source sent a Git LFS pointer"},
	} {
		if s.spec = c.spec; c.says == "" {
			s.fetches(newest, check)
		} else {
			wantFailure(t, s.process(newest, check), c.says)
		}
		s.sentAtMost(2048, c.spec.Source)
		s.wantNone("*/*.gguf")
	}
	s.spec.Source = s.source.URL + "/a.gguf"
	for _, faults := range []testmodel.Faults{{IgnoreRange: true}, {PartsAsPages: true}} {
		s.source.Misbehave(faults)
		s.fetches(newest, check)
	}
}

// sourceCheck returns the one check of a service, with a folder for its volume.
func (s *site) sourceCheck(service v1alpha1.InferenceServiceSpec, volume string) testmodel.Process {
	s.Helper()
	input, object := inputOf(s.spec), &v1alpha1.InferenceService{Spec: service}
	object.Name, object.Spec.ModelRef = "s", "m"
	input.Add(object)
	input.Add(&v1alpha1.Config{Spec: v1alpha1.ConfigSpec{Downloads: v1alpha1.DownloadConfig{HubEndpoint: s.source.HubURL}}})
	checks := render.SourceChecks(input, object.Ref())
	if len(checks) != 1 {
		s.Fatal("the number of checks is", len(checks), render.Check(input))
	}
	return testmodel.Downloader(s, checks[0], checks[0].Command[2], volume, nil)
}

func TestCheckOfARepositoryThatTheServerFetches(t *testing.T) {
	s := newSite(t)
	s.source.Put("config.json", []byte("{}"))
	s.source.Put("model.safetensors", append(testmodel.Safetensors(), s.first...))
	s.source.Misbehave(testmodel.Faults{Token: "letmein"})
	s.spec = v1alpha1.ModelSpec{Source: "org/repo", Format: "safetensors"}
	service := v1alpha1.InferenceServiceSpec{Runtime: "vllm"}
	wantFailure(t, s.sourceCheck(service, t.TempDir()), "SourceForbidden: 401")

	service.Env = []corev1.EnvVar{{Name: "HUGGING_FACE_HUB_TOKEN", Value: "letmein"}}
	_, err := s.sourceCheck(service, t.TempDir()).Run(t.Context())
	must(t, err)
	s.sentAtMost(1024, "the check")
	s.source.Put("model.safetensors", []byte(testmodel.LFSPointer))
	wantFailure(t, s.sourceCheck(service, t.TempDir()), "Git LFS pointer in place of model.safetensors")
}

func TestCheckOfMountedWeights(t *testing.T) {
	s := newSite(t)
	for name, content := range map[string][]byte{
		"a.gguf": s.first, "pointer.gguf": []byte(testmodel.LFSPointer), "blob": {0, 1, 2}, "m-00001-of-00002.gguf": s.first,
		"good/model.safetensors": testmodel.Safetensors(), "good/pytorch_model.bin": []byte(testmodel.LFSPointer),
		"cloned/model.safetensors": []byte(testmodel.LFSPointer), "bare/config.json": []byte("{}"),
	} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(s.cache, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(s.cache, name), content, 0o644))
	}
	for _, c := range []struct{ path, format, runtime, says string }{
		{"a.gguf", "", "", ""},
		{"absent.gguf", "", "", "SourceNotFound: absent.gguf is missing"},
		{"m-00001-of-00002.gguf", "", "", "m-00002-of-00002.gguf is missing"},
		{"pointer.gguf", "", "", "SourceInvalid: pointer.gguf is a Git LFS pointer"},
		{"blob", "gguf", "", "must be gguf"},
		{"good", "safetensors", "vllm", ""},
		{"cloned", "safetensors", "vllm", "model.safetensors is a Git LFS pointer"},
		{"bare", "safetensors", "vllm", "holds no safetensors weights"},
		{"absent", "safetensors", "vllm", "SourceNotFound: the folder is missing"},
	} {
		s.spec = v1alpha1.ModelSpec{Source: "pvc://weights/" + c.path, Format: c.format}
		process := s.sourceCheck(v1alpha1.InferenceServiceSpec{Runtime: c.runtime}, s.cache)
		if c.says != "" {
			wantFailure(t, process, c.says)
		} else if _, err := process.Run(t.Context()); err != nil {
			t.Error(c.path, err)
		}
	}
}
