// Package compat gives tests what the released versions of llmkube wrote, and the records of what they offered.
// docs/compatibility.md describes a release's folder; hack/record writes it.
package compat

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// Sets returns the folders below specs/, each of which the release applied as the set of that name.
func Sets() []string { return []string{"fleet", "locked"} }

// Release is one release's folder. Its methods fail the test on any error.
type Release struct {
	T   *testing.T
	Dir string
}

// Each runs a subtest for every release.
func Each(t *testing.T, test func(*testing.T, Release)) {
	folders, _ := filepath.Glob(filepath.Join(Root(t), "internal", "compat", "testdata", "*"))
	if len(folders) == 0 {
		t.Fatal("no release is recorded")
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) { test(t, Release{t, folder}) })
	}
}

// Root returns the folder of the module that the test runs in.
func Root(t testing.TB) string {
	dir, err := os.Getwd()
	must(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("the test runs outside its module")
	return ""
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Path returns that of a file of the release.
func (r Release) Path(names ...string) string { return filepath.Join(r.Dir, filepath.Join(names...)) }

// Read returns a file of the release.
func (r Release) Read(names ...string) string {
	r.T.Helper()
	text, err := os.ReadFile(r.Path(names...))
	must(r.T, err)
	return string(text)
}

// Write stores a file of the release.
func (r Release) Write(name, text string) {
	r.T.Helper()
	must(r.T, os.WriteFile(r.Path(name), []byte(text), 0o644))
}

// The download script is in most pod templates, so cluster.yaml holds a reference in its place.
const (
	clusterFile     = "cluster.yaml"
	scriptFile      = "download.sh"
	scriptReference = "@" + scriptFile
)

func quote(text string) string {
	quoted, _ := json.Marshal(text) // A string always marshals.
	return string(quoted)
}

// WriteObjects stores what the release left in a cluster. Each set of managed fields takes one line.
func (r Release) WriteObjects(objects []*unstructured.Unstructured, script string) {
	r.T.Helper()
	var documents []string
	for _, object := range objects {
		object = object.DeepCopy()
		for _, entry := range managedFields(object) {
			line, err := json.Marshal(entry["fieldsV1"])
			must(r.T, err)
			entry["fieldsV1"] = string(line)
		}
		text, err := json.Marshal(object.Object)
		must(r.T, err)
		text, err = yaml.JSONToYAML([]byte(strings.ReplaceAll(string(text), quote(script), quote(scriptReference))))
		must(r.T, err)
		documents = append(documents, string(text))
	}
	r.Write(scriptFile, script)
	r.Write(clusterFile, strings.Join(documents, "---\n"))
}

// Objects returns what the release left in a cluster.
func (r Release) Objects() []*unstructured.Unstructured {
	r.T.Helper()
	script := r.Read(scriptFile)
	var objects []*unstructured.Unstructured
	for document := range strings.SplitSeq(r.Read(clusterFile), "\n---\n") {
		text, err := yaml.YAMLToJSON([]byte(document + "\n"))
		must(r.T, err)
		object := &unstructured.Unstructured{}
		must(r.T, object.UnmarshalJSON([]byte(strings.ReplaceAll(string(text), quote(scriptReference), quote(script)))))
		for _, entry := range managedFields(object) {
			var fields map[string]any
			must(r.T, json.Unmarshal([]byte(entry["fieldsV1"].(string)), &fields))
			entry["fieldsV1"] = fields
		}
		objects = append(objects, object)
	}
	return objects
}

func managedFields(object *unstructured.Unstructured) (entries []map[string]any) {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "managedFields")
	list, _ := value.([]any)
	for _, entry := range list {
		entries = append(entries, entry.(map[string]any))
	}
	return entries
}

// Object returns one of Objects.
func (r Release) Object(kind, name string) *unstructured.Unstructured {
	r.T.Helper()
	for _, object := range r.Objects() {
		if object.GetKind() == kind && object.GetName() == name {
			return object
		}
	}
	r.T.Fatal("the release left no", kind, name)
	return nil
}

// Data returns a value of one of the release's ConfigMaps.
func (r Release) Data(configMap, key string) string {
	r.T.Helper()
	value, found, _ := unstructured.NestedString(r.Object("ConfigMap", configMap).Object, "data", key)
	if !found {
		r.T.Fatal("the ConfigMap", configMap, "has no", key)
	}
	return value
}

// The caches that a release filled.
const (
	// HostCache is a Metal host's --cache-dir.
	HostCache = "host"
	// VolumeCache is the volume of pods that download.
	VolumeCache = "volume"
)

// WeightsFile is too large to keep, so the caches hold only its records.
const WeightsFile = "tiny.gguf"

// Cache returns a copy of a cache. GGUF's magic and zeros stand in for WeightsFile, as a warm start hashes nothing.
func (r Release) Cache(name string) string {
	r.T.Helper()
	var lock v1alpha1.Lock
	must(r.T, yaml.Unmarshal([]byte(r.Read("specs", "locked", v1alpha1.LockFileName)), &lock))
	zeros := make([]byte, lock.Models[0].SizeOf(WeightsFile))
	copy(zeros, "GGUF")

	dir := r.T.TempDir()
	must(r.T, os.CopyFS(dir, os.DirFS(r.Path(name))))
	records, err := filepath.Glob(filepath.Join(dir, "*", ".llmkube", "*.gguf.v1"))
	for _, record := range records {
		file := filepath.Join(record, "..", "..", strings.TrimSuffix(filepath.Base(record), ".v1"))
		err = errors.Join(err, os.WriteFile(file, zeros, 0o644))
	}
	must(r.T, err)
	return dir
}
