package testmodel

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/llmkube/llmkube/api/v1alpha1"
)

// LFSPointer is what a Git host sends for the raw text of a large file.
const LFSPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a214614ab2935c943f9e0ff69d22eadbb8f32\nsize 12345\n"

// Safetensors returns a file of that format, with one small tensor.
func Safetensors() []byte {
	const header = `{"w":{"dtype":"U8","shape":[4],"data_offsets":[0,4]}}`
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+"\x01\x02\x03\x04"...)
}

// RunSourceFaults holds a downloader to the table of faults that the frozen script does not withstand.
// The secret's http_proxy names a proxy to use.
func RunSourceFaults(t *testing.T, fetch Fetch) { runTable(t, fetch, sourceFaults) }

func (c *trial) serve(handler http.HandlerFunc) string { return Serve(c, "127.0.0.1", handler) }

// fromBucket reaches a bucket under Amazon's names, through a proxy that answers in its place.
func (c *trial) fromBucket(bucket Bucket) {
	c.secret["AWS_ENDPOINT_URL"], c.secret["http_proxy"] = "http://s3.us-east-1.amazonaws.com", c.serve(bucket.ServeHTTP)
}

// folderHolds fetches a whole folder, and checks which files it then has.
func (c *trial) folderHolds(names ...string) {
	c.Helper()
	dir, err := c.fetch(c.Context(), c.T, c.spec, c.secret, c.cache)
	if err != nil {
		c.Fatal(err)
	}
	var got []string
	for path := range c.stored() {
		if name, inside := strings.CutPrefix(path, dir+"/"); inside && !strings.HasPrefix(name, ".llmkube/") {
			got = append(got, name)
		}
	}
	slices.Sort(got)
	if names = slices.Sorted(slices.Values(names)); !slices.Equal(got, names) {
		c.Errorf("the folder holds %q, want %q", got, names)
	}
}

func (c *trial) putAll(names ...string) {
	for _, name := range names {
		c.source.Put(name, contentFor(name))
	}
}

func contentFor(name string) []byte {
	switch filepath.Ext(name) {
	case ".safetensors":
		return Safetensors()
	case ".gguf":
		return []byte("GGUF\x03")
	}
	return []byte("{}")
}

var oddNames = []string{
	`say "hi".json`, `back\slash.json`, "a&b<c>'d.json", "größe 模型 😀\u2028.json", "100%25+#?.json", " spaced ", "-n", "*",
	strings.Repeat("deep/", 60) + "file.json",
}

var sourceFaults = map[string]func(*trial){
	"bucket in another region": func(c *trial) {
		c.fromBucket(Bucket{Region: "eu-west-3", PageSize: 9, Objects: map[string][]byte{"a.gguf": c.content, "r/config.json": nil}})
		c.spec = v1alpha1.ModelSpec{Source: "s3://weights/a.gguf"}
		c.succeeds(-1)
		c.spec = v1alpha1.ModelSpec{Source: "s3://weights/r", Format: "safetensors", Prefetch: true}
		c.folderHolds("config.json")
	},
	"signature for another region": func(c *trial) {
		c.secret["AWS_ENDPOINT_URL"] = c.serve(Bucket{Region: "eu-west-3", Objects: map[string][]byte{"a.gguf": c.content}}.ServeHTTP)
		c.secret["AWS_ACCESS_KEY_ID"], c.secret["AWS_SECRET_ACCESS_KEY"] = "key", "hush-hush"
		c.spec = v1alpha1.ModelSpec{Source: "s3://weights/a.gguf"}
		c.succeeds(-1)
	},
	"only 200 and 206 are content": func(c *trial) {
		for _, status := range []int{http.StatusAccepted, http.StatusNoContent, http.StatusMovedPermanently} {
			c.spec.Source = c.serve(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(status)
				_, _ = w.Write(c.content)
			}) + "/a.gguf"
			c.fails("SourceRefused", fmt.Sprint(status))
		}
	},
	"what is no model is refused, until the source is mended": func(c *trial) {
		c.spec.SHA256 = ""
		for says, content := range map[string]string{
			"a Git LFS pointer":                   LFSPointer,
			"an XML error (AccessDenied: Denied)": `<?xml version="1.0"?><Error><Code>AccessDenied</Code><Message>Denied</Message></Error>`,
			"text (quota exceeded)":               `{"error": "quota exceeded"}`,
			"an empty file":                       "",
			"data of another format":              "PK\x03\x04\x00",
		} {
			c.source.Put("a.gguf", []byte(content))
			c.fails("SourceInvalid", says, "a.gguf")
		}
		c.source.Put("a.gguf", c.content)
		c.succeeds(-1)
	},
	"large file of another format is not fetched twice": func(c *trial) {
		c.spec.SHA256 = ""
		c.source.Put("a.gguf", make([]byte, trialSize))
		c.fails("SourceInvalid")
		// A second whole transfer would never end.
		c.source.Misbehave(Faults{StallAfter: trialSize / 2})
		c.fails("SourceInvalid")
	},
	"cached pointer is replaced": func(c *trial) {
		c.spec.SHA256 = ""
		file := c.succeeds(trialSize)
		if err := os.WriteFile(file, append([]byte(LFSPointer), c.content[len(LFSPointer):]...), 0o644); err != nil {
			c.Fatal(err)
		}
		c.succeeds(trialSize)
	},
	"each file of a repository is of its format": func(c *trial) {
		c.spec = v1alpha1.ModelSpec{Source: "hf://org/repo/r", Format: "safetensors", Prefetch: true}
		c.source.Put("r/README.md", []byte("<html>"))
		c.source.Put("r/model.safetensors", Safetensors()[:20])
		c.fails("SourceInvalid", "model.safetensors")
		c.putAll("r/model.safetensors")
		c.source.Put("r/tokenizer.json", []byte(LFSPointer))
		c.fails("Git LFS", "tokenizer.json")
	},
	"refresh needs no HEAD": func(c *trial) {
		c.spec.SHA256, c.spec.RefreshPolicy = "", "OnChange"
		c.source.Misbehave(Faults{RefuseHead: true})
		c.succeeds(trialSize)
		c.succeeds(peekSize)
		c.changeSource()
		c.succeeds(peekSize + trialSize)
	},
	"mended digest is noticed with no HEAD": func(c *trial) {
		right := c.content
		c.source.Misbehave(Faults{RefuseHead: true})
		c.changeSource()
		c.fails("ChecksumMismatch")
		c.content = right
		c.source.Put("a.gguf", right)
		c.succeeds(-1)
	},
	"source ignores If-Range": func(c *trial) {
		var first sync.Once
		old, changed := c.content, Shape{Seed: 2}.GGUF()[:trialSize]
		c.secret["AWS_ENDPOINT_URL"] = c.serve(func(w http.ResponseWriter, r *http.Request) {
			first.Do(func() {
				w.Header().Set("ETag", `"old"`)
				_, _ = w.Write(old[:trialSize/2])
				panic(http.ErrAbortHandler)
			})
			Bucket{Region: "us-east-1", Objects: map[string][]byte{"a.gguf": changed}}.ServeHTTP(w, r)
		})
		c.spec, c.content = v1alpha1.ModelSpec{Source: "s3://weights/a.gguf"}, changed
		c.succeeds(-1)
	},
	"part that is labelled as a web page is none": func(c *trial) {
		c.source.Misbehave(Faults{CutAfter: trialSize / 2, PartsAsPages: true})
		c.succeeds(trialSize)
	},
	"repository is fetched in one format": func(c *trial) {
		common := []string{"config.json", "sparse.pt", "2_Dense/pytorch_model.bin"}
		safetensors := []string{"model-1.safetensors", "model.safetensors.index.json"}
		pytorch := []string{"pytorch_model-1.bin", "pytorch_model.bin.index.json"}
		foreign := []string{"original/consolidated.00.pth", "original/params.json", "onnx/config.json", "tf_model.h5"}
		c.putAll(slices.Concat(common, safetensors, pytorch, foreign)...)
		for format, names := range map[string][]string{
			"safetensors": safetensors, "pytorch": pytorch, "custom": slices.Concat(safetensors, pytorch, foreign, []string{"a.gguf"}),
		} {
			c.cache, c.spec = c.TempDir(), v1alpha1.ModelSpec{Source: "org/repo", Format: format, Prefetch: true}
			c.folderHolds(slices.Concat(common, names)...)
		}
	},
	"folder of no stated format keeps its GGUF files": func(c *trial) {
		objects := map[string][]byte{"r/a.gguf": c.content, "r/model.safetensors": Safetensors(), "r/pytorch_model.bin": nil}
		c.fromBucket(Bucket{Region: "us-east-1", PageSize: 9, Objects: objects})
		c.spec = v1alpha1.ModelSpec{Source: "s3://weights/r/"}
		c.folderHolds("a.gguf", "model.safetensors")
	},
	"repository with any legal name": func(c *trial) {
		for _, name := range oddNames {
			c.putAll("r/" + name)
		}
		c.spec = v1alpha1.ModelSpec{Source: "hf://org/repo/r", Format: "safetensors", Prefetch: true}
		c.folderHolds(oddNames...)
	},
	"bucket of any length with any legal name": func(c *trial) {
		bucket := Bucket{Region: "us-east-1", PageSize: 1000, Objects: map[string][]byte{}}
		for _, name := range oddNames {
			bucket.Objects["r/"+name] = []byte("{}")
		}
		for i := range 7000 {
			bucket.Objects[fmt.Sprint("r/.cache/", i)] = nil
		}
		c.fromBucket(bucket)
		c.spec = v1alpha1.ModelSpec{Source: "s3://weights/r", Format: "safetensors", Prefetch: true}
		c.folderHolds(oddNames...)
	},
	"very large file comes in bounded ranges": func(c *trial) {
		c.spec = v1alpha1.ModelSpec{Source: "hf://org/repo/a.gguf"}
		c.source.Misbehave(Faults{MaxSpan: trialSize - 1})
		c.succeeds(trialSize)
	},
	"400 is not called not found": func(c *trial) {
		c.source.Misbehave(Faults{Status: http.StatusBadRequest})
		c.fails("SourceRefused", "400")
	},
	"busy source is left alone for as long as it asks": func(c *trial) {
		for _, header := range []string{"Retry-After: 2", `RateLimit: "resolvers";r=0;t=2`, "Retry-After: DATE"} {
			name, value, _ := strings.Cut(header, ": ")
			opens := sync.OnceValue(func() time.Time { return time.Now().Add(2 * time.Second) })
			c.spec.Source = c.serve(func(w http.ResponseWriter, r *http.Request) {
				if time.Now().Before(opens()) {
					w.Header().Set(name, strings.Replace(value, "DATE", opens().Add(time.Second).UTC().Format(http.TimeFormat), 1))
					w.WriteHeader(http.StatusTooManyRequests)
					return
				}
				http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(c.content))
			}) + "/a.gguf"
			c.succeeds(-1)
		}
	},
	"failure names the source's file, in the source's words": func(c *trial) {
		c.spec = v1alpha1.ModelSpec{Source: "hf://org/repo/Q4 b.gguf"}
		c.fails("SourceNotFound: 404 from the source for Q4 b.gguf (Entry not found)")
		c.spec.Source = c.serve(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusForbidden)
			_, _ = io.WriteString(w, r.RequestURI+" has expired\n")
		}) + "/b.gguf?token=hush"
		c.fails("SourceForbidden: 403 from the source for b.gguf (/b.gguf has expired)")
		c.fromBucket(Bucket{Region: "us-east-1"})
		c.spec.Source = "s3://weights/b.gguf"
		c.fails("b.gguf (NoSuchKey: The specified key does not exist.)")
	},
}

// peekSize is how much of a file a downloader asks for in order to judge it.
const peekSize = 1024
